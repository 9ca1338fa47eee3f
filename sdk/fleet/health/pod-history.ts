/** Judges one pod from look to look. Times are the caller's own, since the clocks of server and nodes differ. */
import { MINUTE, SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { conditionOf, isReady, restartCount } from "../pod.ts";
import type { Workload } from "../workload.ts";
import { awaitsProfile, failedToStart, relapse, stuckStarting, type Harm } from "./symptoms.ts";

/** How long a start error may last. The kubelet tries again every ten seconds or so. */
const START_ERROR_GRACE = 45 * SECOND;
/** An agent that had just started was seen to take 90 s over a new pod's profile. */
const PROFILE_GRACE = 3 * MINUTE;

export interface PodHistory {
  readonly firstSeenAt: number;
  readonly stuckSince?: number;
  /** As it was when it first was Ready. */
  readonly ready?: { since: number; transition?: string; restarts: number };
  /** While a blip of its own is being waited out: since when. */
  readonly downSince?: number;
  /** It has come back from a blip. */
  readonly hasBlipped?: boolean;
}

export interface Moment {
  now: number;
  podTimeout: number;
  workload?: Workload;
}

export interface Followed {
  history: PodHistory;
  harm?: Harm;
  wakeAt?: number;
}

export const readyTransition = (pod: Pod): string | undefined => conditionOf(pod, "Ready")?.lastTransitionTime;

/** By the server's clock, a time after these pods last turned Ready. A condition's time is rounded down to the second. */
export const allReadyBy = (pods: Pod[]): number =>
  pods.reduce((last, pod) => Math.max(last, Date.parse(readyTransition(pod) ?? "") || 0), 0) + SECOND;

export function followPod(before: PodHistory | undefined, pod: Pod, moment: Moment): Followed {
  const history = before ?? { firstSeenAt: moment.now };
  const { ready } = history;
  if (ready) {
    const restarted = restartCount(pod) > ready.restarts;
    // A flap between two looks shows only in the time of the last transition.
    const relapsed = restarted || !isReady(pod) || readyTransition(pod) !== ready.transition;
    return { history, harm: relapsed ? relapse(pod, restarted) : undefined };
  }
  if (!isReady(pod)) return followStart(history, pod, moment);
  const first = { since: moment.now, transition: readyTransition(pod), restarts: restartCount(pod) };
  return { history: { firstSeenAt: history.firstSeenAt, ready: first } };
}

function followStart(before: PodHistory, pod: Pod, { now, podTimeout, workload }: Moment): Followed {
  const stuck = stuckStarting(pod, workload);
  const stuckSince = stuck && (before.stuckSince ?? now);
  const grace = Math.min(awaitsProfile(pod) ? PROFILE_GRACE : START_ERROR_GRACE, podTimeout / 2);
  const wakeAt = (stuckSince ?? Infinity) + grace;
  return {
    history: { ...before, stuckSince },
    harm: failedToStart(pod) ?? (now >= wakeAt ? stuck : undefined),
    wakeAt,
  };
}

export interface FollowedPods {
  /** Of these pods and no others, by UID. */
  histories: Map<string, PodHistory>;
  harms: Map<string, Harm>;
  wakeAt: number;
}

export function followPods(before: ReadonlyMap<string, PodHistory>, pods: Pod[], moment: Moment): FollowedPods {
  const all: FollowedPods = { histories: new Map(), harms: new Map(), wakeAt: Infinity };
  for (const pod of pods) {
    const { uid } = pod.metadata;
    const { history, harm, wakeAt = Infinity } = followPod(before.get(uid), pod, moment);
    all.histories.set(uid, history);
    if (harm) all.harms.set(uid, harm);
    if (wakeAt > moment.now) all.wakeAt = Math.min(all.wakeAt, wakeAt);
  }
  return all;
}
