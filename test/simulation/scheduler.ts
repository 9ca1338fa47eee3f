import { requiredNode } from "./controllers/daemon-set.ts";
import { isLive, isUnreachable } from "./pods.ts";
import type { Store } from "./store.ts";

const cpuOf = (pod: any): number =>
  pod.spec.containers.reduce((sum, { resources }) => sum + (Number(resources?.requests?.cpu) || 0), 0);
const priorityOf = (pod: any): number => pod.spec.priority ?? 0;

/** Goes round the nodes, and weighs only whole CPUs. A pod that fits nowhere preempts pods of lower priority. */
export class Scheduler {
  #store: Store;
  #preempt: (victim: any) => void;
  #nodes?: any[];
  #turn = 0;

  constructor(store: Store, preempt: (victim: any) => void) {
    this.#store = store;
    this.#preempt = preempt;
    store.listen("Node", () => (this.#nodes = undefined));
  }

  /** `nominated` is the node that is being cleared for it. */
  place(pod: any): { nodeName?: string; nominated?: string } {
    if (pod.spec.nodeName) return { nodeName: pod.spec.nodeName };
    const all = (this.#nodes ??= this.#store
      .all("Node")
      .filter((node) => !node.spec.unschedulable && !isUnreachable(node)));
    const required = requiredNode(pod);
    if (required && !this.#store.get("Node", { name: required })) return {};
    const first = required ? 0 : this.#turn++ % all.length;
    if (cpuOf(pod) === 0) return { nodeName: required ?? all[first]?.metadata.name };
    const nodes = required
      ? [this.#store.get("Node", { name: required })]
      : [...all.slice(first), ...all.slice(0, first)];
    const free = nodes.find((node) => this.#fits(pod, node, () => true));
    return free ? { nodeName: free.metadata.name } : { nominated: this.#clear(pod, nodes) };
  }

  #podsOn({ metadata }: any) {
    return this.#store.all("Pod").filter(({ spec }) => spec.nodeName === metadata.name);
  }

  /** Room that was cleared for a pod of higher priority is kept for it. */
  #fits(pod: any, node: any, stays: (other: any) => boolean) {
    const holdsRoom = (other: any) =>
      other.spec.nodeName
        ? other.spec.nodeName === node.metadata.name && stays(other)
        : other.status.nominatedNodeName === node.metadata.name && priorityOf(other) > priorityOf(pod);
    const used = this.#store.all("Pod").reduce((sum, other) => sum + (holdsRoom(other) ? cpuOf(other) : 0), 0);
    return used + cpuOf(pod) <= Number(node.status.allocatable?.cpu ?? Infinity);
  }

  /** As in Kubernetes, a lower pod that is already terminating is a victim like any other, and costs least. */
  #clear(pod: any, nodes: any[]) {
    const isLower = (other: any) => priorityOf(other) < priorityOf(pod) && cpuOf(other) > 0;
    const clearing = nodes.find((node) => this.#fits(pod, node, (other) => !isLower(other) || isLive(other)));
    const node = clearing ?? nodes.find((each) => this.#fits(pod, each, (other) => !isLower(other)));
    for (const victim of node ? this.#podsOn(node).filter((other) => isLower(other) && isLive(other)) : []) {
      if (!this.#fits(pod, node, (other) => !isLower(other) || isLive(other))) this.#preempt(victim);
    }
    return node?.metadata.name;
  }
}
