/** After its turn: every new pod of the workload is judged until the run ends, and a relapse is a failure. */
import { milliseconds } from "../../../model/duration.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import { listSome } from "../../../model/wording.ts";
import { isLive, isTerminating } from "../../../fleet/pod.ts";
import { neverReady } from "../../../fleet/health/symptoms.ts";
import type { Harm } from "../../record.ts";
import { examine, newPods, withAge } from "./new-pods.ts";
import {
  carriedOver,
  isOld,
  plus,
  uidOf,
  type Done,
  type InFlight,
  type Outcome,
  type State,
  type Watching,
} from "./state.ts";
import { fail, untilAction, type AnswerOf, type Observation, type Transition } from "./transition.ts";

/** Whether a turn that ends with this outcome leaves new pods that the run answers for. */
export function isWatchedAfter({ passed }: InFlight, outcome: Outcome): boolean {
  const isGone = outcome.outcome === "skipped" && ["deleted", "redeployed", "reverted"].includes(outcome.reason);
  return outcome.outcome === "restarted" || (outcome.outcome !== "failed" && !isGone && passed.size > 0);
}

export function afterFinish(state: InFlight, { outcome }: AnswerOf<"finished">, now: number): State {
  // A relapse puts the entry back in the record, where pods that are gone would only take room.
  const oldPods = state.workload.allPods.map(uidOf).filter((uid) => state.old.has(uid));
  const ended = { ...carriedOver(state), entry: { ...state.entry, fields: [], undo: undefined, oldPods }, outcome };
  if (!isWatchedAfter(state, outcome)) return { ...ended, phase: "done" };
  const terminating = outcome.outcome === "restarted" ? { since: now, announced: false } : undefined;
  return { ...ended, phase: "watching", terminating };
}

export function endWatch(state: Watching): Done {
  return { ...carriedOver(state), phase: "done", outcome: state.outcome };
}

export function nextWatch(state: Watching, seen: Observation): Transition {
  // After a redeployment, the workload's pods are those of somebody else's rollout.
  if (seen.redeployed) return { state: endWatch(state) };
  if (state.relapsed) return relapse(state, seen, state.relapsed);
  return untilAction(
    state,
    (each) => checkForRelapse(each, seen),
    (each) => (each.relapsed ? { state: each } : checkLatecomers(each, seen)),
    (each) => awaitTermination(each, seen),
  );
}

/** One fault can hit every restarted workload, and the record has no room for all of their rollbacks at once. */
function relapse(state: Watching, seen: Observation, harm: Harm): Transition<Watching> {
  if (!seen.rollbacksAreFull) return fail(state, harm, seen.now);
  return { state: { ...state, terminating: undefined, relapsed: harm }, waitsFor: "other rollbacks to end" };
}

function checkForRelapse(before: Watching, seen: Observation): Transition<Watching> {
  const { state, harmed, wakeAt } = examine(before, seen);
  if (harmed.length === 0) return { state, wakeAt };
  const first = harmed.find(({ pod }) => !isExcused(state, seen, pod));
  if (!first)
    return { state: { ...state, dismissed: plus(state.dismissed, ...harmed.map(({ pod }) => uidOf(pod))) }, wakeAt };
  const { pod, harm } = first;
  return relapse({ ...state, harmed: plus(state.harmed, uidOf(pod)) }, seen, withAge(state, pod, harm, seen.now));
}

/** Over a long run nodes come and go, and pods with them. */
function isExcused(state: State, { nodeState }: Observation, pod: Pod): boolean {
  const node = nodeState(pod.spec.nodeName);
  return node === "leaving" || (node === "new" && !state.histories.get(uidOf(pod))?.ready);
}

/** The pods that have come since its turn, by a scale-up or a drain, and have yet to be Ready. */
function latecomers(state: State, seen: Observation): Pod[] {
  return newPods(state, seen).filter((pod) => isLive(pod) && !state.histories.get(uidOf(pod))?.ready);
}

/** One that finds no node is not this run's doing. */
function checkLatecomers(state: Watching, seen: Observation): Transition<Watching> {
  const { now, policy, workload } = seen;
  const pods = latecomers(state, seen).filter((pod) => pod.spec.nodeName && !isExcused(state, seen, pod));
  const deadlineOf = (pod: Pod): number =>
    (state.histories.get(uidOf(pod))?.firstSeenAt ?? now) + milliseconds(policy.podTimeout);
  const late = pods.find((pod) => now >= deadlineOf(pod));
  if (late) return relapse(state, seen, neverReady(late, workload, policy.podTimeout));
  const waitsFor = pods[0] && `pod ${workload.namespace}/${pods[0].metadata.name} to be Ready`;
  return { state, waitsFor, wakeAt: pods.reduce((first, pod) => Math.min(first, deadlineOf(pod)), Infinity) };
}

/** The old pods are given time to go, but hold no slot meanwhile. */
function awaitTermination(state: Watching, { now, workload, policy, stopped }: Observation): Transition<Watching> {
  if (!state.terminating) return { state };
  const { since, announced } = state.terminating;
  if (!announced) return { state: { ...state, terminating: { since, announced: true } }, action: { type: "announce" } };
  const names = workload.allPods
    .filter((pod) => isOld(state, pod) && isTerminating(pod))
    .map((pod) => pod.metadata.name);
  if (names.length === 0 || stopped) return { state: { ...state, terminating: undefined } };
  const deadline = since + milliseconds(policy.podTimeout);
  if (now < deadline)
    return { state, waitsFor: `pod ${workload.namespace}/${names[0]} to terminate`, wakeAt: deadline };
  const note = `Its old pod ${listSome(names)} was still terminating after ${policy.podTimeout}.`;
  return { state: { ...state, terminating: undefined, notes: plus(state.notes, note) } };
}
