import { budget, daemonSet, deployment, statefulSet } from "../support/workloads.ts";

export interface BenchWorkload {
  namespace: string;
  kind: "Deployment" | "StatefulSet" | "DaemonSet";
  name: string;
  replicas: number;
  /** From a pod's creation until it is Ready. */
  startMs: number;
  /** The name of its budget, which spares one pod at a time. */
  budget?: string;
}

/** The range of pods' start times, in milliseconds. Most are near the quickest. */
export type StartTimes = [quickest: number, slowest: number];

export const NODES = 3;
const PER_NAMESPACE = 20;
const SIZES = [1, 2, 1, 2, 1, 2, 1, 2, 3, 4];

/** Park and Miller's generator: the same fleet on every machine. */
function seeded(seed: number): () => number {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

/** In every twenty: three Deployments under one budget, two StatefulSets under another, and fifteen on their own. */
export function mixedFleet(size: number, [quickest, slowest]: StartTimes): BenchWorkload[] {
  const random = seeded(1935);
  return Array.from({ length: size }, (_, index) => {
    const place = index % PER_NAMESPACE;
    const common = {
      namespace: `team-${Math.floor(index / PER_NAMESPACE)}`,
      name: `app-${index}`,
      startMs: Math.round(quickest + (slowest - quickest) * random() ** 3),
    };
    if (place < 3) return { ...common, kind: "Deployment", replicas: 2, budget: "api" };
    if (place < 5) return { ...common, kind: "StatefulSet", replicas: 2, budget: "database" };
    if (place === 5) return { ...common, kind: "StatefulSet", replicas: 3, budget: common.name };
    if (index % 100 === 6) return { ...common, kind: "DaemonSet", replicas: NODES };
    const replicas = index % 50 === 7 ? 8 : SIZES[index % SIZES.length]!;
    const hasBudget = replicas > 1 && random() < 0.3;
    return { ...common, kind: "Deployment", replicas, budget: hasBudget ? common.name : undefined };
  });
}

export function objectsOf(fleet: BenchWorkload[]): object[] {
  const build = { Deployment: deployment, StatefulSet: statefulSet, DaemonSet: daemonSet };
  const budgets = new Map<string, object>();
  const workloads = fleet.map(({ namespace, kind, name, replicas, budget: group }) => {
    const labels = group ? { budget: group } : undefined;
    if (group) {
      budgets.set(`${namespace}/${group}`, {
        ...budget(group, { maxUnavailable: 1 }, labels),
        metadata: { namespace, name: group },
      });
    }
    return build[kind](name, { replicas, labels, metadata: { namespace } });
  });
  return [...workloads, ...budgets.values()];
}
