import type * as scheduler from "../engine/scheduler.ts";
import { admitsEviction, budgetKey, budgetState } from "../fleet/budget.ts";
import type { Fleet } from "../fleet/fleet.ts";
import type { Workload } from "../fleet/workload.ts";
import type { DisruptionBudget, Pod } from "../model/kubernetes.ts";
import type { Method } from "../model/report.ts";
import { listSome } from "../model/wording.ts";
import { fullQuota } from "./plan/quota.ts";
import type { Limits } from "./plan/stages.ts";
import type { Replacement } from "./plan/step-check.ts";

/** What one workload in flight has taken from the cluster. */
export interface Claim {
  /** The workload as it was when it last had pods. */
  readonly workload: Workload;
  readonly method: Method;
  /** The node of each of its pods that is away, or about to be. */
  readonly slots: readonly string[];
  /** The workload counts towards the limits although none of its pods is away. */
  readonly keepsSlot: boolean;
  /** No other workload may take a step until this one is done. */
  readonly alone: boolean;
  /** False for a pod that is being evicted, and for a new one that has not passed. */
  trusts(pod: Pod): boolean;
}

/** One step: evicting a pod, or stamping a workload and with it all of `pods`. */
export interface Need {
  workload: Workload;
  method: Method;
  pods: Pod[];
  limits: Limits;
  alone?: boolean;
}

export interface Obstacle extends scheduler.Obstacle {
  /** The obstacle concerns one node, so a pod on another might still go. */
  nodeBound?: boolean;
  /** The budget has room, and only its status has yet to say so. */
  lagging?: boolean;
}

/** Stamps bypass budgets, and a budget's status lags, so the run keeps its own account of budgets and limits. */
export class Capacity {
  readonly #fleet: Fleet;
  /** By workload UID. */
  readonly #claims = new Map<string, Claim>();
  /** Pods that were seen to fail, and may show Ready between two crashes. */
  readonly #harmed = new Set<string>();
  /** Many workloads in line ask about the same budget, so its room is kept until something changes. */
  readonly #rooms = new Map<DisruptionBudget, number>();

