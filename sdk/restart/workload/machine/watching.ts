/** After its turn, a workload is judged against its baseline until the run ends. Harm then fails it, however late. */
import { restartsOf, runsToCompletion, type Baseline } from "../../../fleet/health/baseline.ts";
import { doubtedSince, judge } from "../../../fleet/health/judge.ts";
import { isReady, isTerminating } from "../../../fleet/pod.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import { listSome } from "../../../model/wording.ts";
import type { Harm } from "../../record.ts";
import { lacksInjection, lastReady, withAge } from "./new-pods.ts";
import { carriedOver, isInFlight, isOld, plus, uidOf, without } from "./state.ts";
import type { Done, InFlight, Outcome, State, Watching } from "./state.ts";
import { fail, untilAction, type Action, type AnswerOf, type Observation, type Transition } from "./transition.ts";

/** Undefined if the turn leaves no new pods that the run answers for. */
export function baselineAfter(state: State, outcome: Outcome, serverNow: number): Baseline | undefined {
  const isGone = outcome.outcome === "skipped" && ["deleted", "redeployed", "reverted"].includes(outcome.reason);
  const hasNewPods = outcome.outcome === "restarted" || (isInFlight(state) && state.passed.size > 0);
  if (outcome.outcome === "failed" || isGone || !hasNewPods) return undefined;
  const { workload } = state;
  const ready = workload.pods.filter((pod) => isReady(pod) && !runsToCompletion(workload, pod)).length;
  const restarts = restartsOf(workload.pods.filter((pod) => !isOld(state, pod)));
  return { at: serverNow, ready: Math.min(ready, workload.replicas), restarts };
}

export function afterFinish(state: InFlight, { outcome, baseline }: AnswerOf<"finished">, now: number): State {
  // A relapse puts the entry back in the record, where pods that are gone would only take room.
  const oldPods = state.workload.allPods.map(uidOf).filter((uid) => state.old.has(uid));
  const ended = { ...carriedOver(state), entry: { ...state.entry, fields: [], undo: undefined, oldPods }, outcome };
  if (!baseline || state.phase === "rolling-back") return { ...ended, phase: "done" };
  const terminating = outcome.outcome === "restarted" ? { since: now, announced: false } : undefined;
  return { ...ended, phase: "watching", baseline, excused: state.dismissed, terminating };
}

export function endWatch(state: Watching): Done {
  return { ...carriedOver(state), phase: "done", outcome: state.outcome };
}

export function nextWatch(state: Watching, seen: Observation): Transition {
  // After a redeployment, the workload's pods are those of somebody else's rollout.
  if (seen.redeployed) return { state: endWatch(state) };
  if (state.relapsed) return relapse(state, seen, state.relapsed);
  return untilAction(state, seen, checkHealth, checkInjection, awaitTermination);
}

function checkHealth(before: Watching, seen: Observation): Transition<Watching> {
  const { now, serverNow, podTimeout, nodeState, isNodeUp } = seen;
  const concerns = (pod: Pod): boolean => !isOld(before, pod);
  const conditions = { now, serverNow, podTimeout, nodeState, isNodeUp, concerns };
  const { verdict, watch, wakeAt } = judge(before, seen.workload, conditions);
  const waitsFor = verdict.health === "unknown" ? verdict.waitsFor : undefined;
  const state = {
    ...before,
    ...watch,
    lastReadyAt: lastReady(before, watch.histories),
    unknownSince: doubtedSince(verdict),
  };
  if (verdict.health !== "harmed") return { state, waitsFor, wakeAt };
  const harm = verdict.pod ? withAge(before, verdict.pod, verdict.harm, now) : verdict.harm;
  const action = freshReadFor(harm, verdict.pod);
  return action ? { state: { ...state, relapsed: harm }, action } : relapse(state, seen, harm);
}

/**
 * Watches keep no order among themselves, and custom resources have none. So pods can be seen to go before their
 * workload is seen to be deleted or scaled down, and to lose readiness before their node is seen to be down.
 */
function freshReadFor({ reason }: Harm, pod: Pod | undefined): Action | undefined {
  if (!pod) return { type: "look-up" };
  return reason === "lost-readiness" ? { type: "read-node", pod } : undefined;
}

export function afterLookUp(state: State, { exists, replicas = Infinity }: AnswerOf<"looked-up">): State {
  if (state.phase !== "watching" || replicas >= state.baseline.ready) return { ...state, exists };
  return { ...state, exists, relapsed: undefined, baseline: { ...state.baseline, ready: replicas } };
}

export function afterNodeDown(state: Watching, { uid }: AnswerOf<"node-down">): Watching {
  return { ...state, relapsed: undefined, excused: plus(state.excused, uid), histories: without(state.histories, uid) };
}

/** A pod that a scale-up or a drain brings can be healthy and still lack what the restart was for. */
function checkInjection(state: Watching, seen: Observation): Transition<Watching> {
  for (const pod of state.relapsed ? [] : seen.workload.pods) {
    const harm = state.histories.has(uidOf(pod)) ? lacksInjection(state, seen, pod) : undefined;
    if (harm && seen.nodeState(pod.spec.nodeName) !== "leaving")
      return relapse(state, seen, withAge(state, pod, harm, seen.now));
  }
  return { state };
}

/** One fault can hit every restarted workload, and the record has no room for all of their rollbacks at once. */
function relapse(state: Watching, seen: Observation, harm: Harm): Transition<Watching> {
  if (seen.rollbacksAreFull)
    return { state: { ...state, terminating: undefined, relapsed: harm }, waitsFor: "other rollbacks to end" };
  return fail(harm.podUid ? { ...state, harmed: plus(state.harmed, harm.podUid) } : state, harm, seen.now);
}

/** The old pods are given time to go, but hold no slot meanwhile. */
function awaitTermination(state: Watching, seen: Observation): Transition<Watching> {
  const { now, workload, policy, podTimeout, stopped } = seen;
  if (!state.terminating) return { state };
  const { since, announced } = state.terminating;
  if (!announced) return { state: { ...state, terminating: { since, announced: true } }, action: { type: "announce" } };
  const names = workload.allPods
    .filter((pod) => isOld(state, pod) && isTerminating(pod))
    .map((pod) => pod.metadata.name);
  if (names.length === 0 || stopped) return { state: { ...state, terminating: undefined } };
  const deadline = since + podTimeout;
  if (now < deadline)
    return { state, waitsFor: `pod ${workload.namespace}/${names[0]} to terminate`, wakeAt: deadline };
  const note = `Its old pod ${listSome(names)} was still terminating after ${policy.podTimeout}.`;
  return { state: { ...state, terminating: undefined, notes: plus(state.notes, note) } };
}
