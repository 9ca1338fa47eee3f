import { z } from "zod";
import { duration } from "../duration.ts";
import { workloadGlob } from "../selection-schemas.ts";
import { checkStages, restartFields } from "../policy.ts";

const glob = z.string().min(1);

const acceptance = z.strictObject({
  workload: workloadGlob.describe("The workloads (a glob). Alone, it also accepts that they could not be heard."),
  program: glob.optional().describe("Only what this program does (a glob)."),
  resource: glob.optional().describe("Only this file, program or protocol (a glob)."),
});

const stage = z.strictObject({
  name: z.string().min(1).max(63).describe("Its name, in messages."),
  namespaces: restartFields.namespaces.describe("Picks these namespaces (globs)."),
  percent: z.number().positive().max(100).optional().describe("Picks this share of those left, smallest first."),
  bake: duration.optional().describe("In place of the rollout's."),
});

const probe = z.strictObject({
  image: z.string().min(1).optional().describe("An image with bash and sleep; without it, the agent's."),
  imagePullSecrets: z.array(z.string().min(1)).optional().describe("Secrets, in each namespace, to pull it with."),
  timeout: duration.default("2m").describe("The longest that a probe may go unheard."),
});

export const rolloutSettings = z
  .strictObject({
    trial: duration.default("10m").describe('How long what would be blocked is only audited. "0s" skips the trial.'),
    bake: duration.default("2m").describe("How long the workloads are watched after each stage."),
    stages: z.array(stage).min(1).optional().describe("In order. A namespace joins the first that picks it."),
    accept: z
      .array(z.union([workloadGlob, acceptance], "expected a workload, or an object with one"))
      .default([])
      .describe("What may be blocked although the trial saw it."),
    gates: restartFields.gates.describe("Checked before each stage, and while it bakes."),
    probe: probe.prefault({}).describe("The pods by which a trial proves that it hears."),
    recordNamespace: restartFields.recordNamespace,
  })
  .superRefine(({ stages }, context) => checkStages({ stages }, context));

export type Rollout = z.output<typeof rolloutSettings>;
export type RolloutInput = z.input<typeof rolloutSettings>;
export type Acceptance = z.output<typeof acceptance>;
export type RolloutStage = z.output<typeof stage>;
