/** What every method does while it waits: judge the new pods, soak the first, and bound the wait for each. */
import { followPod, followPods } from "../../../fleet/health/pod-history.ts";
import { harmTo, lostContainer, neverReady, noSuccessor } from "../../../fleet/health/symptoms.ts";
import { isLive, isReady, isTerminating } from "../../../fleet/pod.ts";
import { isKind } from "../../../fleet/workload.ts";
import { argumentNames } from "../../../model/argument-names.ts";
import { SECOND } from "../../../model/duration.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import type { Harm } from "../../record.ts";
import { isOld, plus, serving, trusts, uidOf, without } from "./state.ts";
import type { Histories, Outcome, Replacing, State } from "./state.ts";
import { fail, finish, untilAction, type AnswerOf, type Observation, type Transition } from "./transition.ts";

const MOST_LOSSES = 3;

export const REDEPLOYED: Outcome = {
  outcome: "skipped",
  reason: "redeployed",
  detail: "Somebody changed its template in mid-run, so it was left to that rollout; check it with status.",
};

/** The pods that are judged. A kubelet refuses some pods outright, so those in phase Failed are included. */
function newPods(state: Replacing, { workload }: Observation): Pod[] {
  return workload.allPods.filter(
    (pod) => !isOld(state, pod) && !state.dismissed.has(uidOf(pod)) && !isTerminating(pod),
  );
}

export function lastReady({ lastReadyAt }: State, histories: Histories): number {
  return histories.values().reduce((last, { ready }) => Math.max(last, ready?.since ?? last), lastReadyAt);
}

export function lacksInjection(state: State, { injector, nodeState }: Observation, pod: Pod): Harm | undefined {
  const lost = lostContainer(pod, state.entry.containers);
  if (lost ?? !isReady(pod)) return lost;
  const status = injector.statusOf(pod);
  const loss = status === "stale" ? injector.loss?.(pod) : undefined;
  if (loss !== undefined) return harmTo(pod, "lost-profile", loss, false);
  // A node that has just joined may only seem to have no enforcer.
  const mayRetry = "retriedOnce" in state && !state.retriedOnce;
  const doubtful = typeof status === "object" && mayRetry && nodeState(pod.spec.nodeName) === "new";
  if (status !== "stale" && !doubtful) return undefined;
  const what = `is Ready but ${argumentNames().missesGoal}: the webhook is down, too slow, or does not select it`;
  return harmTo(pod, "not-injected", what, false);
}

/** Looks at every new pod, those that have passed too. */
export function checkNewPods<S extends Replacing>(before: S, seen: Observation): Transition<S> {
  if (seen.workload.replicas === 0) return finish(before, { outcome: "current" });
  if (seen.redeployed) return finish(before, REDEPLOYED);
  const pods = newPods(before, seen);
  const { histories, harms, wakeAt } = followPods(before.histories, pods, seen);
  const state = { ...before, histories, lastReadyAt: lastReady(before, histories) };
  for (const pod of pods) {
    const reported = state.reported?.podUid === uidOf(pod) ? state.reported : undefined;
    const harm = reported ?? harms.get(uidOf(pod)) ?? lacksInjection(state, seen, pod);
    if (harm) return handleFailedPod(state, seen, pod, harm);
  }
  const unpassed = pods.filter((pod) => !trusts(state, pod));
  return untilAction(
    state,
    seen,
    (each) => ({ state: each, wakeAt }),
    (each) => boundLosses(before, each, seen),
    (each) => boundChurn(before, each, seen),
    ...unpassed.map((pod) => (each: S) => advanceSoak(each, seen, pod)),
  );
}

