import type { DisruptionBudget, Pod } from "../../model/kubernetes.ts";
import type { Method } from "../../model/report.ts";
import { listSome } from "../../model/wording.ts";
import { admitsEviction, budgetKey, budgetState } from "../../plan/budget.ts";
import type { Fleet } from "../../plan/fleet.ts";
import { fullQuota } from "../../plan/quota.ts";
import type { Limits } from "../../plan/stages.ts";
import type { Workload } from "../../plan/workload.ts";

/** What one workload in flight has taken from the cluster. */
export interface Claim {
  /** As it was last seen with pods. */
  readonly workload: Workload;
  readonly method: Method;
  /** The node of each of its pods that is away, or about to be. */
  readonly away: readonly string[];
  /** While no pod is away, it holds no slot unless this says so. */
  readonly keepsSlot: boolean;
  /** False for a pod that is being evicted, and for a successor that has not passed. */
  trusts(pod: Pod): boolean;
}

/** One step: evicting a pod, or stamping a workload and with it all of `pods`. */
export interface Need {
  workload: Workload;
  method: Method;
  pods: Pod[];
  limits: Limits;
}

export interface Obstacle {
  what: string;
  /** This run's own steps are in the way, so it will pass. Any other wait is bounded by podTimeout. */
  ours: boolean;
  /** A pod on another node might go. */
  nodeBound?: boolean;
  /** The budget has room, and only its status has yet to say so. */
  lagging?: boolean;
}

/** The run's own account of budgets and limits. Stamps bypass budgets, and a budget's status lags, so it keeps one. */
export class Ledger {
  readonly claims = new Map<string, Claim>();
  /** Pods that were seen to fail, and may show Ready between two crashes. */
  readonly harmed = new Set<string>();
  private readonly fleet: Fleet;

  constructor(fleet: Fleet) {
    this.fleet = fleet;
  }

  isFull({ workloads, pods }: Limits): boolean {
    const holders = this.slotHolders();
    return holders.length >= workloads || podsAway(holders) >= pods;
  }

  /** `rooms` may be shared between calls for as long as nothing changes. */
  obstacleTo(need: Need, rooms = new Map<DisruptionBudget, number>()): Obstacle | undefined {
    return this.limitObstacle(need) ?? this.neighbourObstacle(need) ?? this.budgetObstacle(need, rooms);
  }

  /** How many more of the budget's pods can go. */
  room(budget: DisruptionBudget): number {
    const sizes = new Map(this.under(budget).map(({ workload }) => [workload.uid, workload.replicas]));
    const trusts = (pod: Pod, owner: string): boolean =>
      !this.harmed.has(pod.metadata.uid) && (this.claims.get(owner)?.trusts(pod) ?? true);
    const { ready, minimum } = budgetState(this.fleet, budget, { trusts, sizes });
    return ready - minimum;
  }

  private busy(): Claim[] {
    return [...this.claims.values()].filter(({ away }) => away.length > 0);
  }

  private slotHolders(): Claim[] {
    return [...this.claims.values()].filter(({ away, keepsSlot }) => away.length > 0 || keepsSlot);
  }

  /** Budgets are looked up each time, since operators swap them in mid-run. */
  private under(budget: DisruptionBudget): Claim[] {
    return this.busy().filter(
      ({ workload }) =>
        workload.namespace === budget.metadata.namespace && this.fleet.selectsAny(budget, workload.pods),
    );
  }

  private limitObstacle({ workload, method, pods, limits }: Need): Obstacle | undefined {
    const holders = this.slotHolders();
    // A workload that is larger than a limit goes by itself.
    if (holders.length === 0) return undefined;
    const others = holders.filter((claim) => claim.workload.uid !== workload.uid);
    const more = method === "recreate" ? pods.length : 1;
    if (others.length >= limits.workloads || podsAway(holders) + more > limits.pods) {
      return { what: "a slot", ours: true };
    }
    if (limits.podsPerNode === Infinity) return undefined;
    const away = holders.flatMap((claim) => claim.away);
    const crowded = [...Map.groupBy(pods, ({ spec }) => spec.nodeName)].find(([node, leaving]) => {
      const already = away.filter((each) => each === node).length;
      return already > 0 && already + (method === "recreate" ? leaving.length : 1) > limits.podsPerNode;
    });
    return crowded && { what: `a slot on node ${crowded[0]}`, ours: true, nodeBound: true };
  }

  private neighbourObstacle({ workload, method }: Need): Obstacle | undefined {
    const neighbours = this.busy().filter(
      (claim) => claim.workload.namespace === workload.namespace && claim.workload.uid !== workload.uid,
    );
    // An operator may take its budget away while one member is down, as Rook does.
    const { operator } = workload;
    if (operator && neighbours.some((claim) => claim.workload.operator?.uid === operator.uid)) {
      return { what: `the other workloads of ${operator.kind} ${operator.name}`, ours: true };
    }
    const quota = method === "surge" ? fullQuota(this.fleet, workload) : undefined;
    return quota === undefined ? undefined : { what: `room, as ${quota}`, ours: neighbours.length > 0 };
  }

  private budgetObstacle({ method, pods }: Need, rooms: Map<DisruptionBudget, number>): Obstacle | undefined {
    const budgets = this.fleet.budgetsOver(pods);
    if (method === "evict" && budgets.length > 1) {
      const ours = budgets.some((budget) => this.under(budget).length > 0);
      return { what: `one of the overlapping budgets ${listSome(budgets.map(budgetKey))} to go`, ours };
    }
    const lost = { evict: 1, surge: 0, recreate: pods.length }[method];
    const closed = budgets.find((budget) => {
      const room = rooms.get(budget) ?? this.room(budget);
      rooms.set(budget, room);
      return room < lost || (method === "evict" && !admitsEviction(budget));
    });
    if (!closed) return undefined;
    const lagging = (rooms.get(closed) ?? 0) >= lost;
    return { what: `budget ${budgetKey(closed)}`, ours: this.under(closed).length > 0, lagging };
  }
}

/** A surge lists the node of each old pod, but replaces one at a time. A kept slot stands for one pod. */
function podsAway(claims: Claim[]): number {
  return claims.reduce((sum, { method, away }) => sum + (method === "surge" ? 1 : Math.max(1, away.length)), 0);
}
