/** The one schema of pace. Every kind of change takes its stages, waits and limits from these fields. */
import { z } from "zod";
import { duration, milliseconds } from "./duration.ts";
import { gate } from "./gate.ts";
import { namespaceGlob, namespaceName } from "./selection-schemas.ts";
import { predecessor } from "./wave.ts";
import { window } from "./window.ts";

const LIMIT = 'expected a whole number from 1, or a percentage such as "10%"';
export const limit = z.union([z.int().min(1, LIMIT), z.string().regex(/^(?:100|[1-9]\d?)%$/, LIMIT)], LIMIT);

export const limitFields = {
  workloads: limit.describe("Workloads in flight at once. A percentage gives at least 5."),
  rampTo: z
    .int()
    .min(1)
    .optional()
    .describe("Workloads in flight double, up to this, as earlier ones outlast the bake."),
};

export const stageFields = {
  name: z.string().min(1).max(63).describe("Its name, for through and in reports."),
  namespaces: z.array(namespaceGlob).optional().describe("Picks workloads in these namespaces (globs)."),
  percent: z.number().positive().max(100).optional().describe("Picks this share of what is left, least at risk first."),
  concurrency: z.strictObject(limitFields).partial().optional().describe("In place of the run's."),
  soak: duration.optional().describe("In place of the run's."),
  bake: duration.optional().describe("How long the run watches after this stage, starting nothing."),
};

export const CANARY = { name: "canary", percent: Number.MIN_VALUE };

export const paceFields = {
  stages: z.array(z.strictObject(stageFields)).min(1).optional(),
  through: z.string().min(1).optional().describe("Stop after this stage. Changing it approves a later one."),
  concurrency: z.strictObject({ ...limitFields, workloads: limitFields.workloads.default(5) }).prefault({}),
  soak: duration.default("30s"),
  bake: duration
    .optional()
    .describe("How long the run watches, starting nothing, after the canary and before it ends. Without it, 4 × soak."),
  delay: duration.default("0s").describe("The least time between the starts of two workloads."),
  podTimeout: duration
    .refine((value) => milliseconds(value) > 0, "must be longer than zero")
    .default("10m")
    .describe("The longest wait for one pod's replacement, or for a budget or gate to allow it."),
  maxDuration: duration.optional().describe("Past this, nothing new starts and the run pauses."),
  windows: z.array(window).default([]).describe("Outside all of these, nothing new starts and the run pauses."),
  maxFailures: z.int().min(0).max(250).default(0).describe("Failed workloads tolerated before the run halts."),
  after: z
    .array(predecessor)
    .optional()
    .describe("The wave outputs of other changes. This one starts only when each is complete."),
  gates: z.array(gate).default([]).describe("Checked between steps. One that cannot be read is closed."),
  recordNamespace: namespaceName.default("kube-system").describe("Where the run record is kept."),
};

export const paceSchema = z.object(paceFields);

export type Pace = z.output<typeof paceSchema>;
export type PaceStage = NonNullable<Pace["stages"]>[number];

/** What a stage may pick by. One with none of these takes all that is left. */
interface Picker {
  namespaces?: unknown;
  selector?: unknown;
  percent?: unknown;
}

export function takesTheRest({ namespaces, selector, percent }: Picker): boolean {
  return (namespaces ?? selector ?? percent) === undefined;
}

/** The checks across `stages` and `through`, for `superRefine`. `names` are those of all stages, built-in ones too. */
export function checkStages(
  { stages = [], through }: { stages?: Picker[]; through?: string },
  names: readonly string[],
  context: z.RefinementCtx,
): void {
  const refuse = (path: PropertyKey[], message: string): void => context.addIssue({ code: "custom", path, message });
  if (through !== undefined && !names.includes(through)) refuse(["through"], `expected one of ${names.join(", ")}`);
  stages.forEach((stage, index) => {
    if (names.indexOf(names[index] ?? "") < index)
      refuse(["stages", index, "name"], "an earlier stage has this name; rename one");
    if (takesTheRest(stage) && index < stages.length - 1) {
      refuse(["stages", index], "takes all the rest, so it must come last; or give it namespaces, selector or percent");
    }
  });
}
