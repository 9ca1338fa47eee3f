import type * as engine from "../../engine/live/ramp.ts";
import { resolveLimit, soakOf } from "../../engine/pace.ts";
import { takenBy } from "../../engine/record/transitions.ts";
import { splitIntoStages } from "../../engine/split.ts";
import { isKind, isStateful, specOf, type Workload } from "../../fleet/workload.ts";
import { matchesGlob } from "../../model/glob.ts";
import { CANARY } from "../../model/pace.ts";
import { DEFAULT_STAGES, type Policy, type Stage } from "../../model/policy.ts";
import { hasLabels, type Planned } from "./assess.ts";
import type { Situation } from "./candidate.ts";
import { storageLost } from "./data.ts";

export interface PlannedWorkload extends Planned {
  workload: Workload;
}

export interface Limits extends engine.Limits {
  pods: number;
  podsPerNode: number;
}

export interface PlannedStage {
  name: string;
  soak: number;
  limits: Limits;
  /** In the order in which they should start. */
  steps: PlannedWorkload[];
}

/** Those of a plan's stages that `through` lets a run enter. */
export function approvedStages({ through }: Policy, stages: PlannedStage[]): PlannedStage[] {
  return stages.slice(0, stages.findIndex(({ name }) => name === through) + 1 || undefined);
}

/** Lower is safer: a failed surge costs nothing, a failed eviction one pod of several, and downtime everything. */
function risk({ workload, method, hasWarning, alone }: PlannedWorkload): number {
  const { replicas, operator } = workload;
  const exposure = method === "surge" ? 0 : method === "recreate" || replicas < 2 ? 2 : 1 / replicas;
  const weight = isKind(workload, "DaemonSet") ? 8 : isStateful(workload) || operator ? 4 : 0;
  // A canary must cost little, and show what injection does and nothing else.
  const unfit = alone || hasWarning ? 16 : 0;
  // Among equals the smallest goes first, since the canary holds up everything else.
  return unfit + weight + Math.ceil(exposure) + Math.min(replicas, 999) / 1000;
}

/** Takes the step with least at risk, if there is one, out of these stages. */
export function takeSafest(stages: PlannedStage[]): PlannedWorkload[] {
  const { steps = [] } = stages.find((stage) => stage.steps.length > 0) ?? {};
  const risks = steps.map(risk);
  return steps.splice(risks.indexOf(risks.reduce((least, each) => Math.min(least, each), Infinity)), 1);
}

function picks(policy: Policy, stage: Stage, { workload }: PlannedWorkload): boolean {
  if (policy.stages) {
    const inNamespace = stage.namespaces?.some((glob) => matchesGlob(glob, workload.namespace)) ?? true;
    return inNamespace && hasLabels(workload, stage.selector);
  }
  const { data, unknown } = storageLost(specOf(workload));
  const hasData = isStateful(workload) || data.length + unknown.length > 0;
  const usual = isKind(workload, "DaemonSet") ? "daemons" : hasData ? "stateful" : "stateless";
  return stage.name === "canary" || stage.name === usual;
}

/** Puts each step in the first stage that picks it. */
export function arrange(
  situation: Situation,
  steps: PlannedWorkload[],
): { stages: PlannedStage[]; unpicked: readonly PlannedWorkload[] } {
  const { policy } = situation;
  const definitions: Stage[] =
    policy.stages ?? DEFAULT_STAGES.map((name) => (name === CANARY.name ? CANARY : { name }));
  const totals = { workloads: steps.length, pods: steps.reduce((sum, step) => sum + step.stale.length, 0) };
  const safestFirst = steps
    .map((step) => ({ step, risk: risk(step) }))
    .sort((a, b) => a.risk - b.risk || (a.step.workload.key < b.step.workload.key ? -1 : 1))
    .map(({ step }) => step);

  const { stages, unpicked } = splitIntoStages(
    safestFirst,
    definitions,
    (stage, step) => picks(policy, stage, step),
    (name) => takenBy(situation, name),
  );
  const planned = stages.map(([stage, picked]) => {
    const { name } = stage;
    return { name, soak: soakOf(policy, name), limits: limitsOf(situation, stage, totals), steps: picked };
  });
  return { stages: planned, unpicked };
}

function limitsOf({ fleet, policy }: Situation, stage: Stage, totals: { workloads: number; pods: number }): Limits {
  const {
    workloads,
    pods,
    podsPerNode = Infinity,
    rampTo,
  } = { ...policy.concurrency, ...withoutGaps(stage.concurrency) };
  return {
    workloads: resolveLimit(workloads, totals.workloads),
    pods: resolveLimit(pods, totals.pods),
    podsPerNode: resolveLimit(podsPerNode, totals.pods / Math.max(1, [...fleet.all("Node")].length)),
    rampTo,
  };
}

function withoutGaps<T extends object>(object: T | undefined): Partial<T> {
  return Object.fromEntries(Object.entries(object ?? {}).filter(([, value]) => value !== undefined)) as Partial<T>;
}
