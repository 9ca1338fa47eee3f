/** Puts a failed workload back as far as that can be done safely. Every step may be repeated after a kill. */
import type { Exemption } from "../../injectors/injector.ts";
import { timingFields } from "../fields.ts";
import { finishRollback, mayHaveWaitedForOldPod } from "./aftermath.ts";
import { recover, type RecoveryEnd } from "./recovery.ts";
import { startOptOut, startRollout } from "./rollback-rollout.ts";
import { canUndo } from "./rollout.ts";
import type { RollbackRollout, RollingBack } from "./state.ts";
import type { Action, AnswerOf, Observation, Transition } from "./transition.ts";

const STEPS: Record<RollingBack["step"], (state: RollingBack, seen: Observation) => Transition> = {
  evidence: (state) => ({ state, action: { type: "gather-evidence", harm: state.entry.harm } }),
  "undo-surge": undoSurge,
  "await-undo": (state, seen) => recoverThen(state, seen, "exempt"),
  exempt,
  replace,
  "take-back": takeBack,
  settle,
  restore: finishRollback,
};

export function nextRollback(state: RollingBack, seen: Observation): Transition {
  return { ...STEPS[state.step](state, seen), waitsFor: `the rollback of ${state.workload.key}` };
}

/** Goes on with another step: after `action`, or else at once. */
function goTo(before: RollingBack, seen: Observation, change: Partial<RollingBack>, action?: Action): Transition {
  const state = { ...before, recovery: undefined, ...change };
  return action ? { state, action } : nextRollback(state, seen);
}

function recoverThen(state: RollingBack, seen: Observation, step: RollingBack["step"]): Transition {
  const progress = recover(state, seen);
  return "end" in progress ? goTo(progress.state, seen, { step }) : progress;
}

function exemptionFor({ entry }: RollingBack, { policy, injector }: Observation): Exemption | undefined {
  return policy.rollback && entry.harm.blamed ? injector.exemption : undefined;
}

/** Takes the stamp off while the old pods are all still there, which removes only the new one. */
function undoSurge(state: RollingBack, seen: Observation): Transition {
  const { reason } = state.entry.harm;
  if (reason === "template-changed") return goTo(state, seen, { step: "restore" });
  // Even with rollback off, a pod that shows Ready now and then must not be left to displace the old one.
  const couldTakeOver = ["crashed", "lost-readiness", "pods-removed", "dependent-failed"].includes(reason);
  const undone = canUndo(state, seen) && (seen.policy.rollback || couldTakeOver);
  const step = stepAfterUndo(state, seen, undone);
  return goTo(state, seen, { step, undone }, undone ? { type: "undo-surge" } : undefined);
}

function stepAfterUndo(state: RollingBack, seen: Observation, undone: boolean): RollingBack["step"] {
  const exemption = exemptionFor(state, seen);
  if (!exemption) return "settle";
  const template = seen.workload.template?.metadata;
  const startsRollout =
    exemption.by === "template" ? exemption.read(template) !== exemption.value : mayHaveWaitedForOldPod(state);
  // The rollback starts a rollout of its own only after the undone surge has settled.
  return undone && startsRollout ? "await-undo" : "exempt";
}

/** Turns injection off for the workload, or every later pod of it would be harmed again. */
function exempt(state: RollingBack, seen: Observation): Transition {
  const exemption = exemptionFor(state, seen);
  const { result, undone } = state;
  if (!exemption) return goTo(state, seen, { step: "settle" });
  if (exemption.by === "template") {
    const started = startOptOut({ ...state, recovery: undefined, result: "exempt" }, seen, exemption);
    if (typeof started === "string") return goTo(state, seen, { step: "settle", result: "refused", obstacle: started });
    return started.action ? started : nextRollback(started.state, seen);
  }
  if (result !== "exempt") return goTo(state, seen, { result: "exempt" }, { type: "exempt", exempt: true });
  const control = undone && mayHaveWaitedForOldPod(state) ? startRollout(state, seen, "control") : undefined;
  return control ?? goTo(state, seen, { step: "replace" });
}

export function afterNotExempted(state: RollingBack, { obstacle }: AnswerOf<"not-exempted">): RollingBack {
  // A second stamp comes after the exemption, which stands even if that stamp is refused.
  const isExempt = state.rollout !== undefined && state.rollout.purpose !== "opt-out";
  return { ...state, step: "settle", result: isExempt ? "exempt" : "refused", obstacle, rollout: undefined };
}

export function afterEvidence(state: RollingBack, { text }: AnswerOf<"evidence">): RollingBack {
  const { entry } = state;
  const harm = { ...entry.harm, detail: `${entry.harm.detail} ${text}`.trim(), hasEvidence: true };
  return { ...state, entry: { ...entry, harm }, step: "undo-surge" };
}

function replace(before: RollingBack, seen: Observation): Transition {
  const progress = recover(before, seen);
  if (!("end" in progress)) return progress;
  const { state, end } = progress;
  const { rollout } = state;
  const change = { whole: end === "whole", result: end === "relapsed" ? "blameless" : "exempt" } as const;
  if (!rollout || !isTakenBack(state, rollout, end)) return goTo(state, seen, { ...change, step: "take-back" });
  const action = { type: "edit", release: timingFields(state.entry), metadata: rollout.undo } as const;
  return goTo(state, seen, { ...change, step: "take-back" }, action);
}

/** Whether the rollback's own rollout is undone. Undoing a second stamp of a Recreate would only stop its pods again. */
function isTakenBack({ entry }: RollingBack, rollout: RollbackRollout, end: RecoveryEnd): boolean {
  if (rollout.purpose === "opt-out") return end === "relapsed";
  return rollout.purpose === "control" || (entry.method === "surge" && !rollout.released);
}

/** Lifts an exemption that did not help. */
function takeBack(state: RollingBack, seen: Observation): Transition {
  const { result, rollout, undone } = state;
  const lifts = result === "blameless" && seen.injector.exemption?.by === "webhook";
  const isUndoing = undone && rollout !== undefined && (rollout.purpose === "control" || result === "blameless");
  const step = isUndoing ? "settle" : "restore";
  return goTo(state, seen, { step }, lifts ? { type: "exempt", exempt: false } : undefined);
}

/** Waits for what the controller does by itself: an undoing, or a rollout whose pods merely lack the injection. */
function settle(state: RollingBack, seen: Observation): Transition {
  const lacksInjection = ["not-injected", "lost-container", "lost-profile"].includes(state.entry.harm.reason);
  const settles = state.undone || (lacksInjection && state.entry.stamp !== undefined);
  return settles ? recoverThen(state, seen, "restore") : goTo(state, seen, { step: "restore" });
}
