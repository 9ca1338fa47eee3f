/** The one judge of a workload's health: is it as well as it was at its baseline? It is pure. */
import { formatDuration } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { NodeState } from "../node-states.ts";
import { isLive, isReady, isTerminating } from "../pod.ts";
import { isKind, type Workload } from "../workload.ts";
import { postdates, predates, runsToCompletion, type Baseline, type Watch } from "./baseline.ts";
import { followPod, type PodHistory } from "./pod-history.ts";
import { betweenCrashes, neverReady, podsLost, type Harm } from "./symptoms.ts";

export type Verdict =
  | { health: "well" }
  /** It may yet turn out either way, and so passes nothing. After `podTimeout` it is harmed. */
  | { health: "unknown"; reason: "starting" | "short"; since: number; waitsFor: string }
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
  excuses?: (pod: Pod, harm: Harm) => boolean;
}

export interface Judgement {
  verdict: Verdict;
  /** For the next look. A pod that is Ready again starts afresh in it, so a workload can recover. */
  watch: Watch;
  /** When time alone may change the verdict. */
  wakeAt: number;
}

interface PodFinding {
  verdict: Verdict;
  /** Absent for a pod that is excused. */
  history?: PodHistory;
  wakeAt?: number;
}

const WELL: Verdict = { health: "well" };

export function judge(before: Watch, workload: Workload, conditions: Conditions): Judgement {
  const { now, concerns = () => true, isNodeUp } = conditions;
  const histories = new Map<string, PodHistory>();
  const excused = new Set<string>();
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
    if (finding.history) histories.set(pod.metadata.uid, finding.history);
    else excused.add(pod.metadata.uid);
  }

  const serves = (pod: Pod): boolean => isReady(pod) && !excused.has(pod.metadata.uid) && isNodeUp(pod.spec.nodeName);
  const ready = pods.filter(serves).length;
  const wanted = wantedPods(before, workload, conditions);
  const shortSince = ready < wanted ? (before.shortSince ?? now) : undefined;
  const watch = { baseline: before.baseline, histories, excused, shortSince };
  if (shortSince !== undefined) note(judgeShortage(watch, workload, { ready, wanted, since: shortSince }, conditions));
  return { verdict, watch, wakeAt };
}

/** Harm outranks doubt, and the older of two doubts stands. */
function worseOf(one: Verdict, other: Verdict): Verdict {
  if (one.health === "harmed" || other.health === "well") return one;
  return one.health === "unknown" && other.health === "unknown" && one.since <= other.since ? one : other;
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
  if (!harm) return judgeStart({ verdict: WELL, history, wakeAt }, pod, workload, conditions);
  if (isExcused(pod, history, conditions) || conditions.excuses?.(pod, harm)) return { verdict: WELL };
  if (harm.reason === "lost-readiness" && runsToCompletion(workload, pod)) return { verdict: WELL, history };
  const next = isReady(pod) ? followPod(undefined, pod, moment).history : history;
  return { verdict: { health: "harmed", harm, pod }, history: next };
}

/** Nodes come and go during a long change. One that has just joined may not be able to start pods yet. */
function isExcused(pod: Pod, history: PodHistory, { nodeState }: Conditions): boolean {
  const node = nodeState(pod.spec.nodeName);
  return node === "leaving" || (node === "new" && !history.ready);
}

/** A pod that has a node must turn Ready in time. One that finds no node matters only if the workload is short. */
function judgeStart(finding: Required<PodFinding>, pod: Pod, workload: Workload, conditions: Conditions): PodFinding {
  const { history } = finding;
  const { now, podTimeout, excuses } = conditions;
  if (history.ready || !pod.spec.nodeName || !isLive(pod) || runsToCompletion(workload, pod)) return finding;
  if (isExcused(pod, history, conditions)) return finding;
  const since = history.firstSeenAt;
  if (now < since + podTimeout) {
    const waitsFor = `pod ${workload.namespace}/${pod.metadata.name} to be Ready`;
    const wakeAt = Math.min(finding.wakeAt, since + podTimeout);
    return { verdict: { health: "unknown", reason: "starting", since, waitsFor }, history, wakeAt };
  }
  const harm = neverReady(pod, workload, formatDuration(podTimeout));
  return excuses?.(pod, harm) ? { verdict: WELL } : { verdict: { health: "harmed", harm, pod }, history };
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
  { now, podTimeout }: Conditions,
): PodFinding {
  const progressAt = histories.values().reduce((last, history) => Math.max(last, history.ready?.since ?? last), since);
  const wakeAt = progressAt + podTimeout;
  if (now >= wakeAt) {
    return { verdict: { health: "harmed", harm: podsLost(workload, ready, wanted, formatDuration(podTimeout)) } };
  }
  const waitsFor = `${workload.key} to have ${wanted} Ready again, as it has ${ready}`;
  return { verdict: { health: "unknown", reason: "short", since, waitsFor }, wakeAt };
}
