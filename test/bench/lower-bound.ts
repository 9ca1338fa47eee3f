// The least time in which any scheduler could restart the fleet, if Kubernetes and the network took no time at all.
// It uses nothing from sdk/.
import type { BenchWorkload } from "./fleet.ts";
import { sum } from "./result.ts";

interface Limits {
  workloads: number;
  soakMs: number;
  /** One bake follows the first stage, and one the last. */
  bakeMs?: number;
}

/** The first pod starts and soaks; the rest follow, as many at once as the strategy and the budget allow. */
function chainOf({ kind, replicas, startMs, budget }: BenchWorkload, soakMs: number): number {
  const width = kind === "Deployment" && !budget ? Math.max(1, Math.floor(replicas / 4)) : 1;
  return startMs + soakMs + Math.ceil((replicas - 1) / width) * startMs;
}

/**
 * A stage ends before the next starts. It lasts at least as long as its longest chain, as its work spread evenly over
 * the slots, and as the chains under each budget end to end, since a soaking pod does not count towards its budget.
 */
export function lowerBound(stages: BenchWorkload[][], { workloads, soakMs, bakeMs = 0 }: Limits): number {
  const work = (some: BenchWorkload[]) => sum(some.map((workload) => chainOf(workload, soakMs)));
  return (
    Math.min(2, stages.length) * bakeMs +
    sum(
      stages.map((stage) => {
        const queues = Map.groupBy(stage, ({ namespace, name, budget }) => `${namespace}/${budget ?? name}`);
        return Math.max(work(stage) / workloads, ...queues.values().map(work));
      }),
    )
  );
}
