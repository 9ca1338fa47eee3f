import type { WorkloadRef } from "./glob.ts";
import type { Wave } from "./wave.ts";

export type Outcome = "planned" | "restarted" | "current" | "skipped" | "failed";
export type Method = "evict" | "surge" | "recreate";

/** What became, or will become, of one workload. */
export interface WorkloadReport extends WorkloadRef {
  /** Where it stands. `reason` says why it was skipped or failed. */
  outcome: Outcome;
  /** The stage that it belongs to. */
  stage?: string;
  /** How its pods are replaced. */
  method?: Method;
  /** In `status`, while the run has it in hand: "soaking", "watching", … */
  phase?: string;
  /** Whether its failure was undone. */
  rolledBack?: boolean;
  /** A stable code, such as "needs-downtime". */
  reason?: string;
  /** The cause and the way out, in a sentence. */
  detail?: string;
  /** How many of its pods are, or were, to be replaced. */
  pods?: number;
  /** What is worth knowing but stops nothing, such as data that will be lost. The gravest begin "Warning: ". */
  notes?: string[];
}

/** What a restart did, or would do. */
export interface Report {
  /** How the run ended, or "planned" if none has. */
  state: "planned" | "complete" | "paused" | "halted";
  /** Why paused or halted: "through", "max-duration", "window", "operator", "workload-failed", … */
  reason?: string;
  /** Why paused or halted, in a sentence. */
  detail?: string;
  /** Nothing was, or will be, started: `state` is how the last run ended, and that still holds. */
  idle?: boolean;
  /** How many workloads have each outcome, those that `workloads` leaves out included. */
  counts: Record<Outcome, number>;
  /** The names of the stages, in order. */
  stages?: string[];
  /** A forecast of how long the planned workloads take. */
  estimatedSeconds?: number;
  /** What was assumed, or could not be checked. */
  notes?: string[];
  /** A stack output lists at most 200 workloads, failures and skips first; `status` has all. */
  truncated?: boolean;
  /** The workloads in scope. */
  workloads: WorkloadReport[];
  /** In a component's output: its `wave`, unless that is secret. */
  wave?: Wave;
}

/** How a run ended. It stays so until something changes. */
export interface RunEnd extends Pick<Report, "reason" | "detail"> {
  state: Exclude<Report["state"], "planned">;
}

export interface Progress {
  /** Set for what deserves a line in a log: the start, each stage, each failure. Otherwise only the figures moved. */
  message?: string;
  stage?: string;
  done: number;
  total: number;
  secondsLeft?: number;
  /** What the run is waiting for, in a few words. */
  waitingFor?: string;
}

/** What happened when, or in a plan what is expected to. Times are seconds from the start. */
export interface Timeline {
  /** Absent in a forecast. */
  startedAt?: string;
  /** `workload` is namespace/Kind/name. */
  spans: { workload: string; from: number; to: number }[];
  /** `budget` is namespace/name. A sample holds until the next. */
  budgets: { budget: string; samples: [at: number, ready: number, minimum: number][] }[];
  /** A very large run keeps only its latest spans and samples. */
  truncated?: boolean;
}

/** A report with what the command line and the Pulumi resources need beside it. */
export interface RunView {
  report: Report;
  timeline: Timeline;
  /** Who holds the cluster's lease, while this run is live. Its `report.state` is "planned" until it ends. */
  runningAs?: string;
}

export function countOutcomes(workloads: readonly WorkloadReport[]): Report["counts"] {
  const counts = { planned: 0, restarted: 0, current: 0, skipped: 0, failed: 0 };
  for (const { outcome } of workloads) counts[outcome] += 1;
  return counts;
}

const WARNING = "Warning: ";

/** Marks a note as one that must stand out, such as real data that will be lost. */
export function warning(text: string): string {
  return WARNING + text;
}

export function isWarning(note: string): boolean {
  return note.startsWith(WARNING);
}

export function withoutMark(note: string): string {
  return isWarning(note) ? note.slice(WARNING.length) : note;
}
