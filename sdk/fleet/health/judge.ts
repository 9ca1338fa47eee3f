/** The one judge of a workload's health: is it as well as it was at its baseline? It is pure. */
import { formatDuration, MINUTE } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { NodeState } from "../node-states.ts";
import { isLive, isReady, isTerminating, restartCount } from "../pod.ts";
import { isKind, type Workload } from "../workload.ts";
import { postdates, predates, runsToCompletion, type Baseline, type Watch } from "./baseline.ts";
import { followPod, type PodHistory } from "./pod-history.ts";
import { betweenCrashes, neverReady, podsLost, type Harm } from "./symptoms.ts";

export type Verdict =
  | { health: "well" }
  /** It may yet turn out either way, and so passes nothing. After `podTimeout` it is harmed. */
  | { health: "unknown"; reason: "starting" | "recovering" | "short" | "blip"; since: number; waitsFor: string }
  /** `pod` shows the harm, unless the harm is that pods are missing. */
  | { health: "harmed"; harm: Harm; pod?: Pod };

export interface Conditions {
  now: number;
  serverNow: number;
  podTimeout: number;
  nodeState: (name: string | undefined) => NodeState;
  /** A pod keeps its last status for a while after its node is lost. */
  isNodeUp: (name: string | undefined) => boolean;
  /** The pods that the step can have harmed; without it, all. The others only count towards the Ready pods. */
  concerns?: (pod: Pod) => boolean;
  /** Trouble that the step cannot have caused. If it lasts, the workload still has too few Ready pods. */
  excuses?: (pod: Pod, harm: Harm, workload: Workload) => boolean;
  /** Among thousands of pods that the step did not make, one or another is always failing a probe. This waits a blip out. */
  allowsBlips?: boolean;
}

export interface Judgement {
  verdict: Verdict;
  /** For the next look. A pod that is Ready again starts afresh in it, so a workload can recover. */
  watch: Watch;
  /** When time alone may change the verdict. */
  wakeAt: number;
  /** The pods whose loss of readiness is being waited out. The verdict names only the oldest doubt. */
  blips: Pod[];
}

interface PodFinding {
  verdict: Verdict;
  /** Absent for a pod that is excused. */
  history?: PodHistory;
  wakeAt?: number;
}

const WELL: Verdict = { health: "well" };
const LONGEST_BLIP = MINUTE;

export function judge(before: Watch, workload: Workload, conditions: Conditions): Judgement {
  const { now, concerns = () => true, isNodeUp } = conditions;
  const histories = new Map<string, PodHistory>();
  const excused = new Set<string>();
  const blips: Pod[] = [];
  let verdict: Verdict = WELL;
  let wakeAt = Infinity;
  const note = (finding: PodFinding): void => {
    verdict = worseOf(verdict, finding.verdict);
    if (finding.wakeAt !== undefined && finding.wakeAt > now) wakeAt = Math.min(wakeAt, finding.wakeAt);
  };

  const pods = workload.allPods.filter((pod) => !isTerminating(pod) && pod.status?.phase !== "Succeeded");
  for (const pod of pods.filter(concerns)) {
    const finding = awaitSteady(before, pod, workload, conditions) ?? judgePod(before, pod, workload, conditions);
    note(finding);
    if (finding.verdict.health === "unknown" && finding.verdict.reason === "blip") blips.push(pod);
    if (finding.history) histories.set(pod.metadata.uid, finding.history);
    else excused.add(pod.metadata.uid);
  }

  const serves = (pod: Pod): boolean => isReady(pod) && !excused.has(pod.metadata.uid) && isNodeUp(pod.spec.nodeName);
  const ready = pods.filter(serves).length;
  const wanted = wantedPods(before, workload, conditions);
  const shortSince = ready < wanted ? (before.shortSince ?? now) : undefined;
  const watch = { baseline: before.baseline, histories, excused, shortSince };
  if (shortSince !== undefined) note(judgeShortage(watch, workload, { ready, wanted, since: shortSince }, conditions));
  return { verdict, watch, wakeAt, blips };
}

