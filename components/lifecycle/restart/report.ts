import type { Outcome, Report } from "../../../sdk/model/report.ts";

const MAX_WORKLOADS = 200;
const MAX_NOTES = 20;
const FIRST_TO_LAST: readonly Outcome[] = ["failed", "skipped", "planned", "restarted", "current"];

/** A report fit for Pulumi's state, which is rewritten at every step and so must not grow with the fleet. */
export function capReport(report: Report): Report {
  const { workloads, notes } = report;
  const ranked = workloads.toSorted((a, b) => FIRST_TO_LAST.indexOf(a.outcome) - FIRST_TO_LAST.indexOf(b.outcome));
  return {
    ...report,
    ...(notes && { notes: notes.slice(0, MAX_NOTES) }),
    ...(workloads.length > MAX_WORKLOADS && { truncated: true }),
    workloads: ranked.slice(0, MAX_WORKLOADS),
  };
}

/** Rewrites the names and sentences of a report, and leaves its codes. */
export function rewriteReport(report: Report, rewrite: (text: string) => string): Report {
  const sentences = ({ detail, notes }: Pick<Report, "detail" | "notes">): Pick<Report, "detail" | "notes"> => ({
    detail: detail && rewrite(detail),
    notes: notes?.map(rewrite),
  });
  const workloads = report.workloads.map((workload) => ({
    ...workload,
    ...sentences(workload),
    namespace: rewrite(workload.namespace),
    name: rewrite(workload.name),
    stage: workload.stage && rewrite(workload.stage),
  }));
  return { ...report, ...sentences(report), stages: report.stages?.map(rewrite), workloads };
}
