/** Looks for the objects that new pods need. Of a Secret only the name is ever read. */
import type { Workload } from "../../fleet/workload.ts";
import { mapFew } from "../../model/async.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import type { ConfigMap } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";
import { referencesOf, type Reference, type ReferenceKind } from "../plan/references.ts";

/** Past this many objects of one kind in one namespace, a list is cheaper than a request for each. */
const MOST_SINGLE_READS = 10;

/** The objects that exist, by name, each with its keys where those may be read. */
type Found = Map<string, string[] | undefined>;

interface Search {
  kind: ReferenceKind;
  namespace: string;
  names: string[];
}

export interface ReferenceCheck {
  /** By workload key: phrases for what is missing, such as "Secret db". */
  missing: Map<string, string[]>;
  /** Notes on what was not looked for. */
  unchecked: string[];
}

/** Looks in the first `most` namespaces whose workloads refer to anything. */
export async function checkReferences(
  cluster: Cluster,
  workloads: readonly Workload[],
  most = Infinity,
): Promise<ReferenceCheck> {
  const all = workloads.flatMap((workload) => needsOf(workload).map((need) => ({ ...need, workload })));
  const byNamespace = [...Map.groupBy(all, ({ workload }) => workload.namespace).values()];
  const needs = byNamespace.slice(0, most).flat();
  const groups = Map.groupBy(needs, ({ kind, workload }) => `${kind}/${workload.namespace}`);
  const missing = new Map<string, string[]>();
  const unread = await mapFew([...groups], async ([id, group]) => {
    const [kind, namespace] = id.split("/") as [ReferenceKind, string];
    const search = { kind, namespace, names: [...new Set(group.map(({ name }) => name))] };
    const found = await find(cluster, search);
    if (!found) return [search];
    for (const { workload, ...reference } of group) {
      const lacks = lacking(reference, found);
      if (lacks.length > 0)
        missing.set(workload.key, [...new Set([...(missing.get(workload.key) ?? []), ...lacks])].sort());
    }
    return [];
  });
  const unchecked = [...Map.groupBy(unread.flat(), ({ kind }) => kind)].map(([kind, searches]) => {
    const where = listSome(searches.map(({ namespace }) => namespace));
    return `Whether the ${kind}s that new pods need still exist is unchecked in ${where}: that takes permission to get or list ${RESOURCES[kind].plural}.`;
  });
  if (byNamespace.length > most) {
    unchecked.push(
      `Secrets and ConfigMaps were looked for in only ${most} namespaces; the run looks in all ${byNamespace.length}.`,
    );
  }
  return { missing, unchecked };
}

/** The pods of a custom resource may each have their own. */
function needsOf({ template, pods }: Workload): Reference[] {
  return (template ? [template] : pods).flatMap(({ spec }) => referencesOf(spec));
}

function lacking({ kind, name, keys, alternatives }: Reference, found: Found): string[] {
  if (alternatives) return alternatives.some((each) => found.has(each)) ? [] : [`pull secret ${name}`];
  if (!found.has(name)) return [`${kind} ${name}`];
  return keys.filter((key) => found.get(name)?.includes(key) === false).map((key) => `key ${key} of ${kind} ${name}`);
}

/** Undefined if the caller may neither get nor list them. */
async function find(cluster: Cluster, search: Search): Promise<Found | undefined> {
  const type = RESOURCES[search.kind];
  // An older server has claims under another version, and its 404 would pass for their absence.
  if (type.apiVersion !== "v1" && !(await cluster.resolve(type.apiVersion, type.kind))) return undefined;
  for (const read of search.names.length > MOST_SINGLE_READS ? [listAll, getEach] : [getEach, listAll]) {
    try {
      return await read(cluster, search);
    } catch (error) {
      if (!isApiError(error, 403)) throw error;
    }
  }
  return undefined;
}

const keysOf = ({ data, binaryData }: ConfigMap): string[] => Object.keys({ ...data, ...binaryData });

async function getEach(cluster: Cluster, { kind, namespace, names }: Search): Promise<Found> {
  const found: Found = new Map();
  // One at a time, so that a caller without the permission is refused only once.
  for (const name of names.filter(canBeAName)) {
    const configMap = kind === "ConfigMap" && (await cluster.get<ConfigMap>(RESOURCES.ConfigMap, { namespace, name }));
    if (configMap) found.set(name, keysOf(configMap));
    if (kind !== "ConfigMap" && (await cluster.exists(RESOURCES[kind], { namespace, name })))
      found.set(name, undefined);
  }
  return found;
}

/** The API server accepts any text as a volume's reference, so it is checked before it goes into a URL. */
const canBeAName = (name: string): boolean => /^[a-z0-9][a-z0-9.-]*$/.test(name);

async function listAll(cluster: Cluster, { kind, namespace }: Search): Promise<Found> {
  if (kind !== "ConfigMap") {
    return new Map((await cluster.listNames(RESOURCES[kind], namespace)).map((name) => [name, undefined]));
  }
  const keysOnly = (each: ConfigMap): ConfigMap => ({
    metadata: { name: each.metadata.name, uid: each.metadata.uid },
    data: Object.fromEntries(keysOf(each).map((key) => [key, ""])),
  });
  const configMaps = await cluster.list(RESOURCES.ConfigMap, { namespace }, keysOnly);
  return new Map(configMaps.map((each) => [each.metadata.name, keysOf(each)]));
}
