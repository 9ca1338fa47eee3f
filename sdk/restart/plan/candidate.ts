import type { Fleet } from "../../fleet/fleet.ts";
import type { Workload } from "../../fleet/workload.ts";
import { matchesWorkload } from "../../model/glob.ts";
import type { Pod, PodSpec } from "../../model/kubernetes.ts";
import { ALLOW_DOWNTIME_ANNOTATION } from "../../model/names.ts";
import type { Policy } from "../../model/policy.ts";
import type { Skip, GoalStatus } from "../../model/reasons.ts";

/** What `until` and `where` come to, for one pod. */
export interface Goal {
  statusOf(pod: Pod): GoalStatus;
  concerns(pod: Pod): boolean;
  /** Why a current pod that has a node must not be counted as having reached the goal, though no restart would help. */
  shortfall?(pod: Pod): Skip | undefined;
  /** Why a stale pod can never start, as a sentence about its workload, without the full stop. */
  stuck?(pod: Pod): string | undefined;
}

/** What a dry run of a workload's template showed. */
export type Admission = (
  { verdict: "injected" | "bare" | "unknown" } | { verdict: "refused" | "quota"; message: string }
) & {
  /** The admitted pod's spec, if it requests more than an old pod or has another priority. */
  spec?: PodSpec;
  /** Why the pod is not injected, if the injector can tell. */
  cause?: Skip;
};

/** Everything that a plan is made from. */
export interface Situation {
  fleet: Fleet;
  policy: Policy;
  goal: Goal;
  /** The time, in milliseconds since the epoch. */
  now?: () => number;
  /** By workload key: what the dry runs showed. An entry is brought up to date when its workload's turn comes. */
  admissions?: Map<string, Admission>;
  /** By workload key: the fields of its template that a webhook would change along with a stamp. */
  rewrites?: Map<string, string>;
  /** By workload key: the Secrets and the like that its new pods need, and that are gone. */
  missing?: ReadonlyMap<string, readonly string[]>;
  /** By workload key: what to tell of each workload that stays skipped after a rollback. */
  rolledBack?: ReadonlyMap<string, string>;
  /** The keys of rolled-back workloads whose exemption is yet to be lifted. */
  retrying?: readonly string[];
  /** The keys of workloads of which the run has replaced some pods by eviction, but not all. */
  partlyEvicted?: readonly string[];
  /** How many workloads each stage has taken in earlier parts of this run. */
  takenByStage?: Readonly<Record<string, number>>;
  /** In mid-run a quota may be full of this run's own spare pods, so it is waited for instead. */
  waitsForQuota?: boolean;
}

/** A workload that has pods to replace. */
export interface Candidate extends Situation {
  workload: Workload;
  stale: Pod[];
}

/** Whether the owner has set `annotation` to "true" on the workload, its pods or its namespace. The nearest decides. */
export function ownerSays(fleet: Fleet, workload: Workload, annotation: string): boolean {
  // Argo copies a Rollout's annotations to its ReplicaSets.
  const itself = workload.controller ?? workload.replicaSets.find(({ spec }) => spec.replicas);
  const places = [itself, workload.template ?? workload.pods[0], fleet.namespace(workload.namespace)];
  const value = places.map((place) => place?.metadata?.annotations?.[annotation]).find((each) => each !== undefined);
  return value?.toLowerCase() === "true";
}

export function stopsFirst({ policy }: Pick<Situation, "policy">, workload: Workload): boolean {
  return matchesWorkload(policy.stopFirst, workload);
}

export function allowsDowntime({ fleet, policy }: Pick<Situation, "fleet" | "policy">, workload: Workload): boolean {
  return (
    matchesWorkload(policy.allowDowntime, workload) ||
    stopsFirst({ policy }, workload) ||
    ownerSays(fleet, workload, ALLOW_DOWNTIME_ANNOTATION)
  );
}
