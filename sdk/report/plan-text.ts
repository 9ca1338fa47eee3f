import { workloadKey } from "../model/glob.ts";
import { isWarning, withoutMark, type Report, type WorkloadReport } from "../model/report.ts";
import { plural } from "../model/wording.ts";
import { byReason, byStage, describeCounts, describeStage, type Group, planHeadline } from "./summary.ts";
import { termsOf } from "./terms.ts";
import { alignColumns, joinSections } from "./text.ts";

/** A preview lists this many workloads at most. Past that it gives totals, with a few examples of each. */
const LISTED_IN_FULL = 60;
const EXAMPLES = 3;

/** The plan as a preview shows it. With `full`, every workload is listed, however large the fleet. */
export function formatPlan(report: Report, { full = false }: { full?: boolean } = {}): string {
  const listed = report.workloads.filter(({ outcome }) => outcome !== "current").length;
  const limit = full || listed <= LISTED_IN_FULL ? Infinity : EXAMPLES;
  const stages = byStage(report).map((stage, index) => stageLines(stage, index, limit));
  return joinSections([
    [planHeadline(report), ...(report.detail ? [report.detail] : []), `In all: ${describeCounts(report)}.`],
    ...reasonSections(report, "failed", limit),
    ...(report.idle ? [waitingLines(report, limit)] : stages),
    ...reasonSections(report, "skipped", limit),
    noteLines(report),
    limit === Infinity && !report.truncated ? [] : ["This is a summary; `pulumi-kubearmor plan` lists every workload."],
  ]);
}

/** A section for each reason code, with each workload's cause and way out. */
export function reasonSections(
  report: Report,
  outcome: "failed" | "skipped",
  limit = Infinity,
  terms = termsOf(),
): string[][] {
  return byReason(report, outcome).map(({ name, workloads }) => [
    `${outcome === "failed" ? "Failed" : "Skipped"}, ${name}: ${plural(workloads.length, terms.unit)}`,
    ...workloads
      .slice(0, limit)
      .flatMap((workload) => [
        `  ${terms.scopeOf(workload)}${workload.name}${workload.rolledBack ? ` (${terms.undone})` : ""}`,
        ...(workload.detail ? [`    ${workload.detail}`] : []),
      ]),
    ...andMore(workloads, limit),
  ]);
}

export function noteLines({ notes = [] }: Report): string[] {
  return notes.map((note) => (isWarning(note) ? note : `Note: ${note}`));
}

const MOST_WARNINGS = 10;

/** The planned workloads that stand to lose something, which a summary of a large fleet must not bury. */
export function workloadWarnings({ workloads }: Report): string[] {
  const lines = workloads
    .filter(({ outcome }) => outcome === "planned")
    .flatMap((workload) =>
      (workload.notes ?? []).filter(isWarning).map((note) => `${workloadKey(workload)}: ${withoutMark(note)}`),
    );
  return [...lines.slice(0, MOST_WARNINGS), ...andMore(lines, MOST_WARNINGS)];
}

function stageLines({ name, workloads }: Group, index: number, limit: number): string[] {
  return [`Stage ${index + 1}, ${name}: ${describeStage(workloads)}`, ...workloadLines(workloads, limit)];
}

/** In an idle plan no stage will start, so its workloads are not shown as if one would. */
function waitingLines({ workloads }: Report, limit: number): string[] {
  const waiting = workloads.filter(({ outcome }) => outcome === "planned");
  if (waiting.length === 0) return [];
  return [`Not current, and left as they are: ${plural(waiting.length, "workload")}`, ...workloadLines(waiting, limit)];
}

function workloadLines(workloads: WorkloadReport[], limit: number): string[] {
  const weight = ({ notes = [] }: WorkloadReport): number => (notes.some(isWarning) ? 2 : Math.sign(notes.length));
  const shown = limit === Infinity ? workloads : workloads.toSorted((a, b) => weight(b) - weight(a)).slice(0, limit);
  const rows = alignColumns(
    shown.map((workload) => [
      workloadKey(workload),
      workload.method ?? "",
      workload.pods === undefined ? "" : plural(workload.pods, "pod"),
      workload.outcome === "planned" ? "" : workload.outcome,
    ]),
  );
  return [
    ...shown.flatMap(({ outcome, detail, notes = [] }, index) => [
      `  ${rows[index]}`,
      ...[...(outcome === "planned" && detail ? [detail] : []), ...notes].map((note) => `    ${note}`),
    ]),
    ...andMore(workloads, limit),
  ];
}

function andMore(items: readonly unknown[], limit: number): string[] {
  return items.length > limit ? [`  and ${(items.length - limit).toLocaleString("en-US")} more`] : [];
}
