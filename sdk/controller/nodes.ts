import { type Agent, agentOf, fitnessOf, nodeMeantFor } from "../injectors/kubearmor/fitness.ts";
import { NodeIndex } from "../injectors/kubearmor/node-index.ts";
import type { Clock } from "../model/clock.ts";
import { SECOND } from "../model/duration.ts";
import type { Node, Pod } from "../model/kubernetes.ts";
import { controllerOf } from "../plan/pod.ts";

/** A rollout deletes an agent before it makes the next. For this long the node is not taken to have none. */
const BETWEEN_AGENTS = 30 * SECOND;

interface AgentPod extends Agent {
  uid: string;
  goneAt?: number;
}

/** Keeps a NodeIndex in step with the events of nodes and of agents' pods, and with the passing of time. */
export class NodeTracker {
  readonly index = new NodeIndex();
  readonly #clock: Clock;
  /** The node's name, by the UID of a node or of an agent's pod. */
  readonly #names = new Map<string, string>();
  /** By node. */
  readonly #agents = new Map<string, AgentPod>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  setNode(node: Node): void {
    const { name, uid } = node.metadata;
    this.#names.set(uid, name);
    this.index.set(node, fitnessOf(node, this.#agents.get(name), this.#clock.now()));
  }

  deleteNode(uid: string): void {
    const name = this.#forget(uid);
    // A fresh list brings a node's successor of the same name before it takes the old one away.
    if (this.index.get(name)?.node.metadata.uid === uid) this.index.delete(name);
  }

  setAgent(pod: Pod): void {
    const name = nodeMeantFor(pod);
    if (name === undefined || controllerOf(pod)?.kind !== "DaemonSet") return;
    const { uid } = pod.metadata;
    const [agent, former] = [agentOf(pod), this.#agents.get(name)];
    this.#names.set(uid, name);
    // Of two agents on a node, as while one install takes over from another, the Ready one counts.
    if (former && former.uid !== uid && former.unreadySince === undefined && agent.unreadySince !== undefined) return;
    this.#agents.set(name, { uid, ...agent });
    this.#judge(name);
  }

  deleteAgent(uid: string): void {
    const name = this.#forget(uid);
    if (this.#agents.get(name)?.uid !== uid) return;
    this.#agents.set(name, { uid, unreadySince: 0, goneAt: this.#clock.now() });
    this.#judge(name);
  }

  /** Judges again the nodes whose agents are not Ready, since how long that lasts decides what they are. */
  tick(): void {
    for (const [name, { unreadySince, goneAt = Infinity }] of this.#agents) {
      if (this.#clock.now() - goneAt >= BETWEEN_AGENTS) this.#agents.delete(name);
      if (unreadySince !== undefined) this.#judge(name);
    }
  }

  #judge(name: string): void {
    const known = this.index.get(name);
    if (known) this.setNode(known.node);
  }

  #forget(uid: string): string {
    const name = this.#names.get(uid) ?? "";
    this.#names.delete(uid);
    return name;
  }
}