/**
 * Since when a bake must count the workload as in doubt. Pods that are starting are everyday news on a busy fleet. Pods
 * with no successor on a node are not, however lately they went.
 */
export function doubtedSince(verdict: Verdict): number {
  if (verdict.health !== "unknown") return Infinity;
  return verdict.reason === "short" ? -Infinity : verdict.since;
}

/** Harm outranks doubt, and the older of two doubts stands. */
function worseOf(one: Verdict, other: Verdict): Verdict {
  if (one.health === "harmed") return one;
  return other.health === "harmed" || doubtedSince(other) < doubtedSince(one) ? other : one;
}

/** A pod that was in trouble for another cause is judged only once it is steadily Ready. Undefined from then on. */
function awaitSteady(
  { baseline, histories, excused }: Watch,
  pod: Pod,
  workload: Workload,
  { now, serverNow }: Conditions,
): PodFinding | undefined {
  const { uid } = pod.metadata;
  if (histories.has(uid)) return undefined;
  if (!excused.has(uid) && (!baseline.degraded || isOfSoundRevision(pod, workload, baseline))) return undefined;
  if (!isReady(pod)) return { verdict: WELL };
  const shaky = betweenCrashes(pod, serverNow);
  return shaky && { verdict: WELL, wakeAt: now + shaky.steadyIn };
}

/** A pod that came after the baseline cannot put its trouble down to a template from which an earlier pod is Ready. */
function isOfSoundRevision(pod: Pod, workload: Workload, baseline: Baseline): boolean {
  const revisionOf = ({ metadata: { labels } }: Pod): string | undefined =>
    labels?.["pod-template-hash"] ?? labels?.["controller-revision-hash"];
  const vouches = (other: Pod): boolean =>
    predates(other, baseline) && isReady(other) && revisionOf(other) === revisionOf(pod);
  return postdates(pod, baseline) && !runsToCompletion(workload, pod) && workload.pods.some(vouches);
}

function judgePod(watch: Watch, pod: Pod, workload: Workload, conditions: Conditions): PodFinding {
  const before = watch.histories.get(pod.metadata.uid);
  const moment = { now: conditions.now, podTimeout: conditions.podTimeout, workload };
  const { history, harm, wakeAt = Infinity } = followPod(before, pod, moment);
  const node = conditions.nodeState(pod.spec.nodeName);
  // A node that has just joined may not be able to run pods yet. A pod that crashes there has its time to turn Ready.
  const isEarly = node === "new" && !history.ready;
  if (!harm || (isEarly && harm.reason === "crashed" && isLive(pod)))
    return judgeStart({ verdict: WELL, history, wakeAt }, pod, workload, conditions);
  if (node === "leaving" || isEarly || conditions.excuses?.(pod, harm, workload)) return { verdict: WELL };
  return judgeHarm(watch, { pod, harm, history }, workload, conditions);
}

/** For harm that has no other cause. */
function judgeHarm(
  watch: Watch,
  { pod, harm, history }: { pod: Pod; harm: Harm; history: PodHistory },
  workload: Workload,
  conditions: Conditions,
): PodFinding {
  if (harm.reason === "lost-readiness" && runsToCompletion(workload, pod)) return { verdict: WELL, history };
  const next = isReady(pod) ? followPod(undefined, pod, conditions).history : history;
  const harmed: PodFinding = { verdict: { health: "harmed", harm, pod }, history: next };
  if (!conditions.allowsBlips || !isBlip(watch, pod, workload, harm)) return harmed;
  if (isReady(pod)) return { verdict: WELL, history: { ...next, hasBlipped: true } };
  return awaitReturn(history, pod, watch.baseline, conditions) ?? harmed;
}

/**
 * A blip is one pod's first loss of readiness, while the others serve. In a workload that flapped before, it may also
 * be a later one, or a first crash, or the only pod's.
 */