/** Each pod that turns Ready restarts the timeout, so something that removes them all could hold the run for ever. */
function boundLosses<S extends Replacing>(before: S, examined: S, { now, podTimeout }: Observation): Transition<S> {
  const { count = 0, firstAt = now, lastAt = -Infinity } = before.losses ?? {};
  const isLoss = before.histories.entries().some(([uid, { ready, firstSeenAt }]) => {
    return ready && firstSeenAt >= lastAt && !examined.histories.has(uid) && !examined.passed.has(uid);
  });
  const state = isLoss ? { ...examined, losses: { count: count + 1, firstAt, lastAt: now } } : examined;
  const { losses } = state;
  if (!losses || losses.count < 2) return { state };
  const deadline = losses.firstAt + podTimeout;
  if (losses.count < MOST_LOSSES && now < deadline) return { state, wakeAt: deadline };
  const detail = `Something else removed ${losses.count} of its new pods in a row before they had soaked; see its Events.`;
  return fail(state, { reason: "pods-removed", detail, blamed: false }, now);
}

/** Pods that last long enough to pass can still keep a workload from ever having all of them Ready at once. */
function boundChurn<S extends Replacing>(before: S, state: S, seen: Observation): Transition<S> {
  const { now, workload, policy, podTimeout } = seen;
  const isLoss = before.histories.keys().some((uid) => !state.histories.has(uid) && state.passed.has(uid));
  if (!isLoss && !state.churn) return { state };
  const oldLeft = workload.pods.filter((pod) => isOld(state, pod)).length;
  const churn = state.churn?.oldLeft === oldLeft && state.progressAt !== Infinity ? state.churn : undefined;
  if (!isLoss) return { state: { ...state, churn } };
  const { count = 0, since = now } = churn ?? {};
  if (count < MOST_LOSSES || now < since + podTimeout)
    return { state: { ...state, churn: { count: count + 1, since, oldLeft } } };
  const detail = `For ${policy.podTimeout}, something else kept removing its new pods, so that they were never all Ready; see its Events.`;
  return fail(state, { reason: "pods-removed", detail, blamed: false }, now);
}

function advanceSoak<S extends Replacing>(state: S, seen: Observation, pod: Pod): Transition<S> {
  const { now, workload, soak, warmUp } = seen;
  const { name, uid } = pod.metadata;
  const since = state.histories.get(uid)?.ready?.since;
  // A budget counts a pod as soon as it is Ready; only the workload's own rollouts wait for minReadySeconds.
  const settle = Math.max(state.entry.method === "evict" ? minReady(workload) : 0, warmUp());
  const passesAt = (since ?? Infinity) + (state.soaked ? settle : Math.max(settle, soak));
  if (now < passesAt) {
    const step = since === undefined ? "be Ready" : since + warmUp() === passesAt ? "warm up" : "soak";
    const waitsFor = `pod ${workload.namespace}/${name} to ${step}`;
    return { state, waitsFor, wakeAt: passesAt };
  }
  // A watch can die silently, so its silence proves no health.
  if (!state.soaked && soak > 0) return { state, action: { type: "confirm-soak", pod } };
  return { state: { ...state, soaked: true, passed: plus(state.passed, uid), retriedOnce: false, losses: undefined } };
}

export function minReady({ controller }: Observation["workload"]): number {
  return (controller?.spec.minReadySeconds ?? 0) * SECOND;
}

export function afterSoakRead(state: Replacing, answer: AnswerOf<"soak-read">, now: number): Replacing {
  const { uid, pod, podTimeout } = answer;
  if (pod?.metadata.uid !== uid || isTerminating(pod)) return { ...state, dismissed: plus(state.dismissed, uid) };
  const { harm } = followPod(state.histories.get(uid), pod, { now, podTimeout });
  return { ...state, reported: state.reported ?? harm, soaked: !harm };
}

/** The harm, with how long its pod had been Ready. */
export function withAge(state: State, pod: Pod, harm: Harm, now: number): Harm {
  return { ...harm, lasted: Math.round(now - (state.histories.get(uidOf(pod))?.ready?.since ?? now)) };
}

