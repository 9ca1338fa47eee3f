/** After its turn: every new pod of the workload is judged until the run ends, and a relapse is a failure. */
import { milliseconds } from "../../../model/duration.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import { listSome } from "../../../model/wording.ts";
import { isLive, isTerminating } from "../../../fleet/pod.ts";
import { neverReady } from "../../../fleet/health/symptoms.ts";
import { examine, newPods, timed } from "./new-pods.ts";
import { isOld, plus, uidOf, type Outcome, type State } from "./state.ts";
import { fail, inTurn, type Observation, type Transition } from "./transition.ts";

export function afterFinish(state: State, outcome: Outcome, now: number): State {
  const isGone = outcome.outcome === "skipped" && ["deleted", "redeployed", "reverted"].includes(outcome.reason);
  const hasNewPods = outcome.outcome !== "failed" && !isGone && state.passed.size > 0;
  // A relapse puts the entry back in the record, where pods that are gone would only take room.
  const oldPods = state.workload.allPods.map(uidOf).filter((uid) => state.old.has(uid));
  return {
    ...state,
    phase: outcome.outcome === "restarted" ? "awaiting-termination" : hasNewPods ? "watching" : "done",
    entry: { ...state.entry, fields: [], undo: undefined, oldPods },
    recorded: false,
    slots: [],
    keepsSlot: false,
    alone: false,
    finished: { outcome, at: now, announced: false },
  };
}

export function nextWatch(state: State, seen: Observation): Transition {
  // Its pods are another rollout's from here on.
  if (seen.redeployed) return { state: { ...state, phase: "done" } };
  const transition = state.relapsed
    ? fail(state, state.relapsed, seen.now)
    : inTurn(
        state,
        (each) => checkForRelapse(each, seen),
        (each) => checkLatecomers(each, seen),
        (each) => (each.phase === "awaiting-termination" ? awaitTermination(each, seen) : { state: each }),
      );
  // One fault can hit every workload that the run has restarted, and the record has no room for all of them at once.
  const { entry, harmed } = transition.state;
  if (!entry.harm || !seen.rollbacksAreFull) return transition;
  return { state: { ...state, phase: "watching", harmed, relapsed: entry.harm }, waitsFor: "other rollbacks to end" };
}

function checkForRelapse(before: State, seen: Observation): Transition {
  const { state, harmed, wakeAt } = examine(before, seen);
  const relapse = harmed.find(({ pod }) => !isExcused(state, seen, pod));
  if (relapse) {
    const { pod, harm } = relapse;
    return fail({ ...state, harmed: plus(state.harmed, uidOf(pod)) }, timed(state, pod, harm, seen.now), seen.now);
  }
  const ready = [...state.histories].filter(([, history]) => history.ready).map(([uid]) => uid);
  const dismissed = harmed.length > 0 ? plus(state.dismissed, ...harmed.map(({ pod }) => uidOf(pod))) : state.dismissed;
  return { state: { ...state, dismissed, passed: new Set(ready) }, wakeAt };
}

/** Over a long run nodes come and go, and pods with them. */
function isExcused(state: State, { nodeState }: Observation, pod: Pod): boolean {
  const node = nodeState(pod.spec.nodeName);
  return node === "leaving" || (node === "new" && !state.histories.get(uidOf(pod))?.ready);
}

/** The pods that have come since its turn, by a scale-up or a drain, and have yet to be Ready. */
export function latecomers(state: State, seen: Observation): Pod[] {
  return newPods(state, seen).filter((pod) => isLive(pod) && !state.histories.get(uidOf(pod))?.ready);
}

/** One that finds no node is not this run's doing. */
function checkLatecomers(state: State, seen: Observation): Transition {
  const { now, policy, workload } = seen;
  const pods = latecomers(state, seen).filter((pod) => pod.spec.nodeName && !isExcused(state, seen, pod));
  const deadlineOf = (pod: Pod): number =>
    (state.histories.get(uidOf(pod))?.firstSeenAt ?? now) + milliseconds(policy.podTimeout);
  const late = pods.find((pod) => now >= deadlineOf(pod));
  if (late) return fail(state, neverReady(late, workload, policy.podTimeout), now);
  const waitsFor = pods[0] && `pod ${workload.namespace}/${pods[0].metadata.name} to be Ready`;
  return { state, waitsFor, wakeAt: pods.reduce((first, pod) => Math.min(first, deadlineOf(pod)), Infinity) };
}

/** The old pods are given time to go, but hold no slot meanwhile. */
function awaitTermination(state: State, { now, workload, policy, stopped }: Observation): Transition {
  const { finished } = state;
  if (finished && !finished.announced) {
    return { state: { ...state, finished: { ...finished, announced: true } }, action: { type: "announce" } };
  }
  const names = workload.allPods
    .filter((pod) => isOld(state, pod) && isTerminating(pod))
    .map((pod) => pod.metadata.name);
  if (names.length === 0 || stopped) return { state: { ...state, phase: "watching" } };
  const deadline = (finished?.at ?? now) + milliseconds(policy.podTimeout);
  if (now < deadline)
    return { state, waitsFor: `pod ${workload.namespace}/${names[0]} to terminate`, wakeAt: deadline };
  const note = `Its old pod ${listSome(names)} was still terminating after ${policy.podTimeout}.`;
  return { state: { ...state, phase: "watching", notes: [...state.notes, note] } };
}
