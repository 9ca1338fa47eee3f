/** Surge and recreate: the Deployment's controller replaces the pods, and this holds it back and watches over it. */
import type { Closure } from "../../../engine/live/gates.ts";
import { holdValues } from "../../../fleet/hold.ts";
import { isReady } from "../../../fleet/pod.ts";
import { SECOND } from "../../../model/duration.ts";
import type { Controller } from "../../../model/kubernetes.ts";
import { STAMP_ANNOTATION } from "../../../model/names.ts";
import type { MetadataPatch } from "../../injectors/injector.ts";
import type { Entry } from "../../record.ts";
import { heldFields, pacedBy, recreateFields, stillHeld, timingFields } from "../fields.ts";
import { inverse, isStamped } from "../template.ts";
import { awaitNoPod, awaitPod, checkNewPods, minReady, outcomeOf } from "./new-pods.ts";
import { changedAt, claimOf, isOld, nodeOf, NONE, plus, trusts } from "./state.ts";
import type { InFlight, Outcome, RollingOut } from "./state.ts";
import { fail, finish, untilAction, waitOut, type Observation, type Transition } from "./transition.ts";

const PLANNED: Outcome = { outcome: "planned" };

const REVERTED: Outcome = {
  outcome: "skipped",
  reason: "reverted",
  detail: `Another writer took the annotation ${STAMP_ANNOTATION} off its template; have that writer ignore it, or restart it there.`,
};

const WEBHOOK_CHANGE = "A webhook changed its template along with the stamp";
const HOLD_LOST = "Another writer put its own values back, so the old pod was not held through the soak.";

/** A hold is given up this long before minReadySeconds would end it anyway. */
const HOLD_MARGIN = 30 * SECOND;

export function nextRollout(state: RollingOut, seen: Observation): Transition<RollingOut> {
  const { controller } = seen.workload;
  if (state.endsAs ?? !controller) return finish(state, state.endsAs ?? PLANNED);
  if (!state.changed) return reserve(state, seen, controller);
  if ((controller.metadata.generation ?? 0) < seen.written) return { state };
  return checkStamp(state, seen, controller) ?? untilAction(state, seen, checkNewPods, noteLostHold, follow);
}

/** A stamp takes a slot on the node of each pod, and a Recreate gives up all of them. */
export function claimAll(state: RollingOut, { pods }: Observation["workload"]): RollingOut {
  const slots = pods.length > 0 ? pods.map(nodeOf) : [""];
  return { ...state, slots, taken: state.entry.method === "recreate" ? state.old : state.taken };
}

/** As with an eviction, the step is decided once to reserve its place, and again just before it is taken. */
function reserve(before: RollingOut, seen: Observation, controller: Controller): Transition<RollingOut> {
  const { pods } = seen.workload;
  const free = { ...before, slots: [], taken: NONE, cleared: false };
  const unchanged = pods.length === free.entry.replicas && pods.every((pod) => isOld(free, pod) && isReady(pod));
  if (seen.stopped || !unchanged) return finish(free, PLANNED, []);
  const gate = seen.gate();
  const obstacle = gate ? { what: gate.cause, ours: true } : seen.obstacleTo(pods, claimOf(free));
  if (obstacle) return waitOut(free, seen, obstacle);

  const state = { ...claimAll(free, seen.workload), blockedSince: undefined };
  if (before.cleared) return { state, action: { type: "stamp", metadata: stampPatch(seen, state.entry.stamp) } };
  const entry = state.recorded ? state.entry : { ...state.entry, ...planStamp(state, seen, controller) };
  return { state: { ...state, entry, recorded: true }, action: { type: "clear", first: !state.recorded } };
}

function planStamp({ entry }: RollingOut, seen: Observation, controller: Controller): Partial<Entry> {
  const { now, workload, soak, policy } = seen;
  const stamp = new Date(now).toISOString();
  // A closed gate keeps the old pod for up to podTimeout more.
  const longest = Math.max(soak, seen.warmUp()) + (policy.gates.length > 0 ? seen.podTimeout : 0);
  const fields =
    entry.method === "surge"
      ? pacedBy(seen.warmUp(), heldFields(controller, holdValues(workload, longest)))
      : recreateFields(controller);
  const undo = inverse(stampPatch(seen, stamp), workload.template?.metadata);
  return { stamp, fields, undo, generation: controller.metadata.generation };
}

function stampPatch({ injector: { exemption }, retrying, overwritten }: Observation, stamp?: string): MetadataPatch {
  const lift = retrying && exemption?.by === "template" ? exemption.patch(false, overwritten) : {};
  return { ...lift, annotations: { ...lift.annotations, [STAMP_ANNOTATION]: stamp ?? null } };
}

export function afterStamp(state: RollingOut, _: unknown, now: number): RollingOut {
  return { ...state, held: true, progressAt: now, changed: changedAt(state, now) };
}

function checkStamp(state: RollingOut, seen: Observation, controller: Controller): Transition<RollingOut> | undefined {
  const { entry } = state;
  const stamped = isStamped(controller, entry);
  if (entry.stampChangedTemplate) return stamped ? revert(state) : afterRevert(state, seen);
  // The stamp is the only write since the template was last seen unchanged, so a webhook made the change.
  if (stamped && seen.redeployed && controller.metadata.generation === (entry.generation ?? NaN) + 1)
    return revert(state);
  // A killed run may not have got as far as the stamp.
  return stamped || seen.redeployed ? undefined : finish(state, state.resumed ? PLANNED : REVERTED);
}

