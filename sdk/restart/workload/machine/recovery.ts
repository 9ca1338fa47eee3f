/** Within a rollback: waits for the workload to be whole again, and removes its harmed pods for clean ones. */
import { allReadyBy, followPods } from "../../../fleet/health/pod-history.ts";
import { isReady, isTerminating } from "../../../fleet/pod.ts";
import { isKind, type Workload } from "../../../fleet/workload.ts";
import { SECOND } from "../../../model/duration.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import { STAMP_ANNOTATION } from "../../../model/names.ts";
import { isRolling } from "../../plan/objections.ts";
import { timingFields } from "../fields.ts";
import { carries, isStamped } from "../template.ts";
import { startRollout } from "./rollback-rollout.ts";
import { claimOf, isOld, plus, serving, trusts, uidOf } from "./state.ts";
import type { Recovery, RollbackRollout, RollingBack } from "./state.ts";
import type { Observation, Transition } from "./transition.ts";

type Recovering = RollingBack & { readonly recovery: Recovery };

/** "relapsed": a pod that was created with injection off failed as well. */
export type RecoveryEnd = "whole" | "relapsed" | "unfinished";
type RecoveryStep = Transition | { state: RollingBack; end: RecoveryEnd };

/** Removes pods only in the step "replace", where injection is off for the workload. In the other steps it waits. */
export function recover(before: RollingBack, seen: Observation): RecoveryStep {
  const state = before.recovery ? withLateSuspects(before as Recovering, seen) : begin(before, seen);
  const deadline = deadlineOf(state, seen);
  if (seen.now >= deadline) return { state, end: endAtDeadline(state, seen) };
  const step = awaitOurWrites(state, seen) ?? proceed(state, seen);
  return "end" in step ? step : { ...step, wakeAt: Math.min(step.wakeAt ?? Infinity, deadline), waitsOnOthers: true };
}

function begin(state: RollingBack, { workload, now }: Observation): Recovering {
  const suspects = workload.allPods.filter((pod) => !isOld(state, pod) && !isOfRollout(state, pod));
  const recovery = { startedAt: now, suspects: new Set(suspects.map(uidOf)), histories: new Map(), proven: false };
  return { ...state, recovery };
}

/** KubeArmor injects a pod when it is bound, so a pod without a node is "current" and yet shows nothing. */
export function isSeenInjected(pod: Pod, { injector }: Observation): boolean {
  return pod.spec.nodeName !== undefined && injector.statusOf(pod) === "current";
}

/** The watch may tell late of a pod that was injected just before the exemption. */
function withLateSuspects(state: Recovering, seen: Observation): Recovering {
  if (state.step !== "replace" || rolloutOf(state)) return state;
  const { workload, now, serverNow } = seen;
  const { startedAt, suspects } = state.recovery;
  const isLate = (pod: Pod): boolean =>
    !isOld(state, pod) &&
    isSeenInjected(pod, seen) &&
    Date.parse(pod.metadata.creationTimestamp ?? "") <= startedAt - now + serverNow;
  const all = plus(suspects, ...workload.pods.filter(isLate).map(uidOf));
  return all === suspects ? state : update(state, { suspects: all });
}

function update(state: Recovering, change: Partial<Recovery>): Recovering {
  return { ...state, recovery: { ...state.recovery, ...change } };
}

function rolloutOf({ step, rollout }: RollingBack): RollbackRollout | undefined {
  return step === "replace" ? rollout : undefined;
}

function isOfRollout(state: RollingBack, pod: Pod): boolean {
  const rollout = rolloutOf(state);
  return rollout !== undefined && carries(pod.metadata, rollout.patch);
}

/**
 * How long a clean pod must last. A rollout goes on to replace healthy pods, so its first pod gets a whole soak.
 * Any other clean pod only shows whether injection was the cause, and must last twice as long as the one that failed.
 */
function proofTime(state: RollingBack, { soak, bake, warmUp }: Observation): number {
  const rollout = rolloutOf(state);
  if (rollout) return rollout.purpose === "control" ? 0 : Math.max(soak, warmUp());
  return 2 * Math.min(state.entry.harm.lasted ?? 0, Math.max(soak, bake));
}

function deadlineOf(state: Recovering, seen: Observation): number {
  const { entry, recovery } = state;
  const isOnePod = rolloutOf(state)?.purpose === "control" || (!rolloutOf(state) && entry.stamp === undefined);
  const rounds = Math.max(1, isOnePod ? recovery.suspects.size : entry.replicas);
  const waits = (seen.podTimeout + seen.warmUp()) * rounds + 2 * Math.max(seen.soak, proofTime(state, seen));
  return recovery.startedAt + waits;
}