function isBlip({ baseline, histories }: Watch, pod: Pod, workload: Workload, { reason }: Harm): boolean {
  const wasReady = ({ metadata }: Pod): boolean => histories.get(metadata.uid)?.ready !== undefined;
  const others = workload.pods.filter((each) => each !== pod && wasReady(each));
  const { ready, hasBlipped } = histories.get(pod.metadata.uid) ?? {};
  if (!ready || !isLive(pod) || !others.every(isReady)) return false;
  const isFirst = !hasBlipped && restartCount(pod) <= ready.restarts + 1;
  const isProbe = reason === "lost-readiness";
  return baseline.flapping ? isFirst || isProbe : isFirst && isProbe && others.length > 0;
}

/** Undefined once the pod has been down for too long. */
function awaitReturn(
  history: PodHistory,
  pod: Pod,
  { flapping }: Baseline,
  { now, podTimeout }: Conditions,
): PodFinding | undefined {
  const { downSince: since = now } = history;
  const wakeAt = since + (flapping ? podTimeout : Math.min(LONGEST_BLIP, podTimeout));
  if (now >= wakeAt) return undefined;
  const verdict: Verdict = { health: "unknown", reason: "blip", since, waitsFor: toBeReady(pod) };
  return { verdict, history: { ...history, downSince: since }, wakeAt };
}

const toBeReady = ({ metadata }: Pod): string => `pod ${metadata.namespace}/${metadata.name} to be Ready`;

/** A pod that has a node must turn Ready in time. One that finds no node matters only if the workload is short. */
function judgeStart(finding: Required<PodFinding>, pod: Pod, workload: Workload, conditions: Conditions): PodFinding {
  const { history } = finding;
  const { now, podTimeout, excuses } = conditions;
  if (history.ready || !pod.spec.nodeName || !isLive(pod) || runsToCompletion(workload, pod)) return finding;
  const node = conditions.nodeState(pod.spec.nodeName);
  if (node === "leaving") return finding;
  const since = history.firstSeenAt;
  if (now < since + podTimeout) {
    const wakeAt = Math.min(finding.wakeAt, since + podTimeout);
    return { verdict: { health: "unknown", reason: "starting", since, waitsFor: toBeReady(pod) }, history, wakeAt };
  }
  const harm = neverReady(pod, workload, formatDuration(podTimeout));
  const isExcused = node === "new" || excuses?.(pod, harm, workload);
  return isExcused ? { verdict: WELL } : { verdict: { health: "harmed", harm, pod }, history };
}

function wantedPods({ baseline }: Watch, workload: Workload, { isNodeUp }: Conditions): number {
  const { controller, replicaSets, replicas, pods } = workload;
  // A custom resource is known only by its pods, so its size cannot be read.
  if (!controller && replicaSets.length === 0) return baseline.ready;
  // A DaemonSet owes nothing to a node that is down.
  const onLostNodes = isKind(workload, "DaemonSet")
    ? pods.filter(({ spec }) => spec.nodeName && !isNodeUp(spec.nodeName)).length
    : 0;
  return Math.min(baseline.ready - onLostNodes, replicas);
}

/** Each pod that turns Ready is progress: the owner's own rolling update can keep a large workload short for long. */
function judgeShortage(
  { histories }: Watch,
  workload: Workload,
  { ready, wanted, since }: { ready: number; wanted: number; since: number },
  { now, podTimeout, isNodeUp }: Conditions,
): PodFinding {
  const progressAt = histories.values().reduce((last, history) => Math.max(last, history.ready?.since ?? last), since);
  const wakeAt = progressAt + podTimeout;
  if (now >= wakeAt) {
    return { verdict: { health: "harmed", harm: podsLost(workload, ready, wanted, formatDuration(podTimeout)) } };
  }
  const waitsFor = `${workload.key} to have ${wanted} Ready again, as it has ${ready}`;
  const placed = workload.pods.filter(({ spec }) => isNodeUp(spec.nodeName)).length;
  return { verdict: { health: "unknown", reason: placed < wanted ? "short" : "recovering", since, waitsFor }, wakeAt };
}
