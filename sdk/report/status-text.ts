import { workloadKey } from "../model/glob.ts";
import type { RunView } from "../model/report.ts";
import { noteLines, reasonSections } from "./plan-text.ts";
import {
  byStage,
  describeCounts,
  describeCoverage,
  describeSteps,
  outcomeName,
  type Subject,
  statusHeadline,
} from "./summary.ts";
import { alignColumns, joinSections } from "./text.ts";

/** How the run stands, every workload in one table, and then why each one that is not covered is not. */
export function formatStatus(view: RunView, subject: Subject): string {
  const { report } = view;
  const rows = [
    ...byStage(report).flatMap((stage) => stage.workloads),
    ...report.workloads.filter(({ outcome }) => outcome === "current"),
    ...report.workloads.filter(({ outcome }) => outcome === "skipped"),
  ].map((workload) => [
    workloadKey(workload),
    workload.stage ?? "-",
    workload.method ?? "-",
    outcomeName(workload.outcome, subject),
    workload.reason ?? workload.phase ?? "",
  ]);
  return joinSections([
    [
      ...(subject.run === undefined ? [] : [`Run: ${subject.run}`]),
      statusHeadline(view, subject),
      ...(report.detail ? [report.detail] : []),
      ...(subject.listsSteps
        ? [describeSteps(report)]
        : [`Coverage: ${describeCoverage(report, subject)}`, `In all: ${describeCounts(report)}.`]),
    ],
    subject.levels ?? [],
    rows.length > 0
      ? alignColumns([[subject.listsSteps ? "STEP" : "WORKLOAD", "STAGE", "METHOD", "OUTCOME", "REASON"], ...rows])
      : [],
    ...reasonSections(report, "failed"),
    ...reasonSections(report, "skipped"),
    noteLines(report),
  ]);
}
