import type { Node, Pod } from "../model/kubernetes.ts";
import { isFinished, isTerminating } from "./pod.ts";
import { addTo, amountsOf, requestsOf, type Amounts } from "./resources.ts";

/** Which pods' requests count: those of at least `priority`, and terminating ones only if `terminating` is set. */
export interface Counted {
  priority: number;
  terminating: boolean;
}

/** The requests of a node's pods that have one priority, and are all terminating or all not. */
interface Share extends Counted {
  requests: Amounts;
}

/** What the pods on each node ask for, kept as sums so that no question walks the pods. */
export class NodeLoad {
  /** The pods that wait for a node, by UID. */
  readonly pending = new Map<string, Pod>();
  /** No pod has had a lower priority, so a pod with this one preempts nobody. */
  lowestPriority = Infinity;
  readonly #shares = new Map<string, Share[]>();
  readonly #allocatable = new WeakMap<object, Amounts>();

  constructor(pods: Iterable<Pod>) {
    for (const pod of pods) this.add(pod);
  }

  add(pod: Pod): void {
    if (!pod.spec.nodeName && !isFinished(pod) && !isTerminating(pod)) this.pending.set(pod.metadata.uid, pod);
    this.#count(pod, 1);
  }

  remove(pod: Pod): void {
    this.pending.delete(pod.metadata.uid);
    this.#count(pod, -1);
  }

  /** Undefined for a node that does not say what it has. */
  freeOn({ metadata, status }: Node, counted: Counted): Amounts | undefined {
    if (!status?.allocatable) return undefined;
    const allocatable = this.#allocatable.get(status) ?? amountsOf(status.allocatable);
    this.#allocatable.set(status, allocatable);
    const free = { ...allocatable };
    for (const { priority, terminating, requests } of this.#shares.get(metadata.name) ?? []) {
      if (priority >= counted.priority && (counted.terminating || !terminating)) addTo(free, requests, -1);
    }
    return free;
  }

  #count(pod: Pod, times: 1 | -1): void {
    // The scheduler keeps room for a pod that has preempted others.
    const node = pod.spec.nodeName ?? pod.status?.nominatedNodeName;
    if (node === undefined || isFinished(pod)) return;
    const { priority = 0 } = pod.spec;
    const terminating = isTerminating(pod);
    const shares = this.#shares.get(node) ?? [];
    this.#shares.set(node, shares);
    let share = shares.find((each) => each.priority === priority && each.terminating === terminating);
    if (!share) shares.push((share = { priority, terminating, requests: {} }));
    addTo(share.requests, requestsOf(pod.spec), times);
    this.lowestPriority = Math.min(this.lowestPriority, priority);
  }
}
