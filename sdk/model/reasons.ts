/** The stable codes of a report. docs/reasons.md says what to do about each. */

export const SKIP_REASONS = [
  "excluded",
  "owner-skip",
  "do-not-disrupt",
  "rolled-back",
  "no-stage",
  "opted-out",
  "no-enforcer",
  "no-agent",
  "agent-down",
  "untracked",
  "not-enforced",
  "partly-confined",
  "part-of-kubearmor",
  "bare-pod",
  "mirror-pod",
  "job",
  "operator-owned",
  "statefulset",
  "daemonset",
  "too-large",
  "deleted",
  "paused",
  "mid-rollout",
  "pending-change",
  "unhealthy",
  "nowhere-to-go",
  "no-room",
  "claim-deleted",
  "data-loss",
  "missing-reference",
  "would-overlap",
  "admission-refused",
  "would-not-inject",
  "mixed-nodes",
  "operator-recreates",
  "stuck-profile",
  "needs-downtime",
  "overlapping-budgets",
  "budget-never-opens",
  "blocked",
  "refused",
  "reverted",
  "redeployed",
] as const;

export const FAILURE_REASONS = [
  "crashed",
  "lost-readiness",
  "cannot-start",
  "not-ready",
  "unschedulable",
  "no-successor",
  "stuck-terminating",
  "not-injected",
  "lost-profile",
  "lost-container",
  "pods-removed",
  "pods-lost",
  "dependent-failed",
  "template-changed",
] as const;

/** These say that the agent is at fault and not the workload, so every later step would be in vain. */
export const NEVER_TOLERATED: readonly string[] = ["lost-profile"];

/** On a workload that is current only because no pod of it is on a node. It counts neither as confined nor against. */
export const NO_PODS = "no-pods";

export const PAUSE_REASONS = [
  "through",
  "max-duration",
  "window",
  "operator",
  "interrupted",
  "after",
  "unheard",
  "restricts-more",
  "lists-change",
  "suspended",
  "dry-run",
] as const;
export const HALT_REASONS = [
  "workload-failed",
  "gate-closed",
  "injector-unhealthy",
  "preempted",
  "unconfirmed",
  "cluster-error",
  "lease-lost",
] as const;

export interface Skip {
  reason: (typeof SKIP_REASONS)[number];
  /** The cause and the way out. */
  detail: string;
}

export type Stop =
  | { state: "paused"; reason: (typeof PAUSE_REASONS)[number]; detail: string }
  | { state: "halted"; reason: (typeof HALT_REASONS)[number]; detail: string };

/** Whether a pod has what the policy asks for, lacks it, or could not get it by a restart. */
export type GoalStatus = "current" | "stale" | Skip;
