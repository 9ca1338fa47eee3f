/** What the text and the page both say of a report, and in what order. */

import { formatDuration, SECOND } from "../model/duration.ts";
import type { PodTest } from "../model/policy.ts";
import { NO_PODS } from "../model/reasons.ts";
import type { Outcome, Report, RunView, WorkloadReport } from "../model/report.ts";
import { listSome, plural } from "../model/wording.ts";
import { type Change, type Terms, termsOf } from "./terms.ts";

export interface Group {
  name: string;
  workloads: WorkloadReport[];
}

/** What a report is about. */
export interface Subject {
  /** Absent where no run is recorded. */
  run?: string;
  until?: PodTest;
  /** Without it, a restart. */
  change?: Change;
  /** Why new pods would not be confined, if that is so. */
  newPodsUnconfined?: string;
  /** For confinement: what is blocked, and the next step, line by line. */
  levels?: string[];
}

export function formatSeconds(seconds: number): string {
  return formatDuration(Math.ceil(seconds) * SECOND);
}

/** The workloads that have a place in the run, in the order of its stages. Empty stages are left out. */
export function byStage({ stages = [], workloads }: Report, { stageless } = termsOf()): Group[] {
  const inRun = workloads.filter(({ outcome }) => outcome !== "skipped" && outcome !== "current");
  const members = Map.groupBy(inRun, ({ stage }) => stage ?? stageless);
  return [...new Set([...stages, ...members.keys()])]
    .map((name) => ({ name, workloads: members.get(name) ?? [] }))
    .filter((stage) => stage.workloads.length > 0);
}

/** The workloads with one outcome under their reason codes, the commonest first. */
export function byReason({ workloads }: Report, outcome: Outcome): Group[] {
  const members = Map.groupBy(
    workloads.filter((workload) => workload.outcome === outcome),
    ({ reason }) => reason ?? outcome,
  );
  return [...members]
    .map(([name, grouped]) => ({ name, workloads: grouped }))
    .sort((a, b) => b.workloads.length - a.workloads.length);
}

/** "3 workloads, 7 pods: 2 by evict, 1 by surge". */
export function describeStage(workloads: readonly WorkloadReport[], { unit } = termsOf()): string {
  const methods = [...Map.groupBy(workloads, ({ method }) => method)].flatMap(([method, members]) =>
    method ? [`${members.length.toLocaleString("en-US")} by ${method}`] : [],
  );
  const pods = countPods(workloads);
  const size = plural(workloads.length, unit) + (pods > 0 ? `, ${plural(pods, "pod")}` : "");
  return methods.length > 0 ? `${size}: ${methods.join(", ")}` : size;
}

/** "12 restarted, 1 failed, 2 skipped". */
export function describeCounts({ counts }: Report, terms = termsOf()): string {
  const parts = (["restarted", "failed", "planned", "skipped", "current"] as const)
    .filter((outcome) => counts[outcome] > 0)
    .map((outcome) => `${counts[outcome].toLocaleString("en-US")} ${outcomeName(outcome, terms)}`);
  return parts.length > 0 ? parts.join(", ") : `no ${terms.unit}s in scope`;
}

/** A step that was done has the outcome "restarted" in every kind of change. */
export function outcomeName(outcome: Outcome, { done }: Terms): string {
  return outcome === "restarted" ? done : outcome;
}

/** How far a change that is no restart has come. */
export function describeProgress(report: Report, change: Change): string {
  return change === "upgrade" ? `Nodes: ${describeCounts(report, termsOf(change))}.` : describeSteps(report);
}

function describeSteps({ workloads }: Report): string {
  const stages = workloads.filter(({ outcome }) => outcome === "restarted").map(({ stage = "" }) => stage);
  return stages.length > 0
    ? `It is in force in stage ${listSome([...new Set(stages)])}.`
    : "No stage is seen in force.";
}

/** What the next run will do, in a sentence. */
export function planHeadline(report: Report): string {
  if (report.idle) return `Nothing will be restarted: the last run is ${describeState(report)}.`;
  const planned = report.workloads.filter(({ outcome }) => outcome === "planned");
  if (report.counts.planned === 0) return "Nothing to restart.";
  const pods = report.truncated ? 0 : countPods(planned);
  const size = plural(report.counts.planned, "workload") + (pods > 0 ? ` (${plural(pods, "pod")})` : "");
  const time = report.estimatedSeconds ? `, in about ${formatSeconds(report.estimatedSeconds)}` : "";
  return `${size} to restart${time}.`;
}

/** How the run stands, in a sentence. */
export function statusHeadline({ report, runningAs }: RunView, { run, change }: Subject): string {
  if (run === undefined) return "No run is recorded in this cluster.";
  if (runningAs !== undefined) return `The run is in progress, held by ${runningAs}.`;
  // Every kind of change has this code for a step that failed.
  if (change === "upgrade" && report.reason === "workload-failed") return "The run is halted, since a node failed.";
  return `The run is ${report.state === "planned" ? "unfinished" : describeState(report)}.`;
}

/** How many workloads carry what the run is for, as they are now. For confinement it counts as `coverage` does. */
export function describeCoverage({ counts, workloads }: Report, { until, newPodsUnconfined }: Subject): string {
  const goal = until?.confined === undefined ? "current" : until.confined ? "confined" : "unconfined";
  const having = (wanted: string): number => workloads.filter(({ reason }) => reason === wanted).length;
  const covered = counts.current + counts.restarted - having(NO_PODS);
  const total = covered + counts.planned + counts.skipped + counts.failed - having("part-of-kubearmor");
  if (total === 0) return "No workload is in scope.";
  const share = `${covered.toLocaleString("en-US")} of ${plural(total, "workload")} ${goal}`;
  // No percentage is shown then: it would look reassuring, and yet fall with every pod that is replaced.
  if (newPodsUnconfined !== undefined) return `${share} for now. New pods would not be: ${newPodsUnconfined}`;
  return `${share} (${Math.floor((100 * covered) / total)}%).`;
}

function describeState({ state, reason }: Report): string {
  return reason === undefined ? state : `${state} (${reason})`;
}

function countPods(workloads: readonly WorkloadReport[]): number {
  return workloads.reduce((sum, { pods = 0 }) => sum + pods, 0);
}
