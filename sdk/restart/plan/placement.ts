/** Whether a workload's next pod has somewhere to go, and at whose cost. */
import type { Fleet } from "../../fleet/fleet.ts";
import type { Counted } from "../../fleet/node-load.ts";
import { conditionOf, isTerminating } from "../../fleet/pod.ts";
import { addTo, largest, requestsOf, type Amounts } from "../../fleet/resources.ts";
import { isKind, startsBeforeStop, type Workload } from "../../fleet/workload.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";
import type { Method } from "../../model/report.ts";
import { listSome } from "../../model/wording.ts";
import { constraintsOn, type Constraint, type Moment } from "./constraints.ts";
import { newPodOf, tiesOf, whyClosed, type NewPod, type PlacementFacts, type Tie } from "./new-pod.ts";

export interface Unplaced {
  /** No node would take it; or one would, if it had room; or the scheduler would make room by removing other pods. */
  kind: "no-node" | "no-room" | "preempts";
  /** A clause that follows "as" in a sentence. */
  cause: string;
}

/** The cluster at one moment of a step. */
interface View extends Moment {
  counted: Counted;
  /** The old pods whose room is free by then. */
  freed: readonly Pod[];
  /** Pods that wait for a node are taken to get any free room first. */
  waitingGoFirst?: boolean;
}

/** One new pod to place, while `rivals` other new pods, none larger than `rivalSize`, may get to a node first. */
interface Attempt {
  leaving: readonly Pod[];
  ties: Tie[];
  rivals: number;
  rivalSize: Amounts;
}

const EVERY_POD: Counted = { priority: -Infinity, terminating: true };
const DAEMON_TOLERATIONS = [{ key: "node.kubernetes.io/unschedulable", operator: "Exists" }];

/** Predicts what the scheduler would do for one workload and method. An instance is valid until the fleet changes. */
export class Placement {
  readonly #facts: PlacementFacts;
  readonly #fleet: Fleet;
  readonly #workload: Workload;
  readonly #method: Method;
  readonly #pod: NewPod;
  readonly #constraints: Constraint[];
  /** A new pod fits without any old pod's room, so the other pods need no check unless they are tied to nodes. */
  #fitsRegardless = false;

  constructor(facts: PlacementFacts, workload: Workload, method: Method) {
    this.#facts = facts;
    this.#fleet = facts.fleet;
    this.#workload = workload;
    this.#method = method;
    this.#pod = newPodOf(facts, workload);
    const { spec } = this.#pod;
    if (isKind(workload, "DaemonSet")) spec.tolerations?.push(...DAEMON_TOLERATIONS);
    this.#constraints = constraintsOn({ fleet: this.#fleet, workload, spec, newRevision: method !== "evict" });
  }

