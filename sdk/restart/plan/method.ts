/** How a workload's pods are replaced: the first way that fits, or why none does. */
import { budgetState } from "../../fleet/budget.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { holdRival, strategyRival } from "../../fleet/hold.ts";
import type { Amounts } from "../../fleet/resources.ts";
import { webhookLockingOut } from "../../fleet/webhook-backends.ts";
import { isKind, isStampable, rollingLimits, specOf, startsBeforeStop } from "../../fleet/workload.ts";
import { argument } from "../../model/argument-names.ts";
import { milliseconds } from "../../model/duration.ts";
import type { DisruptionBudget, Pod } from "../../model/kubernetes.ts";
import type { OptOut, Policy } from "../../model/policy.ts";
import type { Skip } from "../../model/reasons.ts";
import type { Method } from "../../model/report.ts";
import { listSome } from "../../model/wording.ts";
import { allowsDowntime, stopsFirst, type Candidate } from "./candidate.ts";
import { Placement, type Unplaced } from "./placement.ts";
import { fullQuota } from "./quota.ts";
import { mayHaveDataOnNode } from "./volumes.ts";
import { warmUpOf } from "./warm-up.ts";

/** Why a surge is not possible. `kind` is set where the scheduler is the cause. */
type SurgeBlocker = Pick<Unplaced, "cause"> & Partial<Unplaced>;

export function chooseMethod(candidate: Candidate): Method | Skip {
  const { workload, policy } = candidate;
  const ownRecreate = workload.controller?.spec.strategy?.type === "Recreate";
  if (isStampable(workload) && (ownRecreate || stopsFirst(candidate, workload)))
    return recreate(candidate, ownRecreate);
  if (stopsFirst(candidate, workload) && startsBeforeStop(workload)) return cannotStopFirst();
  const optOut = candidate.retrying?.includes(workload.key) && policy.injector?.optOut;
  return optOut ? liftOptOut(candidate, optOut) : surgeOrEvict(candidate);
}

const cannotStopFirst = (): Skip => ({
  reason: "would-overlap",
  detail:
    `It is named in ${argument("stopFirst")}, but its controller starts a new pod while the old one still stops; ` +
    "scale it to zero and back yourself.",
});

function surgeOrEvict(candidate: Candidate): Method | Skip {
  const { workload, policy } = candidate;
  const closed = closedBudget(candidate, 1);
  const wantsSurge = workload.replicas === 1 || closed !== undefined || policy.prefer === "surge";
  if (!wantsSurge || !isStampable(workload)) return evict(candidate, closed);
  const blocker = surgeBlocker(candidate);
  return blocker ? evict(candidate, closed, blocker) : "surge";
}

function evict(candidate: Candidate, closed: DisruptionBudget | undefined, blocker?: SurgeBlocker): Method | Skip {
  const { workload } = candidate;
  const leavesNone = workload.replicas < 2;
  if (!closed && (!leavesNone || allowsDowntime(candidate, workload))) {
    return (leavesNone ? lockout(candidate) : undefined) ?? evictionObstacle(candidate) ?? "evict";
  }
  return neitherWay(candidate, closed, blocker);
}

/** Why the workload can neither surge nor spare a pod. */
function neitherWay(candidate: Candidate, closed: DisruptionBudget | undefined, blocker?: SurgeBlocker): Skip {
  if (blocker?.kind === "no-room" || blocker?.kind === "preempts") {
    return unplacedSkip(candidate, { ...blocker, kind: blocker.kind }, !closed);
  }
  const cannotSurge = `it cannot surge${blocker ? `, as ${blocker.cause}` : ""}`;
  if (!closed) return needsDowntime(candidate, `It has one pod and ${cannotSurge}`);
  return {
    reason: "budget-never-opens",
    detail: `PodDisruptionBudget ${closed.metadata.name} allows no eviction, and ${cannotSurge}; relax the budget, or add a replica.`,
  };
}

/** Taking an opt-out off a template starts a rollout, and only a Deployment's can be held. */
function liftOptOut(candidate: Candidate, { label, annotation }: OptOut): Method | Skip {
  if (isStampable(candidate.workload) && !surgeBlocker(candidate)) return "surge";
  return {
    reason: "would-not-inject",
    detail: `Its template has the opt-out ${label ?? annotation}; take that off yourself, as it starts a rollout that cannot be held.`,
  };
}

