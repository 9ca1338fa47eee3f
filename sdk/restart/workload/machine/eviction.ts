/**
 * Replacing pods by evicting them. Each eviction is decided twice: once to reserve its place while gates and fresh reads
 * are awaited, and again, on what is known by then, just before it is sent.
 */
import { isReady, isTerminating, ordinalOf } from "../../../fleet/pod.ts";
import { isKind, mostUnavailable, type Workload } from "../../../fleet/workload.ts";
import { SECOND } from "../../../model/duration.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import { backOff } from "../../../model/retry.ts";
import type { Obstacle } from "../../capacity.ts";
import { revisionsWithPods } from "../../plan/objections.ts";
import { awaitNoPod, awaitPod, checkNewPods, outcomeOf, REDEPLOYED } from "./new-pods.ts";
import { changedAt, claimOf, isOld, nodeOf, plus, serving, trusts, uidOf, type Evicting } from "./state.ts";
import { finish, untilAction, waitOut, type AnswerOf, type Observation, type Transition } from "./transition.ts";

const RETRIES = { first: SECOND / 10, longest: 10 * SECOND };
/** A budget's status shows a Ready pod a moment late. A workload keeps its slot meanwhile, to finish sooner. */
const STATUS_GRACE = SECOND / 2;

export function nextEviction(before: Evicting, seen: Observation): Transition<Evicting> {
  const { reserved, cleared, keepsSlot } = before;
  const hasReserved = reserved.length > 0 || cleared || keepsSlot;
  const state = hasReserved
    ? { ...giveBack(before, reserved), reserved: [], cleared: false, keepsSlot: false }
    : before;
  if (revisionsWithPods(seen.workload) > 1) return finish(state, REDEPLOYED);
  return untilAction(state, seen, checkNewPods, evictStuck, (each) => advance(each, seen, cleared));
}

/** Frees a slot for each new pod that has passed, on its own node if one was taken from there. */
function releaseSlots(state: Evicting, missing: number, up: Pod[]): Evicting {
  const needed = state.resumed ? missing : Math.min(missing, state.slots.length);
  if (needed === state.slots.length) return state;
  const refilled = new Set(up.map(nodeOf));
  const slots = state.slots.toSorted((a, b) => Number(refilled.has(a)) - Number(refilled.has(b)));
  return { ...state, slots: Array.from({ length: needed }, (_, index) => slots[index] ?? "") };
}

/** The old pods that are still to be replaced. */
function remaining(state: Evicting, { workload, injector }: Observation, pods = workload.pods): Pod[] {
  return pods.filter(
    (pod) => isOld(state, pod) && trusts(state, pod) && injector.concerns(pod) && injector.statusOf(pod) === "stale",
  );
}

/** A pod that can never start serves nobody, so it goes at once, whatever the budgets and the other pods. */
function evictStuck(state: Evicting, seen: Observation): Transition<Evicting> {
  const stuck = seen.workload.pods.filter((pod) => !isReady(pod) && seen.injector.stuck?.(pod) !== undefined);
  const pods = remaining(state, seen, stuck);
  if (pods.length === 0) return { state };
  if (!state.changed && (state.endsAs ?? seen.stopped)) return finish(state, state.endsAs ?? { outcome: "planned" });
  if (state.endsAs ?? seen.stopped) return { state };
  if (seen.now < (state.setback?.retryAt ?? 0)) return { state, wakeAt: state.setback?.retryAt };
  const claimed = { taken: plus(state.taken, ...pods.map(uidOf)), slots: [...state.slots, ...pods.map(nodeOf)] };
  return { state: { ...state, ...claimed, recorded: true }, action: { type: "evict", pods, survivors: [] } };
}

function advance(before: Evicting, seen: Observation, cleared: boolean): Transition<Evicting> {
  const { workload } = seen;
  const up = serving(before, workload);
  const missing = Math.max(0, workload.replicas - up.length);
  const state = releaseSlots(before, missing, up);
  const arriving = workload.pods.filter((pod) => !isOld(state, pod) && !trusts(state, pod));
  const settled = missing === 0 && arriving.length === 0;
  const stopping = state.resumed || state.endsAs !== undefined || seen.stopped;
  const spare = up.length - Number(!seen.allowsDowntime());
  if (settled && remaining(state, seen).length === 0) return finish(state, outcomeOf(state, seen));
  // A workload with no pod to spare has been scaled down in mid-turn, so its method is chosen again.
  if (settled && (stopping || spare <= 0)) return finish(state, state.endsAs ?? { outcome: "planned" });

  const room = stopping ? 0 : Math.min(mostAway(state, workload, settled) - missing, spare);
  const starting = arriving.filter(isReady).length < Math.max(missing, arriving.length);
  return untilAction(
    state,
    seen,
    (each) => (room > 0 ? evictNext(each, seen, { room, cleared }) : { state: each }),
    starting ? awaitPod : awaitNoPod,
  );
}

