/**
 * The policies that a rollout reads and makes. It never writes the rules of the policy itself, which is Pulumi's: a
 * copy enforces the new rules stage by stage, and the policy's selector makes way for it.
 */
import { isDeepStrictEqual } from "node:util";
import { listPolicies, type StoredPolicy } from "../../kubearmor/install/installed.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import { PART_LABEL } from "../../model/names.ts";
import { policyKey } from "../../model/receipt.ts";
import { type PolicyObject, type PolicySpec, policyType } from "../../model/security-policy/flatten.ts";
import { policyId } from "../in-force/evidence.ts";
import { restoreVisibility } from "../trial/visibility.ts";
import { editBorrowed } from "../../cluster/borrow.ts";
import type { PolicyChange } from "./change.ts";
import { copyName, labelsOf, type Part, ROLLOUT_LABEL, SUPERSEDED_ANNOTATION } from "./names.ts";
import { isSame } from "./rename.ts";
import { narrowed } from "./stages.ts";

type Selector = NonNullable<PolicySpec["selector"]>;

/** No pod has this label. */
const NO_POD = { [SUPERSEDED_ANNOTATION]: "true" };

interface Superseded {
  id: string;
  before?: Selector;
  during: Selector;
}

function supersededOf({ metadata }: StoredPolicy): Superseded | undefined {
  const text = metadata.annotations?.[SUPERSEDED_ANNOTATION];
  return text === undefined ? undefined : (JSON.parse(text) as Superseded);
}

/** The selector without our mark on it. An apply since then may have replaced the rest, or all of it. */
function ownSelector(policy: StoredPolicy): Selector | undefined {
  const { selector } = policy.spec;
  const superseded = supersededOf(policy);
  if (!superseded || !selector) return selector;
  if (isDeepStrictEqual(selector, superseded.during)) return superseded.before;
  const { [SUPERSEDED_ANNOTATION]: mark, ...matchLabels } = selector.matchLabels ?? {};
  return mark === undefined ? selector : { ...selector, matchLabels };
}

/** The cluster's policies for pods, as their owners wrote them. */
export async function readPolicies(cluster: Cluster): Promise<PolicyObject[]> {
  return (await listPolicies(cluster, { labelSelector: `!${ROLLOUT_LABEL}` })).map((policy) => {
    const { kind, metadata, spec } = policy;
    const { selector: _, ...rules } = spec;
    const selector = ownSelector(policy);
    return {
      kind,
      metadata: { name: metadata.name, namespace: metadata.namespace },
      spec: { ...rules, ...(selector && { selector }) },
    };
  });
}

export async function writeCopy(cluster: Cluster, id: string, part: Part, policy: PolicyObject): Promise<void> {
  const { kind, metadata, spec } = policy;
  const object = { metadata: { ...metadata, labels: labelsOf(id, part) }, spec };
  await cluster.patch(policyType(kind), metadata, object, { type: "apply" });
}

export function stageCopy({ policy }: PolicyChange, id: string): PolicyObject {
  return { ...policy, metadata: { ...policy.metadata, name: copyName(policy.metadata.name, `stage-${id}`) } };
}

export function reaches({ policy: { metadata } }: PolicyChange, namespaces?: string[]): boolean {
  return !namespaces || !metadata.namespace || namespaces.includes(metadata.namespace);
}

/** A change as it stands in the cluster: the policy itself and its stage's copy, each by its `policyId` if it is there. */
export interface StoredChange extends PolicyChange {
  original?: string;
  copy?: string;
}

export async function readChanges(cluster: Cluster, id: string, changes: PolicyChange[]): Promise<StoredChange[]> {
  const stored = await listPolicies(cluster);
  const idOf = (wanted: PolicyObject): string | undefined => {
    const found = stored.find((policy) => isSame(policy, wanted));
    return found && policyId(found.metadata);
  };
  return changes.map((change) => ({ ...change, original: idOf(change.policy), copy: idOf(stageCopy(change, id)) }));
}

