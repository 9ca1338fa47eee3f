import { formatDuration, milliseconds, MINUTE, SECOND } from "../model/duration.ts";
import { matchesGlob } from "../model/glob.ts";
import type { Pod } from "../model/kubernetes.ts";
import { PREFLIGHT_LABEL, SYSTEM_NAMESPACES } from "../model/names.ts";
import type { Policy } from "../model/policy.ts";
import { NO_PODS, type Skip } from "../model/reasons.ts";
import type { Method } from "../model/report.ts";
import { matchesSelector } from "../model/selector.ts";
import { listSome } from "../model/wording.ts";
import type { Candidate, Situation } from "./candidate.ts";
import { holdRival } from "./hold.ts";
import { chooseMethod, longestSoak } from "./method.ts";
import { firstObjection } from "./objections.ts";
import type { Workload } from "./workload.ts";

export interface Planned {
  outcome: "planned";
  method: Method;
  stale: Pod[];
  notes: string[];
}

export type Assessment = Planned | { outcome: "current"; reason?: typeof NO_PODS } | ({ outcome: "skipped" } & Skip);

export function isInScope({ fleet, policy, goal }: Situation, workload: Workload): boolean {
  const { namespace } = workload;
  const named = (globs: string[]): boolean => globs.some((glob) => matchesGlob(glob, namespace));
  const included = SYSTEM_NAMESPACES.includes(namespace)
    ? policy.namespaces?.includes(namespace) === true
    : named(policy.namespaces ?? ["*"]);
  return (
    included &&
    !isPreflightJob(workload) &&
    !named(policy.excludeNamespaces) &&
    matchesSelector(policy.namespaceSelector ?? {}, fleet.namespace(namespace)?.metadata.labels) &&
    hasLabels(workload, policy.selector) &&
    (!policy.where || workload.pods.some((pod) => goal.concerns(pod)))
  );
}

/** A run's own Job, which is there while the run plans, or after it was killed. */
function isPreflightJob({ kind, pods }: Workload): boolean {
  return kind === "Job" && pods.some(({ metadata }) => metadata.labels?.[PREFLIGHT_LABEL] !== undefined);
}

/** A workload's labels are those of its pods, overlaid with its own. */
export function hasLabels(workload: Workload, selector: Policy["selector"]): boolean {
  if (!selector) return true;
  const podLabels = (workload.template ?? workload.pods[0])?.metadata?.labels;
  return matchesSelector(selector, { ...podLabels, ...workload.controller?.metadata.labels });
}

export function assess(situation: Situation, workload: Workload): Assessment {
  const { goal } = situation;
  const pods = workload.pods.filter((pod) => goal.concerns(pod));
  const standings = pods.map((pod) => goal.standing(pod));
  const stale = workload.replicas === 0 ? [] : pods.filter((_, index) => standings[index] === "stale");
  if (stale.length === 0) {
    const detail = situation.rolledBack?.get(workload.key);
    if (detail !== undefined) return { outcome: "skipped", reason: "rolled-back", detail };
    const beyondHelp = standings.find((standing) => typeof standing === "object");
    return beyondHelp ? { outcome: "skipped", ...beyondHelp } : assessCurrent(situation, pods);
  }
  const candidate = { ...situation, workload, stale };
  const method = firstObjection(candidate) ?? chooseMethod(candidate);
  if (typeof method === "object") return { outcome: "skipped", ...method };
  return { outcome: "planned", method, stale, notes: notesOn(candidate, method) };
}

function assessCurrent({ goal }: Situation, pods: Pod[]): Assessment {
  if (!goal.shortfall) return { outcome: "current" };
  const placed = pods.filter(({ spec }) => spec.nodeName !== undefined);
  for (const pod of placed) {
    const shortfall = goal.shortfall(pod);
    if (shortfall) return { outcome: "skipped", ...shortfall };
  }
  return placed.length > 0 ? { outcome: "current" } : { outcome: "current", reason: NO_PODS };
}

function notesOn({ workload, policy, stale }: Candidate, method: Method): string[] {
  const notes: string[] = [];
  const scratch = (workload.template ?? stale[0])?.spec.volumes?.filter((volume) => volume.emptyDir) ?? [];
  if (scratch.length > 0) notes.push(`The data in emptyDir ${listSome(scratch.map(({ name }) => name))} is lost.`);
  if (method === "recreate" || (method === "evict" && workload.replicas < 2)) {
    notes.push("It is down until its new pod is Ready.");
  }
  if (method === "evict" && workload.controller?.spec.strategy?.type === "Recreate") {
    notes.push("Despite its Recreate strategy, an evicted pod's successor starts while the old one still stops.");
  }
  const grace = workload.template?.spec.terminationGracePeriodSeconds ?? 0;
  const inTurn = workload.kind !== "Deployment" || method === "recreate";
  if (inTurn && grace * SECOND >= Math.max(milliseconds(policy.podTimeout), MINUTE)) {
    notes.push(`Its pods may take ${formatDuration(grace * SECOND)} to stop, and it fails if one outlasts podTimeout.`);
  }
  const rival = method === "surge" && holdRival(workload, longestSoak(policy));
  if (rival) {
    notes.push(
      `The old pod cannot be held if ${rival.manager} applies its own minReadySeconds or strategy in mid-soak.`,
    );
  }
  return notes;
}
