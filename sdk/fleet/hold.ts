/** A surge keeps its old pod by raising minReadySeconds, so that the new pod does not count until it is released. */
import { SECOND } from "../model/duration.ts";
import type { Controller, FieldSet, IntOrPercent, ManagedFieldsEntry } from "../model/kubernetes.ts";
import { isReconciler } from "../model/reconcilers.ts";
import { rollingLimits, type Workload } from "./workload.ts";

export const TIMING_FIELDS = ["minReadySeconds", "progressDeadlineSeconds"] as const;
export const STRATEGY_FIELDS = [
  "strategy.type",
  "strategy.rollingUpdate.maxSurge",
  "strategy.rollingUpdate.maxUnavailable",
] as const;
/** Paths below a Deployment's `spec`. */
export const HOLD_FIELDS = [...TIMING_FIELDS, ...STRATEGY_FIELDS] as const;

export type HoldField = (typeof HOLD_FIELDS)[number];
export type HoldValues = Partial<Record<HoldField, IntOrPercent>>;

/** Seconds by which a hold outlasts the soak. It must not end before the run ends it, yet must end if the run is killed. */
const LEAST_MARGIN = 120;
const USUAL_MARGIN = 3600;

export function valueAt({ spec }: Controller, field: HoldField): IntOrPercent | undefined {
  if (field === "strategy.type") return spec.strategy?.type;
  if (field === "strategy.rollingUpdate.maxSurge") return spec.strategy?.rollingUpdate?.maxSurge;
  if (field === "strategy.rollingUpdate.maxUnavailable") return spec.strategy?.rollingUpdate?.maxUnavailable;
  return spec[field];
}

export function fieldPath(field: HoldField): string[] {
  return ["spec", ...field.split(".")].map((name) => `f:${name}`);
}

export function ownersOf({ metadata }: Controller, field: HoldField): ManagedFieldsEntry[] {
  const path = fieldPath(field);
  const owns = (entry: ManagedFieldsEntry): boolean =>
    path.reduce<FieldSet | undefined>((set, name) => set?.[name], entry.fieldsV1) !== undefined;
  return metadata.managedFields?.filter(owns) ?? [];
}

/** The strategy that replaces one pod at a time with none missing, where the Deployment's own does not. */
function oneAtATime(workload: Workload): HoldValues {
  const { surge, unavailable } = rollingLimits(workload);
  return {
    ...(surge !== 1 && { "strategy.rollingUpdate.maxSurge": 1 }),
    ...(unavailable !== 0 && { "strategy.rollingUpdate.maxUnavailable": 0 }),
  };
}

/** The fields to change along with the stamp. Each one changed must be handed back, so they are as few as will do. */
export function holdValues(workload: Workload, soak: number): HoldValues {
  const { minReadySeconds = 0, progressDeadlineSeconds = 600 } = workload.controller?.spec ?? {};
  const soakSeconds = Math.ceil(soak / SECOND);
  const strategy = oneAtATime(workload);
  if (minReadySeconds >= soakSeconds + LEAST_MARGIN) return strategy;
  // The API server refuses a minReadySeconds that is not below the deadline.
  const longest = Math.min(progressDeadlineSeconds - 1, soakSeconds + USUAL_MARGIN);
  if (longest >= soakSeconds + LEAST_MARGIN) return { ...strategy, minReadySeconds: longest };
  const hold = soakSeconds + USUAL_MARGIN;
  return { ...strategy, minReadySeconds: hold, progressDeadlineSeconds: hold + progressDeadlineSeconds };
}

/** The field manager that would end the hold by applying its own values, and whether it does so by itself, as Flux does. */
export function holdRival(workload: Workload, soak: number): { manager: string; reconciles: boolean } | undefined {
  const { controller } = workload;
  if (!controller) return undefined;
  const hold = holdValues(workload, soak);
  const ownHoldSuffices = (controller.spec.minReadySeconds ?? 0) * SECOND >= soak + 5 * SECOND;
  // Whoever creates a Deployment by a plain write also owns the default, which it never applies again.
  const isDefault = valueAt(controller, "strategy.rollingUpdate.maxUnavailable") === "25%";
  const meantIt = ({ operation }: ManagedFieldsEntry): boolean => operation === "Apply" || !isDefault;
  const rivals = [
    ...(hold.minReadySeconds === undefined || ownHoldSuffices ? [] : ownersOf(controller, "minReadySeconds")),
    ...("strategy.rollingUpdate.maxUnavailable" in hold
      ? ownersOf(controller, "strategy.rollingUpdate.maxUnavailable").filter(meantIt)
      : []),
  ];
  const rival = rivals.find(({ manager }) => isReconciler(manager)) ?? rivals[0];
  return rival && { manager: rival.manager, reconciles: isReconciler(rival.manager) };
}

/** A reconciler that applies a rolling strategy of its own, and so would end a Recreate that was swapped in. */
export function strategyRival({ controller }: Workload): string | undefined {
  if (!controller) return undefined;
  const meantIt = (field: HoldField): ManagedFieldsEntry[] => {
    const isDefault = ["25%", "RollingUpdate"].includes(String(valueAt(controller, field)));
    return ownersOf(controller, field).filter(({ operation }) => operation === "Apply" || !isDefault);
  };
  return STRATEGY_FIELDS.flatMap(meantIt).find(({ manager }) => isReconciler(manager))?.manager;
}
