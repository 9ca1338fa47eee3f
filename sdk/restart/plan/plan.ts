import { allWorkloads, type Workload } from "../../fleet/workload.ts";
import { quotedArgument } from "../../model/argument-names.ts";
import type { Timeline, WorkloadReport } from "../../model/report.ts";
import { assess, isInScope, type Assessment } from "./assess.ts";
import type { Situation } from "./candidate.ts";
import { schedule } from "./schedule.ts";
import { arrange, type PlannedStage, type PlannedWorkload } from "./stages.ts";
import { unmatchedNames } from "./unmatched.ts";

export interface Plan {
  stages: PlannedStage[];
  /** Every workload in scope, by key: the planned ones in the order of the run, then the others by name. */
  workloads: Map<string, WorkloadReport>;
  /** The workloads that already have what the policy asks for. */
  current: Workload[];
  timeline: Timeline;
  /** How long the run is likely to take, bakes included. */
  estimatedSeconds: number;
  /** Warnings about names in the policy that match nothing. */
  warnings: string[];
}

const unpicked = (): Assessment => ({
  outcome: "skipped",
  reason: "no-stage",
  detail: `No stage picks it; end ${quotedArgument("stages")} with one that has only a name, which takes the rest.`,
});

export function makePlan(situation: Situation): Plan {
  const steps: PlannedWorkload[] = [];
  const others: [Workload, Assessment][] = [];
  const all = allWorkloads(situation.fleet);
  for (const workload of all) {
    if (!isInScope(situation, workload)) continue;
    const assessment = assess(situation, workload);
    if (assessment.outcome === "planned") steps.push({ ...assessment, workload });
    else others.push([workload, assessment]);
  }
  const arranged = arrange(situation, steps);
  for (const { workload } of arranged.unpicked) others.push([workload, unpicked()]);
  const { stages, timeline, seconds } = schedule(situation, arranged.stages);

  const workloads = new Map<string, WorkloadReport>();
  for (const { name, steps } of stages) {
    for (const step of steps) workloads.set(step.workload.key, describe(step.workload, step, name));
  }
  others.sort(([a], [b]) => (a.key < b.key ? -1 : 1));
  // A custom resource can share its kind and name with a built-in workload, whose restart must still be listed.
  for (const [workload, assessment] of others) {
    if (!workloads.has(workload.key)) workloads.set(workload.key, describe(workload, assessment));
  }
  const current = others.filter(([, { outcome }]) => outcome === "current").map(([workload]) => workload);
  return { stages, workloads, current, timeline, estimatedSeconds: seconds, warnings: unmatchedNames(situation, all) };
}

export function describe({ namespace, kind, name }: Workload, assessment: Assessment, stage?: string): WorkloadReport {
  if (assessment.outcome !== "planned") {
    const rolledBack = assessment.outcome === "skipped" && assessment.reason === "rolled-back";
    return { namespace, kind, name, ...assessment, ...(rolledBack && { rolledBack }) };
  }
  const { outcome, method, stale, notes } = assessment;
  return { namespace, kind, name, outcome, stage, method, pods: stale.length, ...(notes.length > 0 && { notes }) };
}

export function stepsOf({ stages }: Plan): PlannedWorkload[] {
  return stages.flatMap(({ steps }) => steps);
}