/** Takes back the stamp and a webhook's change. The hold stays until the template is seen to be the old one. */
function revert(state: RollingOut): Transition<RollingOut> {
  if (state.sentRevert) return cannotRevert(state, state.progressAt);
  const entry = { ...state.entry, stampChangedTemplate: true };
  return {
    state: { ...state, entry, sentRevert: true, notes: plus(state.notes, `${WEBHOOK_CHANGE}.`) },
    action: { type: "revert-template" },
  };
}

function afterRevert(state: RollingOut, { redeployed, now }: Observation): Transition<RollingOut> {
  if (redeployed) return cannotRevert(state, now);
  const detail = `${WEBHOOK_CHANGE}, so both were taken back; roll that change out yourself, or exempt it from that webhook.`;
  return finish(state, { outcome: "skipped", reason: "pending-change", detail });
}

function cannotRevert(state: RollingOut, now: number): Transition<RollingOut> {
  const detail = `${WEBHOOK_CHANGE}, and again when that was taken back. Its fields are left as they were held.`;
  return fail(state, { reason: "template-changed", detail, blamed: false }, now);
}

function noteLostHold(state: RollingOut, { workload: { controller } }: Observation): Transition<RollingOut> {
  const { fields } = state.entry;
  const isLost = state.held && !state.resumed && controller && stillHeld(controller, fields).length < fields.length;
  return { state: isLost ? { ...state, notes: plus(state.notes, HOLD_LOST) } : state };
}

function follow(state: RollingOut, seen: Observation): Transition<RollingOut> {
  const { pods } = seen.workload;
  const fresh = pods.filter((pod) => !isOld(state, pod));
  const hasOld = fresh.length < pods.length;
  const gate = hasOld && state.entry.method === "surge" ? seen.gate() : undefined;
  const awaitFirst = state.soaked || fresh.some(isReady) ? awaitNoPod : awaitPod;
  const isGated = gate && gate.since !== state.gaveUpOn;
  if (isGated) return untilAction(state, seen, (each) => holdForGate(each, seen, gate), awaitFirst);
  if (state.held && state.soaked) return release(state, seen);
  if (isReplaced(state, seen.workload)) return finish(state, outcomeOf(state, seen));
  if (!state.soaked) return awaitFirst(state, seen);
  return awaitPod(state, seen, Math.max(minReady(seen.workload), seen.warmUp()));
}

function isReplaced(state: RollingOut, { pods, replicas }: Observation["workload"]): boolean {
  return pods.length >= replicas && pods.every((pod) => !isOld(state, pod) && trusts(state, pod));
}

/** When the youngest new pod would count as available in spite of the hold. */
function holdEnds({ lastReadyAt, entry }: RollingOut, seen: Observation): number {
  const held = entry.fields.find(({ field }) => field === "minReadySeconds")?.during;
  const hold = typeof held === "number" ? held * SECOND : minReady(seen.workload);
  return lastReadyAt + hold - HOLD_MARGIN;
}

/** No old pod goes while a gate is closed. If it stays closed, the surge is undone, unless old pods have already gone. */
function holdForGate(state: RollingOut, seen: Observation, gate: Closure): Transition<RollingOut> {
  const hold = timingFields(state.entry);
  const overdue = gate.since + seen.podTimeout;
  const deadline = state.soaked && state.held ? Math.min(overdue, holdEnds(state, seen)) : overdue;
  if (seen.now >= deadline) return canUndo(state, seen) ? undo(state) : giveUpHold(state, seen, gate);
  if (state.held) return { state, waitsFor: gate.cause, wakeAt: deadline };
  return { state: { ...state, held: true }, action: { type: "edit", hold } };
}

function giveUpHold(state: RollingOut, seen: Observation, gate: Closure): Transition<RollingOut> {
  const notes = plus(state.notes, `Its rollout could not be held any longer, although ${gate.cause}.`);
  return releaseNow({ ...state, gaveUpOn: gate.since, notes }, seen);
}

/** Taking the stamp off removes only the new pod, as long as the old ones are all there. */
export function canUndo(state: InFlight, { workload }: Observation): boolean {
  const { method, undo, replicas } = state.entry;
  const old = workload.pods.filter((pod) => isOld(state, pod));
  return method === "surge" && undo !== undefined && old.length >= Math.min(replicas, workload.replicas);
}

function undo(state: RollingOut): Transition<RollingOut> {
  return { state: { ...state, endsAs: PLANNED, passed: NONE }, action: { type: "undo-surge" } };
}

/** Ending the hold lets an old pod go, so it waits while other workloads have overdrawn a shared budget. */
function release(state: RollingOut, seen: Observation): Transition<RollingOut> {
  const isHeld = timingFields(state.entry).length > 0;
  const overdrawn = isHeld && seen.budgets(seen.workload.pods, claimOf(state)).find(({ room }) => room < 0);
  const waiting = overdrawn && waitOut(state, seen, { what: `budget ${overdrawn.key}`, ours: false });
  // Undoing the surge would cost the budget a pod too, so after podTimeout the hold ends all the same.
  return waiting && !waiting.action ? waiting : releaseNow(state, seen);
}

function releaseNow(state: RollingOut, { now }: Observation): Transition<RollingOut> {
  return {
    state: { ...state, held: false, progressAt: now, blockedSince: undefined, changed: changedAt(state, now) },
    action: { type: "edit", ease: timingFields(state.entry) },
  };
}
