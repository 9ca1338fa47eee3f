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