/** A new pod that is lost to a node which is new, draining or down gets one more try. */
function handleFailedPod<S extends Replacing>(before: S, seen: Observation, pod: Pod, harm: Harm): Transition<S> {
  const state = { ...before, harmed: plus(before.harmed, uidOf(pod)) };
  const node = seen.nodeState(pod.spec.nodeName);
  // A removed pod overlaps with its successor, which Recreate forbids, so such a workload gets no second try.
  const mayRetry = !state.retriedOnce && state.entry.method !== "recreate" && harm.reason !== "lost-profile";
  if (node !== "steady" && mayRetry && canSpare(state, seen, pod)) return { state, action: { type: "remove", pod } };
  const blameless = node === "leaving" && {
    detail: `${harm.detail} That node is being drained or down.`,
    blamed: false,
  };
  return fail(state, { ...withAge(state, pod, harm, seen.now), ...blameless }, seen.now);
}

function canSpare(state: Replacing, seen: Observation, pod: Pod): boolean {
  return !isReady(pod) || serving(state, seen.workload).length > 0 || seen.allowsDowntime();
}

export function afterRetry(state: Replacing, answer: AnswerOf<"removed">, now: number): Replacing {
  const { pod, done, podTimeout } = answer;
  if (!done) return { ...state, retriedOnce: now > state.progressAt + podTimeout };
  const note = `A new pod was lost to node ${pod.spec.nodeName}, which is new, being drained or down, and was tried again.`;
  const histories = without(state.histories, uidOf(pod));
  const dismissed = plus(state.dismissed, uidOf(pod));
  const reported = state.reported?.podUid === uidOf(pod) ? undefined : state.reported;
  const notes = plus(state.notes, note);
  return { ...state, retriedOnce: true, reported, dismissed, histories, progressAt: now, notes };
}

/** While no pod is awaited, as in a soak, podTimeout does not run. */
export function awaitNoPod<S extends Replacing>(before: S): Transition<S> {
  return { state: before.progressAt === Infinity ? before : { ...before, progressAt: Infinity } };
}

/** Gives the awaited pod podTimeout, and `extra`, from the turn's last progress. */
export function awaitPod<S extends Replacing>(before: S, seen: Observation, extra = 0): Transition<S> {
  const { now, workload, podTimeout } = seen;
  // Where a new pod comes only once the old one has stopped, stopping and starting each get the whole timeout.
  const stopping = workload.allPods.filter((pod) => isTerminating(pod) && isOld(before, pod)).length;
  const oneAfterTheOther = !isKind(workload, "Deployment") || before.entry.method === "recreate";
  const lastProgress = oneAfterTheOther && stopping < before.stopping ? now : Math.min(before.progressAt, now);
  const progressAt = Math.max(lastProgress, before.lastReadyAt);
  const isSame = stopping === before.stopping && progressAt === before.progressAt;
  const state = isSame ? before : { ...before, stopping, progressAt };
  const deadline = state.progressAt + podTimeout + extra;
  return now < deadline ? { state, wakeAt: deadline } : timeOut(state, seen);
}

function timeOut<S extends Replacing>(state: S, seen: Observation): Transition<S> {
  const { now, workload, policy } = seen;
  const late = newPods(state, seen).find((pod) => isLive(pod) && !isReady(pod));
  if (late) return handleFailedPod(state, seen, late, neverReady(late, workload, policy.podTimeout));
  // An old pod's own trouble is no failure, unless a pod that the run took has not come back.
  const isOwed = state.changed !== undefined && workload.pods.length < workload.replicas;
  const sick = !isOwed && workload.pods.find((pod) => isOld(state, pod) && trusts(state, pod) && !isReady(pod));
  // The workload may have been deleted unseen: custom resources are not watched, and any watch may be behind.
  if (!sick && state.exists === undefined) return { state, action: { type: "look-up" } };
  if (!sick) return fail(state, noSuccessor(workload, policy.podTimeout), now);
  const detail = `Its old pod ${sick.metadata.name} stopped being Ready by itself, so the rest were left; repair it first.`;
  return finish(state, { outcome: "skipped", reason: "unhealthy", detail });
}

/** A workload is restarted only if its new pods carry what was asked for. */
export function outcomeOf(state: Replacing, seen: Observation): Outcome {
  const statuses = newPods(state, seen).map((pod) => seen.injector.statusOf(pod));
  const short = statuses.find((status) => typeof status === "object");
  return short ? { outcome: "skipped", ...short } : { outcome: statuses.length > 0 ? "restarted" : "current" };
}