function recreate(candidate: Candidate, byItsStrategy: boolean): Method | Skip {
  const { fleet, workload, rewrites } = candidate;
  const stopsAll = `${byItsStrategy ? "Its Recreate strategy" : argument("stopFirst")} stops every pod`;
  if (!allowsDowntime(candidate, workload)) return needsDowntime(candidate, `${stopsAll} before it starts one`);
  const closed = closedBudget(candidate, workload.replicas);
  if (closed) {
    const detail = `${stopsAll}, which PodDisruptionBudget ${closed.metadata.name} forbids; relax that budget.`;
    return { reason: "needs-downtime", detail };
  }
  const rival = byItsStrategy ? undefined : strategyRival(workload);
  if (rival !== undefined) {
    const detail = `It is named in ${argument("stopFirst")}, but ${rival} would put back its rolling strategy; make that Recreate at its source.`;
    return { reason: "would-overlap", detail };
  }
  const rewrite = rewrites?.get(workload.key);
  if (rewrite !== undefined) {
    return {
      reason: "pending-change",
      detail: `It cannot be stamped, as ${shipsChange(rewrite)}; restart it yourself.`,
    };
  }
  const unplaced = whyUnplaced(fleet, new Placement(candidate, workload, "recreate"), { workload, method: "recreate" });
  return lockout(candidate) ?? (unplaced ? unplacedSkip(candidate, unplaced, false) : "recreate");
}

function shipsChange(fields: string): string {
  return `a stamp would ship a change that a webhook makes to its template (${fields})`;
}

function needsDowntime({ workload: { namespace, name } }: Candidate, cause: string): Skip {
  return {
    reason: "needs-downtime",
    detail: `${cause}; add "${namespace}/${name}" to ${argument("allowDowntime")} to accept a gap.`,
  };
}

function lockout({ fleet, workload }: Candidate): Skip | undefined {
  const webhook = webhookLockingOut(fleet, workload);
  if (webhook === undefined) return undefined;
  return {
    reason: "admission-refused",
    detail: `It serves the webhook ${webhook}, which would refuse its new pod once its old one is gone; add a replica, or leave its namespace out of that webhook.`,
  };
}

/** A budget that would not spare this many pods even with all of its pods Ready. */
function closedBudget({ fleet, workload, stale }: Candidate, pods: number): DisruptionBudget | undefined {
  return fleet.budgetsOver(stale).find((budget) => {
    // maxUnavailable and percentages need a scale subresource. A DaemonSet has none, so its budget allows no eviction.
    if (isKind(workload, "DaemonSet") && typeof budget.spec.minAvailable !== "number") return true;
    const { expected, minimum } = budgetState(fleet, budget);
    // A budget may select only some pods of a workload, such as a database's primary.
    const most = budget.spec.minAvailable === undefined ? expected : Math.min(expected, fleet.podsUnder(budget).length);
    return most - minimum < pods;
  });
}

export function longestSoak({ soak, stages = [] }: Policy): number {
  return Math.max(milliseconds(soak), ...stages.map((stage) => milliseconds(stage.soak ?? soak)));
}

/** For how long a surge may have to keep an old pod beside a new one that is Ready. */
export function longestHold(candidate: Candidate): number {
  const soak = longestSoak(candidate.policy);
  return Math.max(soak, warmUpOf(candidate, candidate.workload, soak));
}

/** Why a new pod could not run beside the old ones, or the old ones could not be held. */
export function surgeObstacle(candidate: Candidate): string | undefined {
  return surgeBlocker(candidate)?.cause;
}

function surgeBlocker(candidate: Candidate): SurgeBlocker | undefined {
  const { fleet, workload } = candidate;
  const cause =
    replacesOwnPods(candidate) ??
    cannotHold(candidate) ??
    exclusiveClaim(candidate) ??
    claimedDevices(candidate) ??
    overQuota(candidate);
  if (cause !== undefined) return { cause };
  return whyUnplaced(fleet, new Placement(candidate, workload, "surge"), { workload, method: "surge" });
}

/** A surge replaces every pod, and only a rollback may replace one that the run has made. */
function replacesOwnPods({ partlyEvicted, workload, stale }: Candidate): string | undefined {
  const isHalfDone = stale.length < workload.pods.length && partlyEvicted?.includes(workload.key);
  return isHalfDone ? "that would also replace the pods that this run has already brought" : undefined;
}