/** Puts the new rules in force in these namespaces, or in all. */
export function writeStageCopy(
  cluster: Cluster,
  id: string,
  change: PolicyChange,
  namespaces?: string[],
): Promise<void> {
  const { metadata, spec } = change.policy;
  const isPartial = namespaces && !metadata.namespace;
  const selector = isPartial
    ? { matchExpressions: narrowed(spec.selector?.matchExpressions ?? [], "inside", namespaces) }
    : spec.selector;
  return writeCopy(cluster, id, "stage", { ...stageCopy(change, id), spec: { ...spec, selector } });
}

/**
 * Gives the stage's copy a new version with the same rules, and resolves with its `policyKey`. A sidecar reloads nothing
 * for it, but must write a receipt. Undefined if the copy is gone.
 */
export async function renewStageCopy(
  cluster: Cluster,
  id: string,
  change: PolicyChange,
  now: number,
): Promise<string | undefined> {
  const { kind, metadata, spec } = stageCopy(change, id);
  const tags = [...((spec.tags as string[] | undefined) ?? []), `checked-${new Date(now).toISOString()}`];
  const renewed = await cluster
    .patch(policyType(kind), metadata, { spec: { tags } })
    .catch(onApiError([404], () => undefined));
  return renewed && policyKey(renewed.metadata);
}

/** Takes the old rules out of these namespaces, or out of all. */
export async function supersede(
  cluster: Cluster,
  id: string,
  change: PolicyChange,
  namespaces?: string[],
): Promise<void> {
  const { kind, metadata } = change.policy;
  await editBorrowed<StoredPolicy>(cluster, policyType(kind), metadata, (stored) => {
    const before = ownSelector({ ...stored, spec: stored.spec ?? {} });
    const during = metadata.namespace
      ? { ...before, matchLabels: { ...before?.matchLabels, ...NO_POD } }
      : {
          matchExpressions: narrowed(
            before?.matchExpressions ?? [],
            namespaces ? "outside" : "inside",
            namespaces ?? [],
          ),
        };
    const annotations = { [SUPERSEDED_ANNOTATION]: JSON.stringify({ id, before, during } satisfies Superseded) };
    return { metadata: { annotations }, spec: { selector: during } };
  });
}

function reinstate(cluster: Cluster, { kind, metadata }: StoredPolicy): Promise<void> {
  return editBorrowed<StoredPolicy>(cluster, policyType(kind), metadata, (stored) => {
    const own = ownSelector(stored);
    const unmarked = metadata.namespace
      ? { matchLabels: own?.matchLabels ? { [SUPERSEDED_ANNOTATION]: null } : null }
      : { matchExpressions: own?.matchExpressions ?? null };
    return { metadata: { annotations: { [SUPERSEDED_ANNOTATION]: null } }, spec: { selector: own ? unmarked : null } };
  });
}

async function removeCopies(cluster: Cluster, labelSelector: string): Promise<void> {
  const copies = await listPolicies(cluster, { labelSelector });
  await Promise.all(copies.map(({ kind, metadata }) => cluster.delete(policyType(kind), metadata)));
}

/** Gives each policy its selector back, and only then removes the copies that stood in for it. */
export async function removeStages(cluster: Cluster, id: string): Promise<void> {
  const superseded = (await listPolicies(cluster)).filter((policy) => supersededOf(policy)?.id === id);
  await Promise.all(superseded.map((policy) => reinstate(cluster, policy)));
  await removeCopies(cluster, `${ROLLOUT_LABEL}=${id},${PART_LABEL}=stage`);
}

export async function removeTrial(cluster: Cluster, id: string): Promise<void> {
  const labelSelector = `${ROLLOUT_LABEL}=${id},${PART_LABEL}=trial`;
  const probes = await cluster.list(RESOURCES.Pod, { labelSelector });
  await Promise.all(probes.map(({ metadata }) => cluster.delete(RESOURCES.Pod, metadata)));
  await removeCopies(cluster, labelSelector);
  await restoreVisibility(cluster, id);
}
