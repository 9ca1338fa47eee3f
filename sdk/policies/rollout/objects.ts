/**
 * The policies that a rollout reads and makes. It never writes the rules of the policy itself, which is Pulumi's: a
 * copy enforces the new rules stage by stage, and the policy's selector makes way for it.
 */
import { isDeepStrictEqual } from "node:util";
import { listPolicies, type StoredPolicy } from "../../kubearmor/install/installed.ts";
import { type Cluster, type Query, RESOURCES } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import { type PolicyKind, policyKinds } from "../../model/installation.ts";
import { PART_LABEL } from "../../model/names.ts";
import { policyKey } from "../../model/receipt.ts";
import { type PolicyObject, type PolicySpec, policyType } from "../../model/security-policy/flatten.ts";
import { policyId } from "../in-force/evidence.ts";
import { suspendedTag, withRules } from "../suspension/form.ts";
import { restoreVisibility } from "../trial/visibility.ts";
import { editBorrowed } from "../../cluster/borrow.ts";
import type { PolicyChange } from "./change.ts";
import { HOSTNAME, isForNodes, POD_KINDS } from "./kinds.ts";
import { BORROWED_ANNOTATION, copyName, labelsOf, type Part, ROLLOUT_LABEL, SUPERSEDED_ANNOTATION } from "./names.ts";
import { narrowed } from "./narrowed.ts";
import { revertPostures } from "./postures.ts";
import type { PolicyRef } from "./request.ts";

type Selector = NonNullable<PolicySpec["selector"]>;

/** No pod has this label. */
const NO_POD = { [SUPERSEDED_ANNOTATION]: "true" };

export interface Superseded {
  id: string;
  before?: Selector;
  during: Selector;
}

function supersededOf({ metadata }: StoredPolicy): Superseded | undefined {
  const text = metadata.annotations?.[SUPERSEDED_ANNOTATION];
  return text === undefined ? undefined : (JSON.parse(text) as Superseded);
}

export const isSupersededByAnother = (policy: StoredPolicy, id: string): boolean =>
  (supersededOf(policy)?.id ?? id) !== id;

/** A network policy that selects pods has no `nodeSelector`, and is never superseded. */
const selectorField = (policy: StoredPolicy): "selector" | "nodeSelector" =>
  isForNodes(policy) ? "nodeSelector" : "selector";

/** The label by which a selector makes way. A cluster policy's does so by its expressions. */
const markOf = (policy: StoredPolicy): string => (isForNodes(policy) ? HOSTNAME : SUPERSEDED_ANNOTATION);

/** The selector without our mark on it. An apply since then may have replaced the rest, or all of it. */
export function ownSelector(policy: StoredPolicy): Selector | undefined {
  const selector = policy.spec[selectorField(policy)];
  const superseded = supersededOf(policy);
  if (!superseded || !selector) return selector;
  if (isDeepStrictEqual(selector, superseded.during)) return superseded.before;
  const { [markOf(policy)]: mark, ...matchLabels } = selector.matchLabels ?? {};
  const isOurs = mark !== undefined && mark === superseded.during.matchLabels?.[markOf(policy)];
  return isOurs ? { ...selector, matchLabels } : selector;
}

function plain(
  policy: StoredPolicy,
  selector: Selector | undefined = policy.spec[selectorField(policy)],
): PolicyObject {
  const { kind, metadata, spec } = policy;
  return {
    kind,
    metadata: { name: metadata.name, namespace: metadata.namespace },
    spec: { ...spec, ...(selector && { [selectorField(policy)]: selector }) },
  };
}

function asItsOwnerWrote(policy: StoredPolicy): PolicyObject {
  const { [selectorField(policy)]: _, ...rules } = policy.spec;
  return plain({ ...policy, spec: rules }, ownSelector(policy));
}

/** Without any rollout's copies and marks. */
export function asWritten(policies: StoredPolicy[]): PolicyObject[] {
  return policies.filter(({ metadata }) => !metadata.labels?.[ROLLOUT_LABEL]).map(asItsOwnerWrote);
}

/** Without this rollout's. Another's stages block as any policy does. */
export function asInForce(policies: StoredPolicy[], id: string): PolicyObject[] {
  return policies
    .filter(({ metadata: { labels = {} } }) => labels[ROLLOUT_LABEL] !== id && labels[PART_LABEL] !== "trial")
    .map((policy) => (supersededOf(policy)?.id === id ? asItsOwnerWrote(policy) : plain(policy)));
}

/** The cluster's policies, by default those for pods, as their owners wrote them. */
export async function readPolicies(cluster: Cluster, kinds?: readonly PolicyKind[]): Promise<PolicyObject[]> {
  return asWritten(await listPolicies(cluster, { labelSelector: `!${ROLLOUT_LABEL}` }, kinds));
}

export async function writeCopy(cluster: Cluster, id: string, part: Part, policy: PolicyObject): Promise<void> {
  const { kind, metadata, spec } = policy;
  const object = { metadata: { ...metadata, labels: labelsOf(id, part) }, spec };
  await cluster.patch(policyType(kind), metadata, object, { type: "apply" });
}

export function stageCopy({ policy }: PolicyChange, id: string): PolicyObject {
  const { name, namespace } = policy.metadata;
  return { ...policy, metadata: { name: copyName(name, `stage-${id}`), namespace } };
}

export function reaches({ policy: { metadata } }: PolicyChange, namespaces?: string[]): boolean {
  return !namespaces || !metadata.namespace || namespaces.includes(metadata.namespace);
}

