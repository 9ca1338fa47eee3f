import type { Hit } from "./findings.ts";

/** Something of a workload that a trial cannot vouch for. */
export interface Unheard {
  workload: string;
  /**
   * - `lost`: its agent is down, silent or out of reach, or drops its alerts.
   * - `no-start`: no pod of it was heard from its start, for which an Allow list waits.
   * - `unauditable`: no feed tells of what a rule is about.
   * - `idle`: it had no pod, for all of the trial or for part of it.
   * - `unprotected`: no policy is enforced on a pod of it.
   * - `unproved`: no probe could run, to show that its agent reports.
   */
  reason: "lost" | "no-start" | "unauditable" | "idle" | "unprotected" | "unproved";
  /** By which `accept` names just this part. */
  resource?: string;
  /** One sentence or more. */
  cause: string;
  /** Whether a rollout waits for it. */
  holds: boolean;
}

export interface TrialResult {
  /** `passed` says that nothing was heard that would be blocked, and that nothing in `unheard` holds. */
  verdict: "passed" | "hit" | "unfinished";
  /** How much of the trial's time is done, for the workload that was heard least. */
  heardSeconds: number;
  /** How many had a pod to hear as it ended. */
  workloads: number;
  /** The most frequent first. */
  hits: Hit[];
  /** Events that would be blocked, and had no room in `hits`. */
  unlisted: number;
  /** Events that would be blocked, and that `accept` covers. */
  accepted: number;
  unheard: Unheard[];
}
