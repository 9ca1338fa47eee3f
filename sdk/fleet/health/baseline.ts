/** How a workload was before a step. It is a few numbers, so that a run record can hold one for each workload. */
import { HOUR, MINUTE, SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { containerStatuses, isFinished, isReady, restartCount } from "../pod.ts";
import type { Workload } from "../workload.ts";
import { readyTransition, type PodHistory } from "./pod-history.ts";
import { betweenCrashes } from "./symptoms.ts";

export interface Baseline {
  /** When it was taken, by the API server's clock. */
  at: number;
  /** How many Ready pods the workload must keep, unless it is scaled below that. */
  ready: number;
  /** The sum of its pods' restarts. A higher sum later tells of a crash that nobody watched. */
  restarts: number;
  /** Some pod was starting or failing already, so trouble in a pod that has not been steadily Ready may be no news. */
  degraded?: boolean;
  /** Its pods lost their readiness now and then, with no step to blame. */
  flapping?: boolean;
}

/** What the judge carries from one look at a workload to the next. */
export interface Watch {
  readonly baseline: Baseline;
  /** By pod UID. */
  readonly histories: ReadonlyMap<string, PodHistory>;
  /** Pods whose trouble has another cause. Each is judged again once it is steadily Ready. */
  readonly excused: ReadonlySet<string>;
  /** Since when it has had fewer Ready pods than the baseline. */
  readonly shortSince?: number;
}

const FLAP_SHOWS_FOR = 24 * HOUR;
const LONGEST_START = 10 * MINUTE;
const RESTARTS_OF_A_FLAPPER = 3;
/** A container's times are by its node's clock. */
const MOST_SKEW = 5 * MINUTE;

/** Such a pod is expected to end, so neither its readiness nor its absence says anything. */
export function runsToCompletion({ kind }: Workload, { spec: { restartPolicy = "Always" } }: Pod): boolean {
  return kind === "Job" || restartPolicy !== "Always";
}

const isSteady = (pod: Pod, serverNow: number): boolean => isReady(pod) && !betweenCrashes(pod, serverNow);
export const restartsOf = (pods: Pod[]): number => pods.reduce((sum, pod) => sum + restartCount(pod), 0);

export function takeBaseline(workload: Workload, serverNow: number): Baseline {
  const { pods } = workload;
  const steady = pods.filter((pod) => isSteady(pod, serverNow));
  return {
    at: serverNow,
    ready: steady.filter((pod) => !runsToCompletion(workload, pod)).length,
    restarts: restartsOf(pods),
    degraded: steady.length < pods.length,
    flapping: pods.some((pod) => hasFlapped(pod, serverNow)),
  };
}

/** It last turned Ready within a day, and either long after its creation or after several restarts. */
function hasFlapped(pod: Pod, serverNow: number): boolean {
  const readyAt = Date.parse(readyTransition(pod) ?? "");
  const tookLong = readyAt - Date.parse(pod.metadata.creationTimestamp ?? "") > LONGEST_START;
  return serverNow - readyAt < FLAP_SHOWS_FOR && (tookLong || restartCount(pod) >= RESTARTS_OF_A_FLAPPER);
}

/** Creation times are in whole seconds, so a pod from the baseline's own second may be younger than it. */
export function predates({ metadata }: Pod, { at }: Pick<Baseline, "at">): boolean {
  return Date.parse(metadata.creationTimestamp ?? "") <= at - SECOND;
}

export function postdates({ metadata }: Pod, { at }: Pick<Baseline, "at">): boolean {
  return Date.parse(metadata.creationTimestamp ?? "") > at + SECOND;
}

/** The kubelet gives the reason "Unknown" to the containers that it finds gone after its node has rebooted. */
function mayHaveCrashedSince(pod: Pod, { at }: Baseline): boolean {
  return containerStatuses(pod).some(({ restartCount, lastState }) => {
    const { reason, finishedAt = "" } = lastState?.terminated ?? {};
    const wasBefore = Date.parse(finishedAt) < at - MOST_SKEW;
    return restartCount > 0 && reason !== "Unknown" && !wasBefore;
  });
}

/**
 * Begins to watch `pods`, against a baseline that was taken just now or by an earlier process. Unless the workload was
 * degraded, each pod that predates the baseline was Ready then, and is harmed if it is not now.
 */
export function startWatch(baseline: Baseline, pods: Pod[], clocks: { now: number; serverNow: number }): Watch {
  const { now, serverNow } = clocks;
  const earlier = pods.filter((pod) => predates(pod, baseline));
  const hasCrashed = !baseline.degraded && restartsOf(earlier.filter((pod) => !isFinished(pod))) > baseline.restarts;
  const histories = new Map<string, PodHistory>();
  const excused = new Set<string>();
  for (const pod of pods) {
    const isEarlier = predates(pod, baseline);
    if (isFinished(pod)) {
      if (isEarlier) excused.add(pod.metadata.uid);
    } else if ((isEarlier && !baseline.degraded) || isSteady(pod, serverNow)) {
      const restarts = hasCrashed && isEarlier && mayHaveCrashedSince(pod, baseline) ? 0 : restartCount(pod);
      const ready = { since: now, transition: readyTransition(pod), restarts };
      histories.set(pod.metadata.uid, { firstSeenAt: now, ready });
    }
  }
  return { baseline, histories, excused };
}
