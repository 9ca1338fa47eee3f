/** The pace of an upgrade of the agents, and how one release of them is told from another. */
import { z } from "zod";
import { digest } from "./digest.ts";
import type { Labels } from "./kubernetes.ts";
import { CANARY, checkStages, paceFields, stageFields } from "./pace.ts";

/** On the agents' pod template, and so on each pod. An agent that lacks its pool's value is old. */
export const RELEASE_ANNOTATION = "pulumi-kubearmor/release";

interface Annotated {
  metadata?: { annotations?: Labels };
}

/** Of a pod or a template. Those of release 0.2.0 have none. */
export const releaseOf = (object: Annotated | undefined): string | undefined =>
  object?.metadata?.annotations?.[RELEASE_ANNOTATION];

/** The template with a digest of itself. */
export function withRelease<Template extends { metadata?: object }>(template: Template): Template {
  const { metadata } = template as Annotated;
  const annotations = { ...metadata?.annotations, [RELEASE_ANNOTATION]: digest(template).slice(0, 16) };
  return { ...template, metadata: { ...metadata, annotations } };
}

const stage = z.strictObject({
  name: stageFields.name,
  nodeSelector: z.record(z.string(), z.string()).optional().describe("Picks the nodes with these labels."),
  percent: stageFields.percent.describe("Picks this share of what is left of each pool, emptiest nodes first."),
  soak: stageFields.soak.describe("In place of the upgrade's."),
  bake: stageFields.bake.describe("How long the upgrade watches after this stage, starting nothing."),
});

export type UpgradeStage = z.output<typeof stage>;

const DEFAULT_STAGES: UpgradeStage[] = [{ name: "early", percent: 1 }];

const takesAll = ({ nodeSelector, percent }: UpgradeStage): boolean => (nodeSelector ?? percent) === undefined;

/** The stages that follow the canaries. What none picks comes last. A first one named "canary" adds to the canaries. */
export function laterStages(stages = DEFAULT_STAGES): UpgradeStage[] {
  if (stages.some(takesAll)) return stages;
  return [...stages, { name: stages.some(({ name }) => name === "rest") ? "the rest" : "rest" }];
}

export const agentRollout = z
  .strictObject({
    soak: paceFields.soak.describe("How long a new agent must stay up before the next node takes its turn."),
    bake: paceFields.bake.describe(
      "How much longer each canary, and the last stage, is watched while nothing starts. Without it, 4 × soak.",
    ),
    stages: z
      .array(stage)
      .min(1)
      .optional()
      .describe("What follows the canaries, in order. Without it, early (1% of each pool) and rest."),
    gates: paceFields.gates,
    through: paceFields.through,
    windows: paceFields.windows,
    maxDuration: paceFields.maxDuration,
    after: paceFields.after,
    podTimeout: paceFields.podTimeout.describe("The longest wait for an application's pod to be Ready, or for a gate."),
    recordNamespace: paceFields.recordNamespace,
  })
  .superRefine(({ stages, through }, context) => {
    const names = laterStages(stages).map(({ name }) => name);
    const pickers = stages?.map(({ nodeSelector, percent }) => ({ selector: nodeSelector, percent }));
    checkStages({ stages: pickers }, names, context);
    checkStages({ through }, [...new Set([CANARY.name, ...names])], context);
    const index = names.indexOf(CANARY.name);
    if (index > 0) {
      const message = "the canaries come first; move this stage to the front, or rename it";
      context.addIssue({ code: "custom", path: ["stages", index, "name"], message });
    }
  });

export type AgentRollout = z.output<typeof agentRollout>;
export type AgentRolloutInput = z.input<typeof agentRollout>;