/**
 * Until a pod that went has a successor on a node, the next might not come back either. Only a Deployment makes one
 * while the old pod is still stopping.
 */
function lacksSuccessor(workload: Workload): boolean {
  const { pods, allPods, replicas } = workload;
  const leaving = isKind(workload, "Deployment") ? [] : allPods.filter(isTerminating);
  return pods.filter(({ spec }) => spec.nodeName).length + leaving.length < replicas;
}

/** How many of the workload's pods may be away at once: one, until the first new pod has soaked. */
function mostAway({ soaked }: Evicting, workload: Workload, settled: boolean): number {
  if (lacksSuccessor(workload)) return 0;
  return soaked ? mostUnavailable(workload) : Number(settled);
}

function evictNext(state: Evicting, seen: Observation, turn: { room: number; cleared: boolean }): Transition<Evicting> {
  const { setback, slots } = state;
  const gate = seen.gate();
  if (gate) return waitOut(state, seen, { what: gate.cause, ours: true });
  if (isScalingDown(seen.workload)) return waitOut(state, seen, { what: "its scale-down to finish", ours: false });
  if (!setback) return reserve(state, seen, turn);
  return untilAction(
    state,
    seen,
    (each) => waitOut(each, seen, { what: setback.what, ours: slots.length > 0 }),
    (each) => (seen.now < setback.retryAt ? { state: each, wakeAt: setback.retryAt } : reserve(each, seen, turn)),
  );
}

function reserve(
  before: Evicting,
  seen: Observation,
  { room, cleared }: { room: number; cleared: boolean },
): Transition<Evicting> {
  const { state, obstacle } = choose(before, seen, room);
  const pods = state.reserved;
  if (pods.length === 0) return obstacle ? awaitRoom(state, seen, obstacle) : { state };
  const survivors = serving(state, seen.workload);
  if (cleared) return { state: { ...state, reserved: [] }, action: { type: "evict", pods, survivors } };
  const survivor = survivors.length === 1 ? survivors[0] : undefined;
  return { state: { ...state, recorded: true }, action: { type: "clear", first: !state.recorded, survivor } };
}

function awaitRoom(state: Evicting, seen: Observation, obstacle: Obstacle): Transition<Evicting> {
  const graceEnds = state.lastReadyAt + STATUS_GRACE;
  const waiting = waitOut(state, seen, { ...obstacle, ours: obstacle.ours || state.slots.length > 0 });
  if (waiting.action || !obstacle.lagging || seen.now >= graceEnds) return waiting;
  return {
    ...waiting,
    state: { ...waiting.state, keepsSlot: true },
    wakeAt: Math.min(graceEnds, waiting.wakeAt ?? Infinity),
  };
}

function choose(before: Evicting, seen: Observation, room: number): { state: Evicting; obstacle?: Obstacle } {
  const candidates = remaining(before, seen).filter(isReady);
  if (isKind(seen.workload, "StatefulSet")) candidates.sort((a, b) => ordinalOf(b) - ordinalOf(a));
  let state = before;
  let obstacle: Obstacle | undefined;
  for (const pod of candidates) {
    obstacle = seen.obstacleTo([pod], claimOf(state));
    if (obstacle?.nodeBound) continue;
    if (obstacle) break;
    const { taken, slots, reserved } = state;
    state = { ...state, taken: plus(taken, uidOf(pod)), slots: [...slots, nodeOf(pod)], reserved: [...reserved, pod] };
    if (state.reserved.length === room) break;
  }
  return { state, obstacle };
}

function giveBack(state: Evicting, pods: readonly Pod[]): Evicting {
  if (pods.length === 0) return state;
  const slots = pods.reduce((rest, pod) => {
    const place = rest.lastIndexOf(nodeOf(pod));
    return place < 0 ? rest : rest.toSpliced(place, 1);
  }, state.slots);
  return { ...state, slots, taken: state.taken.difference(new Set(pods.map(uidOf))) };
}

export function afterEviction(before: Evicting, answer: AnswerOf<"evicted">, now: number): Evicting {
  const progress = { progressAt: now, changed: changedAt(before, now), blockedSince: undefined, setback: undefined };
  const state = { ...giveBack(before, answer.refused), ...(answer.accepted > 0 && progress) };
  return answer.setback === undefined ? { ...state, endsAs: answer.endsAs } : setBack(state, answer.setback, now);
}

export function setBack(state: Evicting, what: string, now: number): Evicting {
  const count = state.setback?.count ?? 0;
  return { ...state, setback: { what, count: count + 1, retryAt: now + backOff(RETRIES, count) } };
}

/** In a scale-down, any pod that seems Ready may already be deleted. A DaemonSet's surplus pods can stay for good. */
function isScalingDown(workload: Workload): boolean {
  const { template, pods, replicas } = workload;
  return template !== undefined && !isKind(workload, "DaemonSet") && pods.length > replicas;
}
