import type { DisruptionBudget, Pod } from "../model/kubernetes.ts";
import type { Fleet } from "./fleet.ts";
import { isFinished, isReady } from "./pod.ts";
import { replicasOf, resolveCount, workloadUidOf } from "./workload.ts";

export interface BudgetState {
  ready: number;
  /** How many pods the budget selects when its workloads are at full size. */
  expected: number;
  minimum: number;
}

export interface Counting {
  /** Whether a Ready pod can be relied on. */
  trusts?: (pod: Pod, workloadUid: string) => boolean;
  /** Replicas by workload UID. Workloads are found through their pods, so one that has none just now must be named here. */
  sizes?: ReadonlyMap<string, number>;
}

/** Counts from the pods, because a budget's own status lags, and counts a surge's extra pod as one that may be evicted. */
export function budgetState(fleet: Fleet, budget: DisruptionBudget, counting: Counting = {}): BudgetState {
  const { trusts = () => true, sizes } = counting;
  const serving = new Map<string, number>();
  for (const uid of sizes?.keys() ?? []) serving.set(uid, 0);
  for (const pod of fleet.podsUnder(budget)) {
    if (isFinished(pod)) continue;
    const uid = workloadUidOf(fleet, pod);
    serving.set(uid, (serving.get(uid) ?? 0) + Number(isReady(pod) && trusts(pod, uid)));
  }
  let ready = 0;
  let expected = 0;
  for (const [uid, count] of serving) {
    const replicas = sizes?.get(uid) ?? replicasOf(fleet, uid);
    ready += Math.min(count, replicas);
    expected += replicas;
  }
  return { ready, expected, minimum: minimumOf(budget, expected) };
}

function minimumOf({ spec: { minAvailable = 0, maxUnavailable } }: DisruptionBudget, expected: number): number {
  if (maxUnavailable === undefined) return resolveCount(minAvailable, expected, Math.ceil);
  return Math.max(0, expected - resolveCount(maxUnavailable, expected, Math.ceil));
}

/** Whether the API server would allow an eviction now. */
export function admitsEviction({ metadata, status }: DisruptionBudget): boolean {
  return (status?.disruptionsAllowed ?? 0) > 0 && (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);
}

export function budgetKey({ metadata }: DisruptionBudget): string {
  return `${metadata.namespace}/${metadata.name}`;
}
