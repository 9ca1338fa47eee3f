import { SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { conditionOf, containerStatuses, isReady, isTerminating, restartCount } from "../../fleet/pod.ts";
import { findWorkload, workloadUidOf } from "../../fleet/workload.ts";
import type { Affected } from "./change.ts";

export interface Harm {
  podUid: string;
  detail: string;
}

/** Whatever was in trouble before a stage cannot blame it. */
export function unwellAmong(affected: Affected[]): string[] {
  return affected.filter(({ workload }) => !workload.pods.every(isReady)).map(({ workload }) => workload.key);
}

interface Seen {
  restarts: number;
  wasReady: boolean;
}

/** A container that runs again keeps its last end, which says nothing of a later trouble. */
function isOutOfMemory(pod: Pod, hasRestarted: boolean): boolean {
  return containerStatuses(pod).some(({ state, lastState }) => {
    const lastEnd = hasRestarted || state?.waiting ? lastState?.terminated : undefined;
    return (state?.terminated ?? lastEnd)?.reason === "OOMKilled";
  });
}

/** A kubelet's first status of a pod gives it its start time and says that it is not Ready, each to the second. */
function isStillStarting(pod: Pod): boolean {
  const since = Date.parse(conditionOf(pod, "Ready")?.lastTransitionTime ?? "");
  return !isReady(pod) && restartCount(pod) === 0 && since <= Date.parse(pod.status?.startTime ?? "") + SECOND;
}

/** No policy takes a container's memory, and a pod that the kubelet turned away has a reason of its own. */
function symptomOf(pod: Pod, { restarts, wasReady }: Seen): string | undefined {
  const hasRestarted = restartCount(pod) > restarts;
  if (pod.status?.reason || isOutOfMemory(pod, hasRestarted)) return undefined;
  const hasFailed = containerStatuses(pod).some(({ state }) => state?.terminated?.exitCode);
  if (hasFailed || hasRestarted) return "crashed";
  const isDone = conditionOf(pod, "Ready")?.reason === "PodCompleted" || pod.status?.phase === "Succeeded";
  return wasReady && !isReady(pod) && !isDone ? "is no longer Ready" : undefined;
}

/** Keeps the first crash or loss of readiness among the pods that `isWatched` picks, in workloads that were well. */
export class HarmWatch {
  first?: Harm;
  readonly #fleet: Fleet;
  readonly #unwell: Set<string>;
  readonly #seen = new Map<string, Seen>();

  constructor(fleet: Fleet, isWatched: (pod: Pod) => boolean, unwell: string[]) {
    this.#fleet = fleet;
    this.#unwell = new Set(unwell);
    const failed = new Set<string>();
    for (const pod of fleet.all("Pod").filter(isWatched)) {
      const { uid } = pod.metadata;
      // After a kill, a pod of a workload that was well may have broken while nobody watched.
      const hasRun = pod.status?.phase === "Running" && !isStillStarting(pod);
      this.#seen.set(uid, { restarts: restartCount(pod), wasReady: hasRun });
      if (pod.status?.phase === "Failed") failed.add(uid);
      else this.#look(pod);
    }
    fleet.subscribe((kind, object) => {
      if (kind === "Pod" && !failed.has(object.metadata.uid) && isWatched(object as Pod)) this.#look(object as Pod);
    });
  }

  #look(pod: Pod): void {
    const { uid, name } = pod.metadata;
    const node = this.#fleet.node(pod.spec.nodeName);
    if (this.first || isTerminating(pod) || !this.#fleet.get("Pod", uid)) return;
    const seen = this.#seen.get(uid) ?? { restarts: 0, wasReady: false };
    const symptom = node && isReady(node) ? symptomOf(pod, seen) : undefined;
    this.#seen.set(uid, { restarts: restartCount(pod), wasReady: isReady(pod) });
    const workload = symptom && findWorkload(this.#fleet, workloadUidOf(this.#fleet, pod))?.key;
    if (workload && !this.#unwell.has(workload))
      this.first = { podUid: uid, detail: `Pod ${name} of ${workload} ${symptom}.` };
  }
}