function endAtDeadline(state: Recovering, seen: Observation): RecoveryEnd {
  const { recovery } = state;
  if (recovery.proven) return "unfinished";
  if (rolloutOf(state)?.purpose === "opt-out") return "relapsed";
  // A clean pod that is never Ready speaks against injection as the cause only if the injected pod failed alike.
  const wasNeverReady = !state.entry.harm.lasted && state.entry.harm.reason !== "dependent-failed";
  return wasNeverReady && cleanPods(state, seen).some((pod) => !isReady(pod)) ? "relapsed" : "unfinished";
}

/** A pod that is removed before the controller has seen our last write would come back from the old template. */
function awaitOurWrites(state: Recovering, { workload, written, now }: Observation): Transition | undefined {
  const { removed } = state.recovery;
  const lingers = removed && workload.pods.some((pod) => uidOf(pod) === removed.uid) && now < removed.until;
  if (lingers) return { state, wakeAt: removed.until };
  return (workload.controller?.status?.observedGeneration ?? 0) < written ? { state } : undefined;
}

function cleanPods(state: Recovering, { workload }: Observation): Pod[] {
  const { suspects } = state.recovery;
  const isClean = (pod: Pod): boolean => (rolloutOf(state) ? isOfRollout(state, pod) : !suspects.has(uidOf(pod)));
  return workload.allPods.filter((pod) => !isOld(state, pod) && !isTerminating(pod) && isClean(pod));
}

function proceed(before: Recovering, seen: Observation): RecoveryStep {
  const { histories, harms, wakeAt } = followPods(before.recovery.histories, cleanPods(before, seen), seen);
  const state = update(before, { histories });
  const harmed = harmedPods(state, seen);
  const removal = replaceNext(state, seen, harmed, harms.size === 0);
  if (removal) return removal;
  // Once a rollout is released, taking it back would only start another.
  if (harms.size > 0) return { state, end: rolloutOf(state)?.released ? "unfinished" : "relapsed" };
  const step = prove(state, seen) ?? awaitWhole(state, seen, harmed);
  return "end" in step ? step : { ...step, wakeAt: Math.min(wakeAt, step.wakeAt ?? Infinity) };
}

/** Waits for the first clean pod to last. Undefined once it has, and while there is none. */
function prove(state: Recovering, seen: Observation): RecoveryStep | undefined {
  const { recovery } = state;
  const rollout = rolloutOf(state);
  if (recovery.proven || (recovery.histories.size === 0 && rollout?.purpose !== "control")) return undefined;
  const firstReady = recovery.histories
    .values()
    .reduce((first, { ready }) => Math.min(first, ready?.since ?? first), Infinity);
  const provenAt = firstReady + proofTime(state, seen);
  if (seen.now < provenAt) return { state, wakeAt: provenAt };
  const proven = update(state, { proven: true });
  if (!rollout) return awaitWhole(proven, seen, harmedPods(proven, seen));
  if (rollout.purpose === "control") return { state: proven, end: "whole" };
  return {
    state: { ...proven, rollout: { ...rollout, released: true } },
    action: { type: "edit", ease: timingFields(state.entry) },
  };
}

/** A Ready pod that cannot be spared is watched for a while, and then left to serve. */
function awaitWhole(state: Recovering, seen: Observation, harmed: Pod[]): RecoveryStep {
  const leaveAt = state.recovery.startedAt + Math.max(seen.soak, proofTime(state, seen));
  const mayLeave = harmed.length === 0 || seen.now >= leaveAt;
  const isReadyForMore = state.step === "await-undo" ? canSurge(seen) : isWhole(seen.workload);
  if (mayLeave && isReadyForMore) return { state, end: "whole" };
  return seen.now < leaveAt ? { state, wakeAt: leaveAt } : { state };
}

function isWhole(workload: Workload): boolean {
  return workload.pods.length === workload.replicas && workload.pods.every(isReady) && !isRolling(workload);
}

/** Pods that are stopping still hold their room, which the next surge may need. */
function canSurge({ workload, surgeWouldPreempt }: Observation): boolean {
  return isWhole(workload) && !(workload.allPods.some(isTerminating) && surgeWouldPreempt());
}

