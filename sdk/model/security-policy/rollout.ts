import { z } from "zod";
import { duration } from "../duration.ts";
import { CANARY, checkStages, paceFields, stageFields } from "../pace.ts";
import { restartFields } from "../policy.ts";
import { workloadGlob } from "../selection-schemas.ts";

const glob = z.string().min(1);

const acceptance = z.strictObject({
  workload: workloadGlob.describe("The workloads (a glob). Alone, it also accepts that they could not be heard."),
  program: glob.optional().describe("Only what this program does (a glob)."),
  resource: glob.optional().describe("Only this file, program or protocol (a glob)."),
});

const stage = z.strictObject({
  name: stageFields.name,
  namespaces: stageFields.namespaces.describe("Picks these namespaces (globs)."),
  percent: stageFields.percent.describe("Picks this share of those left, smallest first."),
  bake: stageFields.bake.describe("In place of the rollout's."),
});

const probe = z.strictObject({
  image: z.string().min(1).optional().describe("An image with bash and sleep; without it, the agent's."),
  imagePullSecrets: z.array(z.string().min(1)).optional().describe("Secrets, in each namespace, to pull it with."),
  timeout: duration.default("2m").describe("The longest that a probe may go unheard, or a stage lack its evidence."),
});

const TRIAL = "trial";
const { statefulSets, daemonSets, allowDowntime, allowDataLoss, stopFirst, allowOperatorOwned } = restartFields;

const listConsents = z.strictObject({
  allowTags: z.array(workloadGlob).default([]).describe("Workloads (globs) whose images need no digest."),
  allowUnexercised: z
    .array(workloadGlob)
    .default([])
    .describe("Workloads (globs) that need not have been heard to start on both an empty and a full volume."),
  ...{ statefulSets, daemonSets, allowDowntime, allowDataLoss, stopFirst, allowOperatorOwned },
});

const DEFAULT_STAGES: RolloutStage[] = [CANARY, { name: "half", percent: 50 }];

/** What no stage picks comes last. */
export function allStages(stages = DEFAULT_STAGES): RolloutStage[] {
  return [...stages, { name: stages.some(({ name }) => name === "rest") ? "the rest" : "rest" }];
}

/** `through` may name the trial. It then comes first, as a stage that picks nothing. */
export function stagesOf({ stages, through }: { stages?: RolloutStage[]; through?: string }): RolloutStage[] {
  const all = allStages(stages);
  return through === TRIAL && !all.some(({ name }) => name === TRIAL) ? [{ name: TRIAL }, ...all] : all;
}

export const rolloutSettings = z
  .strictObject({
    trial: duration.default("10m").describe('How long what would be blocked is only audited. "0s" skips the trial.'),
    bake: duration.default("2m").describe("How long the workloads are watched after each stage."),
    stages: z.array(stage).min(1).optional().describe("In order. A namespace joins the first that picks it."),
    accept: z
      .array(z.union([workloadGlob, acceptance], "expected a workload, or an object with one"))
      .default([])
      .describe("What may be blocked although the trial or a stage saw it."),
    gates: paceFields.gates.describe("Checked before each stage, and while it bakes."),
    probe: probe.prefault({}).describe("The pods by which a trial proves that it hears."),
    lists: listConsents
      .prefault({})
      .describe("For learnt lists in a PolicySet: consents, also to their dry runs' restarts."),
    through: paceFields.through.describe('Stop after this stage, or after the "trial". Changing it approves more.'),
    podTimeout: paceFields.podTimeout.describe("The longest wait for a pod to be Ready or replaced, or for a gate."),
    maxDuration: paceFields.maxDuration,
    windows: paceFields.windows,
    after: paceFields.after,
    recordNamespace: paceFields.recordNamespace,
  })
  .superRefine((settings, context) =>
    checkStages(
      settings,
      [...allStages(settings.stages), { name: TRIAL }].map(({ name }) => name),
      context,
    ),
  );

/** A component's `rollout`. Its defaults are applied by the run, so that a release which changes one changes no resource. */
export const rolloutArgument = z
  .union([z.literal(false), rolloutSettings], 'expected false, or an object such as { trial: "30m" }')
  .optional()
  .describe("How what would newly block is tried and staged. false applies it at once. It must not be an Output.");

export type Rollout = z.output<typeof rolloutSettings>;
export type RolloutInput = z.input<typeof rolloutSettings>;
export type ListConsents = z.output<typeof listConsents>;
export type Acceptance = z.output<typeof acceptance>;
export type RolloutStage = z.output<typeof stage>;