/** A change as it stands in the cluster: the policy itself and its stage's copy, each by its `policyId` if it is there. */
export interface StoredChange extends PolicyChange {
  original?: string;
  copy?: string;
  /** The policy's selector makes way for the copy. */
  isSuperseded?: boolean;
  /** A suspension has left the copy only auditing. */
  isLifted?: boolean;
}

export async function readChanges(cluster: Cluster, id: string, changes: PolicyChange[]): Promise<StoredChange[]> {
  const keyOf = ({ kind, metadata }: PolicyRef): string => `${kind}/${metadata.namespace ?? ""}/${metadata.name}`;
  const stored = new Map((await listPolicies(cluster)).map((policy) => [keyOf(policy), policy]));
  return changes.map((change) => {
    const [original, copy] = [change.policy, stageCopy(change, id)].map((policy) => stored.get(keyOf(policy)));
    const during = original && supersededOf(original)?.during;
    return {
      ...change,
      original: original && policyId(original.metadata),
      copy: copy && policyId(copy.metadata),
      isSuperseded: during !== undefined && isDeepStrictEqual(original?.spec.selector, during),
      isLifted: copy !== undefined && !change.isRemoved && suspendedTag(copy.spec) !== undefined,
    };
  });
}

/** Puts the new rules in force in these namespaces, or in all. With `borrows`, the borrowed rules too. */
export function writeStageCopy(
  cluster: Cluster,
  id: string,
  change: PolicyChange,
  { namespaces, borrows }: { namespaces?: string[]; borrows: boolean },
): Promise<void> {
  const { policy, borrowed } = change;
  const copy = stageCopy(change, id);
  const isPartial = namespaces && !policy.metadata.namespace;
  const selector = isPartial
    ? { matchExpressions: narrowed(policy.spec.selector?.matchExpressions ?? [], "inside", namespaces) }
    : policy.spec.selector;
  const annotations = borrowed && { [BORROWED_ANNOTATION]: JSON.stringify(borrowed) };
  const rules = borrows && borrowed ? withRules(policy.spec, borrowed) : policy.spec;
  const metadata = { ...copy.metadata, annotations };
  return writeCopy(cluster, id, "stage", { ...copy, metadata, spec: { ...rules, selector } });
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
    const before = ownSelector({ ...stored, kind, spec: stored.spec ?? {} });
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
  return editBorrowed<StoredPolicy>(cluster, policyType(kind), metadata, (found) => {
    const stored = { ...found, kind };
    const own = ownSelector(stored);
    const unmarked =
      kind === "KubeArmorClusterPolicy"
        ? { matchExpressions: own?.matchExpressions ?? null }
        : { matchLabels: own?.matchLabels ? { [markOf(stored)]: own.matchLabels[markOf(stored)] ?? null } : null };
    const spec = { [selectorField(stored)]: own ? unmarked : null };
    return { metadata: { annotations: { [SUPERSEDED_ANNOTATION]: null } }, spec };
  });
}

/** Whoever may not read host and network policies has written none. */
async function listOfKinds(cluster: Cluster, query: Query, kinds: readonly PolicyKind[]): Promise<StoredPolicy[]> {
  const list = (kind: PolicyKind): Promise<StoredPolicy[]> =>
    listPolicies(cluster, query, [kind]).catch(onApiError(isForNodes({ kind }) ? [403] : [], () => []));
  return (await Promise.all(kinds.map(list))).flat();
}

function borrowAgain(cluster: Cluster, { kind, metadata, spec }: StoredPolicy): Promise<unknown> | undefined {
  const borrowed = metadata.annotations?.[BORROWED_ANNOTATION];
  if (borrowed === undefined || suspendedTag(spec)) return undefined;
  const patch = { spec: withRules(spec, JSON.parse(borrowed) as PolicySpec) };
  return cluster.patch(policyType(kind), metadata, patch).catch(onApiError([404], () => undefined));
}

export async function removeCopies(
  cluster: Cluster,
  id: string,
  part: Part,
  kinds: readonly PolicyKind[],
): Promise<void> {
  const copies = await listOfKinds(cluster, { labelSelector: `${ROLLOUT_LABEL}=${id},${PART_LABEL}=${part}` }, kinds);
  await Promise.all(copies.flatMap((copy) => borrowAgain(cluster, copy) ?? []));
  await Promise.all(copies.map(({ kind, metadata }) => cluster.delete(policyType(kind), metadata)));
}

/** Gives each policy its selector back, and only then removes the copies that stood in for it. */
export async function removeStages(cluster: Cluster, id: string): Promise<void> {
  await revertPostures(cluster, id);
  const superseded = (await listOfKinds(cluster, {}, policyKinds)).filter((policy) => supersededOf(policy)?.id === id);
  await Promise.all(superseded.map((policy) => reinstate(cluster, policy)));
  await removeCopies(cluster, id, "stage", policyKinds);
}

export async function removeTrial(cluster: Cluster, id: string): Promise<void> {
  const probes = await cluster.list(RESOURCES.Pod, { labelSelector: `${ROLLOUT_LABEL}=${id},${PART_LABEL}=trial` });
  await Promise.all(probes.map(({ metadata }) => cluster.delete(RESOURCES.Pod, metadata)));
  await removeCopies(cluster, id, "trial", POD_KINDS);
  await restoreVisibility(cluster, id);
}
