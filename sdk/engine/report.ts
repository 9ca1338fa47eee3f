import { parseWorkloadKey } from "../model/glob.ts";
import type { Policy } from "../model/policy.ts";
import { countOutcomes, type Report, type Timeline, type WorkloadReport } from "../model/report.ts";
import { stageNames } from "../restart/plan/stages.ts";
import type { Ending, RunRecord } from "./record/record.ts";

export function durationOf({ spans }: Timeline): number {
  return Math.ceil(spans.reduce((end, { to }) => Math.max(end, to), 0));
}

/** `workloads` is by key. A recorded failure outranks whatever the workload looks like by now. */
export function buildReport(
  head: Omit<Report, "counts" | "workloads" | "stages">,
  policy: Policy,
  workloads: ReadonlyMap<string, WorkloadReport>,
  failed: RunRecord["failed"],
): Report {
  const all = new Map(workloads);
  for (const [key, failure] of Object.entries(failed)) {
    all.set(key, { ...parseWorkloadKey(key), outcome: "failed", ...failure });
  }
  const list = [...all.values()];
  const given = Object.entries({ ...head, notes: head.notes?.length ? head.notes : undefined });
  return {
    ...(Object.fromEntries(given.filter(([, value]) => value !== undefined)) as typeof head),
    counts: countOutcomes(list),
    stages: [...stageNames(policy)],
    workloads: list,
  };
}

/** How each task of a run of tasks last ended, by key. "restarted" stands for applied. */
export function endedTasks(endings: readonly Ending[]): Map<string, WorkloadReport> {
  return new Map(
    endings.map(({ workload: key, outcome, stage, reason, detail }) => [
      key,
      { ...parseWorkloadKey(key), outcome, stage, ...(reason !== undefined && { reason, detail }) },
    ]),
  );
}
