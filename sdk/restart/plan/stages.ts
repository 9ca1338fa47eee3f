import { milliseconds } from "../../model/duration.ts";
import { matchesGlob } from "../../model/glob.ts";
import type { IntOrPercent } from "../../model/kubernetes.ts";
import { DEFAULT_STAGES, type Policy, type Stage } from "../../model/policy.ts";
import { isWarning } from "../../model/report.ts";
import { hasLabels, type Planned } from "./assess.ts";
import type { Situation } from "./candidate.ts";
import { storageLost } from "./data.ts";
import { isKind, isStateful, resolveCount, specOf, type Workload } from "../../fleet/workload.ts";

export interface Step extends Planned {
  workload: Workload;
}

export interface Limits {
  workloads: number;
  pods: number;
  podsPerNode: number;
  /** What `workloads` may double up to. */
  rampTo?: number;
}

export interface PlannedStage {
  name: string;
  soak: number;
  limits: Limits;
  /** In the order in which they should start. */
  steps: Step[];
}

const LEAST_FROM_A_PERCENTAGE = 5;

export function stageNames(policy: Policy): readonly string[] {
  return policy.stages?.map(({ name }) => name) ?? DEFAULT_STAGES;
}

/** Those of a plan's stages that `through` lets a run enter. */
export function approvedStages({ through }: Policy, stages: PlannedStage[]): PlannedStage[] {
  return stages.slice(0, stages.findIndex(({ name }) => name === through) + 1 || undefined);
}

/** How many workloads the stage has taken in earlier parts of the run. It may be named like a member of Object. */
export function takenBy({ takenByStage = {} }: Pick<Situation, "takenByStage">, name: string): number {
  return Object.hasOwn(takenByStage, name) ? (takenByStage[name] ?? 0) : 0;
}

/** Lower is safer: a failed surge costs nothing, a failed eviction one pod of several, and downtime everything. */
function risk({ workload, method, notes, alone }: Step): number {
  const { replicas, operator } = workload;
  const exposure = method === "surge" ? 0 : method === "recreate" || replicas < 2 ? 2 : 1 / replicas;
  const weight = isKind(workload, "DaemonSet") ? 8 : isStateful(workload) || operator ? 4 : 0;
  // A canary must cost little, and show what injection does and nothing else.
  const unfit = alone || notes.some(isWarning) ? 16 : 0;
  // Among equals the smallest goes first, since the canary holds up everything else.
  return unfit + weight + Math.ceil(exposure) + Math.min(replicas, 999) / 1000;
}

/** Takes the step with least at risk, if there is one, out of these stages. */
export function takeSafest(stages: PlannedStage[]): Step[] {
  const { steps = [] } = stages.find((stage) => stage.steps.length > 0) ?? {};
  const risks = steps.map(risk);
  return steps.splice(risks.indexOf(risks.reduce((least, each) => Math.min(least, each), Infinity)), 1);
}

function picks(policy: Policy, stage: Stage, { workload }: Step): boolean {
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
export function arrange(situation: Situation, steps: Step[]): { stages: PlannedStage[]; unpicked: Step[] } {
  const { policy } = situation;
  const taken = (name: string): number => takenBy(situation, name);
  const definitions: Stage[] = policy.stages ?? DEFAULT_STAGES.map((name) => ({ name }));
  const totals = { workloads: steps.length, pods: steps.reduce((sum, step) => sum + step.stale.length, 0) };
  let rest = steps
    .map((step) => ({ step, risk: risk(step) }))
    .sort((a, b) => a.risk - b.risk || (a.step.workload.key < b.step.workload.key ? -1 : 1))
    .map(({ step }) => step);

  const stages = definitions.map((stage, index) => {
    const matching = rest.filter((step) => picks(policy, stage, step));
    // A share is of the fleet as the run first found it, or each resumed run would take a share more.
    const found = definitions.slice(index).reduce((sum, { name }) => sum + taken(name), matching.length);
    const share = stage.percent === undefined ? Infinity : Math.ceil((found * stage.percent) / 100);
    const room = (!policy.stages && stage.name === "canary" ? 1 : share) - taken(stage.name);
    const picked = new Set(matching.slice(0, Math.max(0, room)));
    rest = rest.filter((step) => !picked.has(step));
    const limits = limitsOf(situation, stage, totals);
    return { name: stage.name, soak: milliseconds(stage.soak ?? policy.soak), limits, steps: [...picked] };
  });
  return { stages, unpicked: rest };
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

function resolveLimit(limit: IntOrPercent, total: number): number {
  return typeof limit === "number" ? limit : Math.max(LEAST_FROM_A_PERCENTAGE, resolveCount(limit, total, Math.floor));
}
