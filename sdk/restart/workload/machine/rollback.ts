/** Puts a failed workload back as far as that can be done safely. Every step may be repeated after a kill. */
import type { Exemption } from "../../injectors/injector.ts";
import type { Harm } from "../../record.ts";
import { timingFields } from "../fields.ts";
import { finishRollback } from "./aftermath.ts";
import { recover, type RecoveryEnd, type RollingBack } from "./recovery.ts";
import { startOptOut, startRollout } from "./rollback-rollout.ts";
import { canUndo } from "./rollout.ts";
import type { RollbackState, State } from "./state.ts";
import type { Action, Observation, Transition } from "./transition.ts";

type Step = (state: RollingBack, seen: Observation, harm: Harm) => Transition;

const STEPS: Record<RollbackState["step"], Step> = {
  evidence: (state, _, harm) => ({ state, action: { type: "gather-evidence", harm } }),
  "undo-surge": undoSurge,
  "await-undo": (state, seen) => untilRecovered(state, seen, (each) => goTo(each, seen, { step: "exempt" })),
  exempt,
  replace: (state, seen) => untilRecovered(state, seen, (each, end) => afterReplacing(each, seen, end)),
  "take-back": takeBack,
  settle,
  restore: finishRollback,
};

export function nextRollback(state: State, seen: Observation): Transition {
  const { rollback, entry } = state;
  if (!rollback || !entry.harm) throw new Error("A rollback needs a harm.");
  const transition = STEPS[rollback.step]({ ...state, rollback }, seen, entry.harm);
  return { ...transition, waitsFor: `the rollback of ${state.workload.key}` };
}

function changed(state: RollingBack, change: Partial<RollbackState>): RollingBack {
  return { ...state, rollback: { ...state.rollback, recovery: undefined, ...change } };
}

/** Goes on with another step: after `action`, or else at once. */
function goTo(state: RollingBack, seen: Observation, change: Partial<RollbackState>, action?: Action): Transition {
  return action ? { state: changed(state, change), action } : nextRollback(changed(state, change), seen);
}

function untilRecovered(
  state: RollingBack,
  seen: Observation,
  then: (state: RollingBack, end: RecoveryEnd) => Transition,
): Transition {
  const { end, ...transition } = recover(state, seen);
  return end ? then(transition.state as RollingBack, end) : transition;
}

function exemptionFor({ policy, injector }: Observation, harm: Harm): Exemption | undefined {
  return policy.rollback && harm.blamed ? injector.exemption : undefined;
}

/** Takes the stamp off while the old pods are all still there, which removes only the new one. */
function undoSurge(state: RollingBack, seen: Observation, harm: Harm): Transition {
  if (harm.reason === "template-changed") return goTo(state, seen, { step: "restore" });
  // Even with rollback off, a pod that shows Ready now and then must not be left to displace the old one.
  const couldTakeOver = ["crashed", "lost-readiness", "pods-removed"].includes(harm.reason);
  const undone = canUndo(state, seen) && (seen.policy.rollback || couldTakeOver);
  const step = stepAfterUndo(seen, harm, undone);
  return goTo(state, seen, { step, undone }, undone ? { type: "undo-surge" } : undefined);
}

function stepAfterUndo(seen: Observation, harm: Harm, undone: boolean): RollbackState["step"] {
  const exemption = exemptionFor(seen, harm);
  if (!exemption) return "settle";
  const template = seen.workload.template?.metadata;
  const startsRollout = exemption.by === "template" ? exemption.read(template) !== exemption.value : needsControl(harm);
  // A rollout of the rollback's own must not meet the one that is being undone.
  return undone && startsRollout ? "await-undo" : "exempt";
}

/** A pod that was never Ready beside the old one may only have been waiting for what that one holds. */
function needsControl({ reason, lasted }: Harm): boolean {
  return !lasted && (reason === "not-ready" || reason === "crashed");
}

/** Turns injection off for the workload, or every later pod of it would be harmed again. */
function exempt(state: RollingBack, seen: Observation, harm: Harm): Transition {
  const exemption = exemptionFor(seen, harm);
  const { result, undone } = state.rollback;
  if (!exemption) return goTo(state, seen, { step: "settle" });
  if (exemption.by === "template") {
    const started = startOptOut(changed(state, { result: "exempt" }), seen, exemption);
    if (typeof started === "string") return goTo(state, seen, { step: "settle", result: "refused", obstacle: started });
    return started.action ? started : nextRollback(started.state, seen);
  }
  if (result !== "exempt") return goTo(state, seen, { result: "exempt" }, { type: "exempt", exempt: true });
  const control = undone && needsControl(harm) ? startRollout(state, seen, "control") : undefined;
  return control ?? goTo(state, seen, { step: "replace" });
}

export function afterNotExempted(state: State, obstacle: string): State {
  const { rollback } = state;
  if (!rollback) return state;
  // A second stamp that is refused leaves the exemption as it is.
  const isExempt = rollback.rollout !== undefined && rollback.rollout.purpose !== "opt-out";
  const result = isExempt ? "exempt" : "refused";
  return { ...state, rollback: { ...rollback, step: "settle", result, obstacle, rollout: undefined } };
}

export function afterEvidence(state: State, text: string): State {
  const { rollback, entry } = state;
  if (!rollback || !entry.harm) return state;
  const harm = { ...entry.harm, detail: `${entry.harm.detail} ${text}`.trim(), hasEvidence: true };
  return { ...state, entry: { ...entry, harm }, rollback: { ...rollback, step: "undo-surge" } };
}

function afterReplacing(state: RollingBack, seen: Observation, end: RecoveryEnd): Transition {
  const { rollout } = state.rollback;
  const change = { whole: end === "whole", result: end === "relapsed" ? "blameless" : "exempt" } as const;
  if (!rollout || !isTakenBack(state, rollout, end)) return goTo(state, seen, { ...change, step: "take-back" });
  const action = { type: "edit", release: timingFields(state.entry), metadata: rollout.undo } as const;
  return goTo(state, seen, { ...change, step: "take-back" }, action);
}

/** Taking a Recreate back would only stop its pods once more. */
function isTakenBack({ entry }: State, rollout: NonNullable<RollbackState["rollout"]>, end: RecoveryEnd): boolean {
  if (rollout.purpose === "opt-out") return end === "relapsed";
  return rollout.purpose === "control" || (entry.method === "surge" && !rollout.released);
}

/** Lifts an exemption that did not help. */
function takeBack(state: RollingBack, seen: Observation): Transition {
  const { result, rollout, undone } = state.rollback;
  const lifts = result === "blameless" && seen.injector.exemption?.by === "webhook";
  const isUndoing = undone && rollout !== undefined && (rollout.purpose === "control" || result === "blameless");
  return goTo(
    state,
    seen,
    { step: isUndoing ? "settle" : "restore" },
    lifts ? { type: "exempt", exempt: false } : undefined,
  );
}

/** Waits for what the controller does by itself: an undoing, or a rollout whose pods merely lack the injection. */
function settle(state: RollingBack, seen: Observation, harm: Harm): Transition {
  const lacksInjection = ["not-injected", "lost-container", "lost-profile"].includes(harm.reason);
  const restore = (each: RollingBack): Transition => goTo(each, seen, { step: "restore" });
  const settles = state.rollback.undone || (lacksInjection && state.entry.stamp !== undefined);
  return settles ? untilRecovered(state, seen, restore) : restore(state);
}
