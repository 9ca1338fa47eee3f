import type { RunView } from "../model/report.ts";
import { noteLines, reasonSections } from "./plan-text.ts";
import {
  byStage,
  describeCounts,
  describeCoverage,
  describeProgress,
  outcomeName,
  type Subject,
  statusHeadline,
} from "./summary.ts";
import { termsOf } from "./terms.ts";
import { alignColumns, joinSections } from "./text.ts";

/** How the run stands, every workload in one table, and then why each one that is not covered is not. */
export function formatStatus(view: RunView, subject: Subject): string {
  const { report } = view;
  const { change } = subject;
  const terms = termsOf(change);
  // Only a restart has methods.
  const method = (text: string): string[] => (change ? [] : [text]);
  const rows = [
    ...byStage(report).flatMap((stage) => stage.workloads),
    ...report.workloads.filter(({ outcome }) => outcome === "current"),
    ...report.workloads.filter(({ outcome }) => outcome === "skipped"),
  ].map((workload) => [
    terms.scopeOf(workload) + workload.name,
    workload.stage ?? "-",
    ...method(workload.method ?? "-"),
    outcomeName(workload.outcome, terms),
    workload.reason ?? workload.phase ?? "",
  ]);
  return joinSections([
    [
      ...(subject.run === undefined ? [] : [`Run: ${subject.run}`]),
      statusHeadline(view, subject),
      ...(report.detail ? [report.detail] : []),
      ...(change
        ? [describeProgress(report, change)]
        : [`Coverage: ${describeCoverage(report, subject)}`, `In all: ${describeCounts(report)}.`]),
    ],
    subject.levels ?? [],
    rows.length > 0
      ? alignColumns([[terms.unit.toUpperCase(), "STAGE", ...method("METHOD"), "OUTCOME", "REASON"], ...rows])
      : [],
    ...reasonSections(report, "failed", Infinity, terms),
    ...reasonSections(report, "skipped", Infinity, terms),
    noteLines(report),
  ]);
}
