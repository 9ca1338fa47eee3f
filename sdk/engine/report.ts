import { parseWorkloadKey } from "../model/glob.ts";
import { countOutcomes, type Report, type Timeline, type WorkloadReport } from "../model/report.ts";
import type { Ending, RunRecord } from "./record/record.ts";

export function durationOf({ spans }: Timeline): number {
  return Math.ceil(spans.reduce((end, { to }) => Math.max(end, to), 0));
}

/** `workloads` is by key. A recorded failure outranks whatever the workload looks like by now. */
export function buildReport(
  head: Omit<Report, "counts" | "workloads" | "stages">,
  stages: readonly string[],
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
    stages: [...stages],
    workloads: list,
  };
}

/** How each step last ended, by key. */
export function endedSteps(endings: readonly Ending[]): Map<string, WorkloadReport> {
  return new Map(
    endings.map(({ workload: key, outcome, stage, reason, detail }) => [
      key,
      {
        ...parseWorkloadKey(key),
        outcome,
        stage,
        ...(outcome === "planned" && { phase: "begun" }),
        ...(reason !== undefined && { reason, detail }),
      },
    ]),
  );
}