/** A Deployment's old ReplicaSet would bring a harmed pod back during a rollout, which removes that pod by itself. */
function harmedPods(state: Recovering, seen: Observation): Pod[] {
  const { step, recovery } = state;
  if (step !== "replace" || (rolloutOf(state) && isKind(seen.workload, "Deployment"))) return [];
  return seen.workload.pods.filter((pod) => recovery.suspects.has(uidOf(pod)) && isHarmed(state, seen, pod));
}

export function hasFailed({ harmed, entry }: RollingBack, pod: Pod): boolean {
  return harmed.has(uidOf(pod)) || uidOf(pod) === entry.harm.podUid;
}

export function isHarmed(state: RollingBack, seen: Observation, pod: Pod): boolean {
  const { entry } = state;
  // The controller itself removes the pods of a surge that was undone.
  const stamped = entry.stamp !== undefined && pod.metadata.annotations?.[STAMP_ANNOTATION] === entry.stamp;
  if (stamped && !isStamped(seen.workload.controller, entry)) return false;
  if (hasFailed(state, pod) || !isReady(pod)) return true;
  // A run that was killed in mid-rollback cannot tell a clean pod from an unsoaked one but by injection.
  return seen.injector.statusOf(pod) === "current" && (!trusts(state, pod) || mayShareTheFault(state, pod));
}

/** A pod that has not lasted twice as long as the one that failed may be about to fail in the same way. */
function mayShareTheFault({ entry: { harm }, histories, failedAt }: RollingBack, pod: Pod): boolean {
  if (harm.reason === "dependent-failed") return true;
  const since = histories.get(uidOf(pod))?.ready?.since ?? -Infinity;
  return failedAt - since < 2 * (harm.lasted ?? 0);
}

/** A harmed pod that is not Ready goes first: that costs nothing, and it may be what keeps a budget closed. */
function replaceNext(
  state: Recovering,
  seen: Observation,
  harmed: Pod[],
  cleanAreWell: boolean,
): Transition | undefined {
  if (harmed.length === 0) return undefined;
  // A removed pod would overlap with its successor, which Recreate forbids.
  if (state.entry.method === "recreate") return replaceByRollout(state, seen);
  const unready = harmed.find((each) => !isReady(each));
  const warmAt = Math.max(cleanAreWarmAt(state, seen), oldAreWarmAt(state, seen));
  if (!unready && cleanAreWell && seen.now < warmAt) return { state, wakeAt: warmAt };
  const pod = unready ?? (cleanAreWell ? spareOne(state, seen, harmed) : undefined);
  if (!pod) return state.entry.method === "surge" && canSurge(seen) ? replaceByRollout(state, seen) : undefined;
  // The pods that were removed before it hold their room until they have stopped.
  if (seen.successorWouldPreempt(pod)) return { state };
  const removing = update(state, { removed: { uid: uidOf(pod), until: seen.now + SECOND } });
  return { state: { ...removing, harmed: plus(state.harmed, uidOf(pod)) }, action: { type: "remove", pod } };
}

function cleanAreWarmAt({ recovery }: Recovering, { warmUp }: Observation): number {
  const histories = recovery.histories.values();
  return histories.reduce((last, { ready }) => Math.max(last, ready?.since ?? last), -Infinity) + warmUp();
}

/** An old pod may have crashed too, and be only just back. */
function oldAreWarmAt(state: Recovering, { workload, now, serverNow, warmUp }: Observation): number {
  const old = workload.pods.filter((pod) => isOld(state, pod) && isReady(pod));
  return warmUp() > 0 ? now - serverNow + allReadyBy(old) + warmUp() : -Infinity;
}

function replaceByRollout(state: Recovering, seen: Observation): Transition | undefined {
  return seen.injector.exemption?.by === "webhook" ? startRollout(state, seen, "replace") : undefined;
}

/** Ready pods go one at a time, each when the last one's successor is Ready. */
function spareOne(state: Recovering, seen: Observation, harmed: Pod[]): Pod | undefined {
  const { workload } = seen;
  const successors = workload.pods.filter((pod) => !isOld(state, pod));
  if (workload.pods.length < workload.replicas || !successors.every(isReady)) return undefined;
  const others = [...serving(state, workload), ...cleanPods(state, seen).filter(isReady)];
  return harmed.find((pod) => {
    const budgets = seen.budgets([pod], claimOf(state));
    const isSpared = budgets.length < 2 && budgets.every(({ spare }) => spare > 0);
    return isSpared && (others.some((other) => other !== pod) || seen.allowsDowntime());
  });
}
