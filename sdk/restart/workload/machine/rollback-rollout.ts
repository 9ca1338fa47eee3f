/** The rollouts that a rollback starts, where removing pods will not do. */
import { holdValues } from "../../../fleet/hold.ts";
import { isReady } from "../../../fleet/pod.ts";
import { isKind, type Workload } from "../../../fleet/workload.ts";
import { SECOND } from "../../../model/duration.ts";
import { STAMP_ANNOTATION } from "../../../model/names.ts";
import type { Exemption } from "../../injectors/injector.ts";
import { rollsByItself } from "../../plan/objections.ts";
import type { HeldField } from "../../record.ts";
import { heldFields, pacedBy, recreateFields } from "../fields.ts";
import { claimOf, type RollbackRollout, NONE, type RollingBack } from "./state.ts";
import type { Observation, Transition } from "./transition.ts";

const STATEFUL_SET_MARGIN_SECONDS = 5;

type OptOut = Extract<Exemption, { by: "template" }>;

/** A second stamp. Its value follows from the first, so a run that is killed and resumed makes it only once. */
export function startRollout(
  state: RollingBack,
  seen: Observation,
  purpose: "replace" | "control",
): Transition<never> | undefined {
  const { stamp, undo } = state.entry;
  if (stamp === undefined || overdrawsBudget(state, seen)) return undefined;
  const rollout = {
    purpose,
    patch: { annotations: { [STAMP_ANNOTATION]: `${stamp}-rollback` } },
    undo: purpose === "control" && undo ? undo : { annotations: { [STAMP_ANNOTATION]: stamp } },
  };
  return roll(state, seen, rollout);
}

/** Sets the opt-out on the template, or says why that cannot be done. */
export function startOptOut(state: RollingBack, seen: Observation, optOut: OptOut): Transition<RollingBack> | string {
  const former = optOut.read(seen.workload.template?.metadata);
  const isSet = former === optOut.value;
  const obstacle = isSet ? undefined : optOutObstacle(state, seen);
  if (obstacle !== undefined) return obstacle;
  const overwrites = isSet ? undefined : former;
  const undo = optOut.patch(false, overwrites ?? seen.overwritten);
  const rollout = { purpose: "opt-out" as const, patch: optOut.patch(true), undo };
  if (!isSet) return roll(state, seen, rollout, overwrites);
  return { state: { ...state, step: "replace", rollout } };
}

function roll(state: RollingBack, seen: Observation, rollout: RollbackRollout, overwrites?: string): Transition<never> {
  const { entry } = state;
  const more = holdFor(state, seen).filter(({ field }) => !entry.fields.some((held) => held.field === field));
  // A Recreate gives up every pod at once, which the other workloads of its budget must know.
  const gone = entry.method === "recreate" && { taken: state.old, passed: NONE };
  return {
    state: {
      ...state,
      ...gone,
      entry: { ...entry, fields: [...entry.fields, ...more] },
      step: "replace",
      rollout,
      recovery: undefined,
    },
    action: { type: "roll", metadata: rollout.patch, overwrites },
  };
}

/** A rollback's rollout replaces healthy pods too, so it is held until its first pod has soaked. */
function holdFor({ entry }: RollingBack, { workload, soak, warmUp }: Observation): HeldField[] {
  const { controller } = workload;
  if (!controller) return [];
  if (entry.method === "recreate") return recreateFields(controller);
  const { strategy, minReadySeconds = 0 } = controller.spec;
  const proof = Math.max(soak, warmUp());
  if (strategy?.type === "RollingUpdate") return pacedBy(warmUp(), heldFields(controller, holdValues(workload, proof)));
  // A StatefulSet applies minReadySeconds to its old pods too, so a long hold would stall the rollout's start.
  const hold = Math.ceil(proof / SECOND) + STATEFUL_SET_MARGIN_SECONDS;
  const needsHold = isOrdered(workload) && rollsByItself(workload) && minReadySeconds < hold;
  return needsHold ? pacedBy(warmUp(), heldFields(controller, { minReadySeconds: hold })) : [];
}

function isOrdered(workload: Workload): boolean {
  return isKind(workload, "StatefulSet") && workload.controller?.spec.podManagementPolicy !== "Parallel";
}

/** Whether the pods that the rollout would take at once are more than a budget can spare. */
function overdrawsBudget(state: RollingBack, { workload, budgets }: Observation): boolean {
  if (state.entry.method !== "recreate") return false;
  const ready = workload.pods.filter(isReady).length;
  const withoutIt = { ...claimOf(state), trusts: () => false };
  return ready > 0 && budgets(workload.pods, withoutIt).some(({ room }) => room < 0);
}

/** An opt-out in the template starts the controller's own rollout, which knows nothing of budgets or soaks. */
function optOutObstacle(state: RollingBack, seen: Observation): string | undefined {
  const { workload } = seen;
  if (!workload.controller || workload.operator) return "its template belongs to an operator";
  if (overdrawsBudget(state, seen)) return OVERDRAWS;
  if (!rollsByItself(workload) || state.entry.method !== "evict") return undefined;
  if (!isKind(workload, "Deployment")) return ownRolloutObstacle(state, seen);
  const obstacle = seen.surgeObstacle();
  return obstacle && `the rollout of a changed template could not surge: ${obstacle}`;
}

const OVERDRAWS = "its own rollout could overdraw its budget";

function ownRolloutObstacle(state: RollingBack, seen: Observation): string | undefined {
  const { workload } = seen;
  if (!isOrdered(workload) && !seen.allowsDowntime())
    return "its own rollout cannot be held, and could take every pod down";
  // An ordered StatefulSet rolls one pod at a time. During its turn, budgets already count one of its pods as away.
  const isCounted = isOrdered(workload) && !state.afterTurn;
  const budgets = seen.budgets(workload.pods, { ...claimOf(state), trusts: () => true });
  const mayOverdraw = isOrdered(workload) ? budgets.some(({ spare }) => spare < 0) : budgets.length > 0;
  return !isCounted && mayOverdraw ? OVERDRAWS : undefined;
}