  /** `evicted` is the pod to be replaced by an eviction; `rivals` are the requests of other new pods on their way. */
  obstacle(evicted?: Pod, rivals: readonly Amounts[] = []): Unplaced | undefined {
    const { volumes, resourceClaims, affinity } = evicted?.spec ?? {};
    if (this.#fitsRegardless && rivals.length === 0 && !(volumes ?? resourceClaims ?? affinity)) return undefined;
    const attempt = this.#attempt(evicted, rivals);
    return this.#roomObstacle(attempt) ?? this.#deviceRival(attempt);
  }

  #roomObstacle(attempt: Attempt): Unplaced | undefined {
    const { leaving } = attempt;
    const settled: View = {
      leaving,
      freed: leaving,
      counted: { priority: -Infinity, terminating: false },
      isGone: (pod) => isTerminating(pod) || leaving.includes(pod),
    };
    const atOnce = this.#atOnce(attempt);
    const fitsAtOnce = this.#fits(attempt, atOnce);
    if (fitsAtOnce && atOnce.freed.length === 0) {
      this.#fitsRegardless = this.#constraints.length === 0;
      return undefined;
    }
    const preempts = fitsAtOnce ? undefined : this.#preemption(attempt, atOnce);
    if (preempts) return preempts;
    if (!this.#fits(attempt, settled)) return this.#explain(attempt, settled);
    return this.#waitingPod(attempt, settled);
  }

  /** Why an old pod's successor could not go to the old pod's node. */
  whyCannotReturn({ spec }: Pod): string | undefined {
    const node = this.#fleet.node(spec.nodeName);
    return node && whyClosed(this.#pod.spec, node);
  }

  #attempt(evicted: Pod | undefined, others: readonly Amounts[]): Attempt {
    const { pods, replicas } = this.#workload;
    const leaving = { surge: [], recreate: pods, evict: evicted ? [evicted] : [] }[this.#method];
    // A surge starts each later pod while the old ones still stop, which matters only if it may preempt then.
    const later = replicas > 1 && this.#mayPreempt() ? replicas - 1 : 0;
    const own = { surge: later, recreate: Math.max(0, replicas - 1), evict: 0 }[this.#method];
    return {
      leaving,
      ties: tiesOf(this.#facts, this.#workload, evicted),
      rivals: others.length + own,
      rivalSize: largest(own > 0 ? [...others, this.#pod.requests] : others),
    };
  }

  /**
   * The cluster as the scheduler first sees it for the new pod. A waiting pod may be bound to room that has only just
   * come free, and a new pod of higher priority would then preempt.
   */
  #atOnce({ leaving }: Attempt): View {
    const freed = this.#method === "evict" && startsBeforeStop(this.#workload) ? [] : leaving;
    return {
      leaving,
      freed,
      counted: EVERY_POD,
      waitingGoFirst: this.#mayPreempt(),
      isGone: (pod) => freed.includes(pod),
    };
  }

  #mayPreempt(): boolean {
    const { spec, preemptsBelow } = this.#pod;
    return !spec.nodeName && this.#fleet.knowsRoom && preemptsBelow > this.#fleet.load.lowestPriority;
  }

  /** The workload's present nodes come first, which spares most workloads a walk over the cluster. */
  *#nodes({ leaving }: Attempt): Generator<Node> {
    const tried = new Set<Node>();
    const isDaemon = isKind(this.#workload, "DaemonSet");
    for (const pods of isDaemon ? [leaving] : [leaving, this.#workload.pods]) {
      for (const pod of pods) {
        const node = this.#fleet.node(pod.spec.nodeName);
        if (node && !tried.has(node) && tried.add(node)) yield node;
      }
    }
    if (!isDaemon) yield* this.#fleet.all("Node").filter((node) => !tried.has(node));
  }

  #isOpen({ ties }: Attempt, node: Node): boolean {
    return whyClosed(this.#pod.spec, node) === undefined && ties.every((tie) => tie.allows(node));
  }

  #candidates(attempt: Attempt, view: View): IteratorObject<Node> {
    return this.#nodes(attempt).filter(
      (node) => this.#isOpen(attempt, node) && this.#constraints.every((each) => each.allows(node, view)),
    );
  }

  #free(node: Node, { counted, freed, waitingGoFirst }: View): Amounts | undefined {
    const free = this.#fleet.load.freeOn(node, counted);
    if (!free) return undefined;
    for (const { spec } of freed) if (spec.nodeName === node.metadata.name) addTo(free, requestsOf(spec));
    for (const { spec } of waitingGoFirst ? this.#fleet.load.pending.values() : []) {
      if (!fitsIn(free, this.#pod.requests)) break;
      if (fitsIn(free, requestsOf(spec)) && !whyClosed(spec, node)) addTo(free, requestsOf(spec), -1);
    }
    return free;
  }

  /** Whether a place is left even if each rival goes where it does most harm. */
  #fits(attempt: Attempt, view: View): boolean {
    let places = 0;
    return this.#candidates(attempt, view).some((node) => {
      places += rivalsToFill(this.#free(node, view), this.#pod.requests, attempt.rivalSize);
      return places > attempt.rivals;
    });
  }

  #preemption(attempt: Attempt, atOnce: View): Unplaced | undefined {
    if (!this.#mayPreempt()) return undefined;
    const priority = this.#pod.preemptsBelow;
    const cleared: View = {
      ...atOnce,
      counted: { priority, terminating: true },
      waitingGoFirst: false,
      isGone: (pod) => atOnce.isGone(pod) || (pod.spec.priority ?? 0) < priority,
    };
    const placesOn = (node: Node, view: View): number =>
      this.#constraints.every((each) => each.allows(node, view))
        ? rivalsToFill(this.#free(node, view), this.#pod.requests, largest([attempt.rivalSize, this.#pod.requests]))
        : 0;
    const node = this.#candidates(attempt, cleared).find((each) => placesOn(each, cleared) > placesOn(each, atOnce));
    const cause = `no node has room for its new pod, which would preempt a pod of lower priority on ${node?.metadata.name}`;
    return node && { kind: "preempts", cause };
  }

  /** A pod that already waits for room is ahead in the scheduler's queue, and would take what the old pod frees. */
  #waitingPod(attempt: Attempt, settled: View): Unplaced | undefined {
    const nodes = attempt.leaving.flatMap((pod) => this.#fleet.node(pod.spec.nodeName) ?? []);
    if (!nodes.some((node) => node.status?.allocatable)) return undefined;
    const takesRoom = ({ spec }: Pod): boolean =>
      nodes.some((node) => !whyClosed(spec, node) && fitsIn(this.#free(node, settled), requestsOf(spec)));
    const waiting = [...this.#fleet.load.pending.values().filter((pod) => lacksRoom(pod) && takesRoom(pod))];
    const [first] = waiting;
    const rivalSize = largest([attempt.rivalSize, ...waiting.map(({ spec }) => requestsOf(spec))]);
    const contested = { ...attempt, rivalSize, rivals: attempt.rivals + waiting.length };
    // Where there is room without the old pod's, the waiting pods have been offered it already.
    if (!first || this.#fits(contested, settled) || this.#fits(attempt, { ...settled, freed: [] })) return undefined;
    const { namespace, name } = first.metadata;
    return { kind: "no-room", cause: `pod ${namespace}/${name} waits for room, and would take the old pod's` };
  }

  /** A pod that already waits for a device may take the one that the old pod gives up. */
  #deviceRival({ leaving }: Attempt): Unplaced | undefined {
    const nodes = leaving.flatMap(({ spec }) => (spec.resourceClaims?.length && this.#fleet.node(spec.nodeName)) || []);
    if (nodes.length === 0) return undefined;
    const rival = this.#fleet.load.pending
      .values()
      .find(
        (pod) =>
          pod.spec.resourceClaims?.length && isUnschedulable(pod) && nodes.some((node) => !whyClosed(pod.spec, node)),
      );
    const { namespace, name } = rival?.metadata ?? {};
    return (
      rival && { kind: "no-room", cause: `pod ${namespace}/${name} waits for a device, and may take the old pod's` }
    );
  }

  #explain(attempt: Attempt, view: View): Unplaced {
    const candidates = [...this.#candidates(attempt, view)];
    if (candidates.length > 0) {
      const lacks = candidates.flatMap((node) => lacking(this.#free(node, view), this.#pod.requests));
      const short = lacks.length > 0 ? ` (too little ${listSome([...new Set(lacks)])})` : "";
      return { kind: "no-room", cause: `no node has room for its new pod${short}` };
    }
    const open = this.#nodes(attempt).filter((node) => this.#isOpen(attempt, node));
    const violated = new Set(open.map((node) => this.#constraints.find((each) => !each.allows(node, view))?.name));
    if (violated.size > 0) return { kind: "no-node", cause: `no node is left by ${[...violated].join(" and ")}` };
    return { kind: "no-node", cause: this.#whyNoneIsOpen(attempt) };
  }

  #whyNoneIsOpen(attempt: Attempt): string {
    const [own] = this.#nodes(attempt);
    const closed = own && `node ${own.metadata.name} ${whyClosed(this.#pod.spec, own) ?? "is not one of them"}`;
    const [tie] = attempt.ties;
    const cause = tie?.name ?? "no schedulable node matches its node selector and tolerations";
    return closed ? `${cause}, and ${closed}` : cause;
  }
}

/** How many rivals it takes until `needs` no longer fits in `free`; none if it does not fit now. */
function rivalsToFill(free: Amounts | undefined, needs: Amounts, rival: Amounts): number {
  let fewest = Infinity;
  for (const name in free && needs) {
    if (!needs[name]) continue;
    const spare = (free?.[name] ?? 0) - needs[name];
    if (spare < 0) return 0;
    if (rival[name]) fewest = Math.min(fewest, Math.floor(spare / rival[name]) + 1);
  }
  return fewest;
}

const fitsIn = (free: Amounts | undefined, needs: Amounts): boolean => rivalsToFill(free, needs, {}) > 0;

function lacking(free: Amounts | undefined, needs: Amounts): string[] {
  const short = Object.entries(needs).filter(([name, amount]) => free && amount > 0 && (free[name] ?? 0) < amount);
  return short.map(([name]) => (name === "pods" ? "space for pods" : name));
}

function isUnschedulable(pod: Pod): boolean {
  return conditionOf(pod, "PodScheduled")?.reason === "Unschedulable";
}

function lacksRoom(pod: Pod): boolean {
  return /Insufficient|Too many pods/.test(conditionOf(pod, "PodScheduled")?.message ?? "");
}
