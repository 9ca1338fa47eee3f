/** How a workload's pods are replaced: the first way that fits, or why none does. */
import { milliseconds } from "../model/duration.ts";
import type { DisruptionBudget } from "../model/kubernetes.ts";
import type { OptOut, Policy } from "../model/policy.ts";
import type { Skip } from "../model/reasons.ts";
import type { Method } from "../model/report.ts";
import { listSome } from "../model/wording.ts";
import { budgetState } from "./budget.ts";
import { allowsDowntime, type Candidate } from "./candidate.ts";
import { holdRival } from "./hold.ts";
import { whyNoNode } from "./placement.ts";
import { fullQuota } from "./quota.ts";
import { isKind, isStateful, rollingLimits } from "./workload.ts";

export function chooseMethod(candidate: Candidate): Method | Skip {
  const { workload, policy } = candidate;
  const stampable = isKind(workload, "Deployment") && !workload.operator;
  if (stampable && workload.controller?.spec.strategy?.type === "Recreate") return recreate(candidate);

  const optOut = candidate.retrying?.includes(workload.key) && policy.injector?.optOut;
  return optOut ? liftOptOut(candidate, stampable, optOut) : surgeOrEvict(candidate, stampable);
}

function surgeOrEvict(candidate: Candidate, stampable: boolean): Method | Skip {
  const { workload, policy } = candidate;
  const closed = closedBudget(candidate, 1);
  const wantsSurge = stampable && (workload.replicas === 1 || closed !== undefined || policy.prefer === "surge");
  const obstacle = wantsSurge ? surgeObstacle(candidate) : undefined;
  if (wantsSurge && obstacle === undefined) return "surge";

  const cannotSurge = `it cannot surge${obstacle === undefined ? "" : `, as ${obstacle}`}`;
  if (closed) return neverOpens(closed, `allows no eviction, and ${cannotSurge}`);
  if (workload.replicas < 2 && !allowsDowntime(candidate, workload)) {
    return needsDowntime(candidate, `It has one pod and ${cannotSurge}`);
  }
  return evictionObstacle(candidate) ?? "evict";
}

/** Taking an opt-out off a template starts a rollout, and only a Deployment's can be held. */
function liftOptOut(candidate: Candidate, stampable: boolean, { label, annotation }: OptOut): Method | Skip {
  if (stampable && surgeObstacle(candidate) === undefined) return "surge";
  return {
    reason: "would-not-inject",
    detail: `Its template has the opt-out ${label ?? annotation}; take that off yourself, as it starts a rollout that cannot be held.`,
  };
}

function recreate(candidate: Candidate): Method | Skip {
  if (!allowsDowntime(candidate, candidate.workload)) {
    return needsDowntime(candidate, "Its Recreate strategy stops every pod before it starts one");
  }
  const closed = closedBudget(candidate, candidate.workload.replicas);
  if (!closed) return "recreate";
  return {
    reason: "needs-downtime",
    detail: `Its Recreate strategy stops every pod, which PodDisruptionBudget ${closed.metadata.name} forbids; relax that budget.`,
  };
}

function needsDowntime({ workload: { namespace, name } }: Candidate, cause: string): Skip {
  return { reason: "needs-downtime", detail: `${cause}; add "${namespace}/${name}" to allowDowntime to accept a gap.` };
}

function neverOpens(budget: DisruptionBudget, cause: string): Skip {
  return {
    reason: "budget-never-opens",
    detail: `PodDisruptionBudget ${budget.metadata.name} ${cause}; relax the budget, or add a replica.`,
  };
}

/** A budget that would not spare this many pods even with all of its pods Ready. */
function closedBudget({ fleet, workload, stale }: Candidate, pods: number): DisruptionBudget | undefined {
  return fleet.budgetsOver(stale).find((budget) => {
    // A share needs the workload's scale, which a DaemonSet lacks, and then the server allows nothing.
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

/** Why a new pod could not run beside the old ones, or the old ones could not be held. */
export function surgeObstacle(candidate: Candidate): string | undefined {
  const { fleet, workload, admissions, policy } = candidate;
  if (rollingLimits(workload).surge === 0) return "its maxSurge is 0";
  const admission = admissions?.get(workload.key);
  const rival = holdRival(workload, longestSoak(policy));
  if (rival?.reconciles && !allowsDowntime(candidate, workload)) {
    return `${rival.manager} would put back its own minReadySeconds or strategy, so the old pod cannot be held through the soak`;
  }
  const overdrawn = closedBudget(candidate, 0);
  if (overdrawn) return `PodDisruptionBudget ${overdrawn.metadata.name} asks for more pods than there are`;
  return (
    exclusiveClaim(candidate) ??
    (candidate.waitsForQuota ? undefined : fullQuota(fleet, workload)) ??
    (admission?.verdict === "quota" ? `a second pod is refused (${admission.message})` : undefined) ??
    whyNoNode(fleet, workload)
  );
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

/** An evicted pod is gone before its successor is scheduled, so the successor must have somewhere to go. */
function evictionObstacle({ fleet, workload, stale }: Candidate): Skip | undefined {
  const shared = stale.map((pod) => fleet.budgetsOver([pod])).find((budgets) => budgets.length > 1);
  if (shared) {
    return {
      reason: "overlapping-budgets",
      detail:
        `PodDisruptionBudgets ${listSome(shared.map(({ metadata }) => metadata.name))} select the same pod, ` +
        "which the API server then never evicts; keep one of them.",
    };
  }
  if (isKind(workload, "DaemonSet")) return undefined;
  const cordoned = stale.find((pod) => fleet.node(pod.spec.nodeName)?.spec?.unschedulable);
  const cause =
    cordoned && isStateful(workload)
      ? `its data may tie it to node ${cordoned.spec.nodeName}, which is cordoned`
      : whyNoNode(fleet, workload, cordoned ?? stale[0]);
  if (cause === undefined) return undefined;
  return { reason: "nowhere-to-go", detail: `A new pod could not be scheduled, as ${cause}; make room for it first.` };
}
