import type { DisruptionBudget, Pod } from "../model/kubernetes.ts";
import type { Fleet } from "./fleet.ts";
import { isFinished, isReady } from "./pod.ts";
import { replicasOf, resolveCount, groupByWorkload } from "./workload.ts";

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
export function budgetState(fleet: Fleet, budget: DisruptionBudget, { trusts, sizes }: Counting = {}): BudgetState {
  const byWorkload = groupByWorkload(
    fleet,
    fleet.podsUnder(budget).filter((pod) => !isFinished(pod)),
  );
  let ready = 0;
  let expected = 0;
  for (const [uid, pods] of byWorkload) {
    const replicas = sizes?.get(uid) ?? replicasOf(fleet, uid);
    ready += Math.min(pods.filter((pod) => isReady(pod) && (trusts?.(pod, uid) ?? true)).length, replicas);
    expected += replicas;
  }
  for (const [uid, replicas] of sizes ?? []) if (!byWorkload.has(uid)) expected += replicas;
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