  constructor(fleet: Fleet) {
    this.#fleet = fleet;
    fleet.subscribe(() => this.#forgetRooms());
  }

  setClaim(uid: string, claim: Claim | undefined, harmed: Iterable<string> = []): void {
    if (claim) this.#claims.set(uid, claim);
    else this.#claims.delete(uid);
    for (const pod of harmed) this.#harmed.add(pod);
    this.#forgetRooms();
  }

  isFull({ workloads, pods }: Limits): boolean {
    const holders = this.#claimsWith().filter(holdsSlot);
    return holders.length >= workloads || allPodsAway(holders) >= pods;
  }

  /** With `own`, the answer supposes that claim in place of the asking workload's present one. */
  obstacleTo(need: Need, own?: Claim): Obstacle | undefined {
    const claims = this.#claimsWith(own);
    return (
      aloneObstacle(need, claims) ??
      limitObstacle(need, claims.filter(holdsSlot)) ??
      this.#neighbourObstacle(need, claims) ??
      this.#budgetObstacle(need, own)
    );
  }

  /** An entry for each new pod that the run is waiting for, or is about to. */
  underWay(own?: Claim): Replacement[] {
    const replacements: Replacement[] = [];
    for (const claim of this.#claimsWith(own)) {
      for (let count = isBusy(claim) ? podsAway(claim) : 0; count > 0; count--) replacements.push(claim);
    }
    return replacements;
  }

  /** How many more of the budget's pods can go. */
  room(budget: DisruptionBudget, own?: Claim): number {
    const known = own ? undefined : this.#rooms.get(budget);
    if (known !== undefined) return known;
    const sizes = new Map<string, number>();
    for (const { workload } of this.#under(budget, own)) sizes.set(workload.uid, workload.replicas);
    const trusts = (pod: Pod, owner: string): boolean => {
      const claim = owner === own?.workload.uid ? own : this.#claims.get(owner);
      return !this.#harmed.has(pod.metadata.uid) && (claim?.trusts(pod) ?? true);
    };
    const { ready, minimum } = budgetState(this.#fleet, budget, { trusts, sizes });
    if (!own) this.#rooms.set(budget, ready - minimum);
    return ready - minimum;
  }

  #forgetRooms(): void {
    if (this.#rooms.size > 0) this.#rooms.clear();
  }

  #claimsWith(own?: Claim): Claim[] {
    const claims = [...this.#claims.values()];
    const replaced = own && this.#claims.get(own.workload.uid);
    if (own) claims[replaced ? claims.indexOf(replaced) : claims.length] = own;
    return claims;
  }

  /** The claims that have pods away under a budget. Operators swap budgets in mid-run, so this is not stored. */
  #under(budget: DisruptionBudget, own?: Claim): Claim[] {
    return this.#claimsWith(own).filter(
      (claim) =>
        isBusy(claim) &&
        claim.workload.namespace === budget.metadata.namespace &&
        this.#fleet.selectsAny(budget, claim.workload.pods),
    );
  }

  #neighbourObstacle({ workload, method }: Need, claims: Claim[]): Obstacle | undefined {
    const { namespace, uid, operator } = workload;
    const isNeighbour = (claim: Claim): boolean =>
      isBusy(claim) && claim.workload.namespace === namespace && claim.workload.uid !== uid;
    // An operator may take its budget away while one member is down, as Rook does.
    if (operator && claims.some((claim) => isNeighbour(claim) && claim.workload.operator?.uid === operator.uid)) {
      return { what: `the other workloads of ${operator.kind} ${operator.name}`, ours: true };
    }
    const quota = method === "surge" ? fullQuota(this.#fleet, workload) : undefined;
    return quota === undefined ? undefined : { what: `room, as ${quota}`, ours: claims.some(isNeighbour) };
  }

  #budgetObstacle({ method, pods }: Need, own?: Claim): Obstacle | undefined {
    const budgets = this.#fleet.budgetsOver(pods);
    const isOurs = (budget: DisruptionBudget): boolean => this.#under(budget, own).length > 0;
    if (method === "evict" && budgets.length > 1) {
      const what = `one of the overlapping budgets ${listSome(budgets.map(budgetKey))} to go`;
      return { what, ours: budgets.some(isOurs) };
    }
    const lost = { evict: 1, surge: 0, recreate: pods.length }[method];
    for (const budget of budgets) {
      const hasRoom = this.room(budget, own) >= lost;
      if (hasRoom && (method !== "evict" || admitsEviction(budget))) continue;
      return { what: `budget ${budgetKey(budget)}`, ours: isOurs(budget), lagging: hasRoom };
    }
    return undefined;
  }
}

const isBusy = ({ slots }: Claim): boolean => slots.length > 0;
const holdsSlot = (claim: Claim): boolean => isBusy(claim) || claim.keepsSlot;

/** While a webhook's backend is down, the pods that others make are not injected. */
function aloneObstacle({ workload, alone }: Need, claims: Claim[]): Obstacle | undefined {
  const inTheWay = claims.find(
    (claim) => claim.workload.uid !== workload.uid && (claim.alone || (alone && holdsSlot(claim))),
  );
  if (!inTheWay) return undefined;
  return { what: `${(inTheWay.alone ? inTheWay.workload : workload).key} to be restarted alone`, ours: true };
}

function limitObstacle({ workload, method, pods, limits }: Need, holders: Claim[]): Obstacle | undefined {
  // A workload that is larger than a limit goes by itself.
  if (holders.length === 0) return undefined;
  const others = holders.filter((claim) => claim.workload.uid !== workload.uid);
  const more = method === "recreate" ? pods.length : 1;
  if (others.length >= limits.workloads || allPodsAway(holders) + more > limits.pods)
    return { what: "a slot", ours: true };
  if (limits.podsPerNode === Infinity) return undefined;
  const slots = holders.flatMap((claim) => claim.slots);
  const crowded = [...Map.groupBy(pods, ({ spec }) => spec.nodeName)].find(([node, leaving]) => {
    const already = slots.filter((each) => each === node).length;
    return already > 0 && already + (method === "recreate" ? leaving.length : 1) > limits.podsPerNode;
  });
  return crowded && { what: `a slot on node ${crowded[0]}`, ours: true, nodeBound: true };
}

/** A surge lists the node of each old pod, but replaces one at a time. A kept slot stands for one pod. */
const podsAway = ({ method, slots }: Claim): number => (method === "surge" ? 1 : Math.max(1, slots.length));
const allPodsAway = (claims: Claim[]): number => claims.reduce((sum, claim) => sum + podsAway(claim), 0);
