/** What `nodePools[].enforcer` says of nodes that have no label yet, or do not exist yet. */
import { type DeclaredPool, declaredPools } from "../../model/enforcer.ts";
import type { Labels, NodeSelectorTerm, PodSpec } from "../../model/kubernetes.ts";
import { matchesSelector } from "../../model/selector.ts";
import { parseJson } from "../../model/text.ts";
import { requiredAffinity } from "./affinity.ts";

export type Pools = readonly DeclaredPool[];

/** A pod with more ways to combine its values than this is taken to need no pool in particular. */
const MOST_COMBINATIONS = 256;

/** A node is in the first pool that selects it. */
export function declaredEnforcer(pools: Pools, labels: Labels | undefined): DeclaredPool["enforcer"] {
  return pools.find(({ nodeSelector }) => matchesSelector({ matchLabels: nodeSelector }, labels))?.enforcer;
}

/** Each combination of values for the labels `keys` that a node could have and meet the term. */
function labelsAskedFor({ matchExpressions = [] }: NodeSelectorTerm, fixed: Labels, keys: Set<string>): Labels[] {
  let combinations = [fixed];
  for (const { key, operator, values = [] } of matchExpressions) {
    if (operator !== "In" || !keys.has(key) || Object.hasOwn(fixed, key)) continue;
    if (combinations.length * values.length > MOST_COMBINATIONS) return [{}];
    combinations = combinations.flatMap((labels) => values.map((value) => ({ ...labels, [key]: value })));
  }
  return combinations;
}

/** Whether any node that is made for the pod will be in a pool that is declared to use AppArmor. */
export function needsAppArmorPool(spec: PodSpec, pools: Pools): boolean {
  const keys = new Set(pools.flatMap(({ nodeSelector }) => Object.keys(nodeSelector)));
  const terms = requiredAffinity(spec)?.nodeSelectorTerms ?? [{}];
  const asked = terms.flatMap((term) => labelsAskedFor(term, spec.nodeSelector ?? {}, keys));
  return asked.length > 0 && asked.every((labels) => declaredEnforcer(pools, labels) === "apparmor");
}

/** Whether a node that is made for the pod could be in a pool that is declared to use BPF-LSM. */
export function mayGetBpfNode(spec: PodSpec, pools: Pools): boolean {
  return pools.some(({ enforcer }) => enforcer === "bpf") && !needsAppArmorPool(spec, pools);
}

/** The pools up to the last that has an enforcer, since later ones change no decision. Undefined if none has one. */
export function decidingPools(pools: Pools = []): DeclaredPool[] | undefined {
  const count = pools.findLastIndex(({ enforcer }) => enforcer !== undefined) + 1;
  return count > 0 ? declaredPools.parse(pools.slice(0, count)) : undefined;
}

/** For the controller's flag and the webhook's annotation. */
export function formatPools(pools?: Pools): string | undefined {
  const deciding = decidingPools(pools);
  return deciding && JSON.stringify(deciding);
}

/** Undefined for a text that `formatPools` did not write. */
export function parsePools(text = "[]"): Pools | undefined {
  return declaredPools.safeParse(parseJson(text)).data;
}