function cannotHold(candidate: Candidate): string | undefined {
  const { workload, rewrites } = candidate;
  if (rollingLimits(workload).surge === 0) return "its maxSurge is 0";
  const rewrite = rewrites?.get(workload.key);
  if (rewrite !== undefined) return shipsChange(rewrite);
  const rival = holdRival(workload, longestHold(candidate));
  if (rival?.reconciles && !allowsDowntime(candidate, workload)) {
    return `${rival.manager} would put back its own minReadySeconds or strategy, so the old pod cannot be held through the soak`;
  }
  const overdrawn = closedBudget(candidate, 0);
  return overdrawn && `PodDisruptionBudget ${overdrawn.metadata.name} asks for more pods than there are`;
}

function overQuota({ fleet, workload, admissions, waitsForQuota }: Candidate): string | undefined {
  const admission = admissions?.get(workload.key);
  const full = waitsForQuota ? undefined : fullQuota(fleet, workload);
  return full ?? (admission?.verdict === "quota" ? `a second pod is refused (${admission.message})` : undefined);
}

function exclusiveClaim({ fleet, workload }: Candidate): string | undefined {
  for (const { persistentVolumeClaim } of workload.template?.spec.volumes ?? []) {
    if (!persistentVolumeClaim) continue;
    const modes = fleet.claim(workload.namespace, persistentVolumeClaim.claimName)?.spec.accessModes ?? ["missing"];
    if (!modes.some((mode) => mode.endsWith("Many"))) {
      return `its claim ${persistentVolumeClaim.claimName} is ${modes.join(", ")}`;
    }
  }
  return undefined;
}

function claimedDevices({ workload }: Candidate): string | undefined {
  return specOf(workload).resourceClaims?.length
    ? "its pods claim devices, and none may be free for one more"
    : undefined;
}

/** An evicted pod is lost whether or not its successor is scheduled, so each successor must have somewhere to go. */
function evictionObstacle(candidate: Candidate): Skip | undefined {
  const { fleet, workload, stale } = candidate;
  const shared = stale.map((pod) => fleet.budgetsOver([pod])).find((budgets) => budgets.length > 1);
  if (shared) {
    return {
      reason: "overlapping-budgets",
      detail:
        `PodDisruptionBudgets ${listSome(shared.map(({ metadata }) => metadata.name))} select the same pod, ` +
        "which the API server then never evicts; keep one of them.",
    };
  }
  const placement = new Placement(candidate, workload, "evict");
  for (const pod of stale) {
    const unplaced = whyUnplaced(fleet, placement, { workload, method: "evict", pod });
    if (unplaced) return unplacedSkip(candidate, unplaced, unplaced.kind === "preempts" && workload.replicas === 1);
  }
  return undefined;
}

/** Why the scheduler would not place the new pod, or would place it away from the old pod's data or devices. */
export function whyUnplaced(
  fleet: Fleet,
  placement: Placement,
  { workload, method, pod }: Pick<Candidate, "workload"> & { method: Method; pod?: Pod },
  rivals?: readonly Amounts[],
): Unplaced | undefined {
  const leaving = method === "surge" ? [] : pod ? [pod] : workload.pods;
  for (const each of isKind(workload, "DaemonSet") ? [] : leaving) {
    const cause = whyStranded(fleet, placement, each);
    if (cause !== undefined) return { kind: "no-node", cause };
  }
  const unplaced = placement.obstacle(pod, rivals);
  // A surge that waits for a new node costs nothing, as the old pod stays.
  return method === "surge" && unplaced?.kind === "no-room" && fleet.autoscaler !== undefined ? undefined : unplaced;
}

/** Why a pod whose data or devices may be on its node could not come back to that node. */
function whyStranded(fleet: Fleet, placement: Placement, pod: Pod): string | undefined {
  const { volumes, resourceClaims, nodeName } = pod.spec;
  const closed = (volumes ?? resourceClaims) && placement.whyCannotReturn(pod);
  if (!closed) return undefined;
  if (resourceClaims?.length) return `its devices may tie it to node ${nodeName}, which ${closed}`;
  return mayHaveDataOnNode(fleet, pod) ? `its data may tie it to node ${nodeName}, which ${closed}` : undefined;
}

function unplacedSkip({ workload }: Candidate, { kind, cause }: Unplaced, couldStopFirst: boolean): Skip {
  const detail = `A new pod could not be scheduled, as ${cause}; make room for it first`;
  const gap = `, or add "${workload.namespace}/${workload.name}" to ${argument("stopFirst")} to accept a gap`;
  return {
    reason: kind === "no-node" ? "nowhere-to-go" : "no-room",
    detail: `${detail}${couldStopFirst && isStampable(workload) ? gap : ""}.`,
  };
}
