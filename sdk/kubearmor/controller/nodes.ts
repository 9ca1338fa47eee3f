import { controllerOf } from "../../fleet/pod.ts";
import type { Clock } from "../../model/clock.ts";
import { SECOND } from "../../model/duration.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";
import { type Agent, agentOf, fitnessOf, nodeMeantFor } from "../injection/fitness.ts";
import { NodeIndex } from "../injection/node-index.ts";
import { declaredEnforcer, type Pools } from "../injection/pools.ts";
import { type Hold, holdOf, isStranded, startupTaintOf } from "../injection/startup-taint.ts";

/** A rollout deletes an agent before it makes the next. For this long the node is not taken to have none. */
const BETWEEN_AGENTS = 30 * SECOND;

interface AgentPod extends Agent {
  goneAt?: number;
  startupTaint?: string;
}

/** Keeps a NodeIndex in step with the events of nodes and of agents' pods, and with the passing of time. */
export class NodeTracker {
  readonly index = new NodeIndex();
  readonly #clock: Clock;
  readonly #pools: Pools;
  /** The node's name, by the UID of a node or of an agent's pod. */
  readonly #names = new Map<string, string>();
  /** By node, and then by UID. A node has two while one install takes over from another. */
  readonly #agents = new Map<string, Map<string, AgentPod>>();

  constructor(clock: Clock, pools: Pools = []) {
    this.#clock = clock;
    this.#pools = pools;
  }

  setNode(node: Node): void {
    const { name, uid } = node.metadata;
    if (!this.#names.has(uid)) this.#awaitAgent(node);
    this.#names.set(uid, name);
    this.index.set(node, fitnessOf(node, this.#bestAgent(name), this.#clock.now(), this.#pools));
  }

  /** Other DaemonSets may make their pods for a new node before its agent exists, so a starting agent is assumed there. */
  #awaitAgent({ metadata: { name, uid, labels, creationTimestamp = "" } }: Node): void {
    const created = Date.parse(creationTimestamp);
    const isNew = this.#clock.now() - created < BETWEEN_AGENTS;
    if (!isNew || this.#agents.has(name) || declaredEnforcer(this.#pools, labels) !== "apparmor") return;
    this.#agents.set(name, new Map([[uid, { unreadySince: created, goneAt: created }]]));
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
    this.#names.set(uid, name);
    const agent = { ...agentOf(pod), startupTaint: startupTaintOf(pod) };
    if (agent.startupTaint) this.index.startupTaints.add(agent.startupTaint);
    this.#agents.set(name, (this.#agents.get(name) ?? new Map<string, AgentPod>()).set(uid, agent));
    this.#judge(name);
  }

  deleteAgent(uid: string): void {
    const name = this.#forget(uid);
    const agents = this.#agents.get(name);
    agents?.set(uid, { ...agents.get(uid), unreadySince: 0, goneAt: this.#clock.now() });
    this.#judge(name);
  }

  /** Judges again the nodes whose agents are not Ready, since how long that lasts decides what they are. */
  tick(): void {
    for (const [name, agents] of this.#agents) {
      if (agents.values().every(({ unreadySince }) => unreadySince === undefined)) continue;
      for (const [uid, { goneAt = Infinity }] of agents) {
        if (this.#clock.now() - goneAt >= BETWEEN_AGENTS) agents.delete(uid);
      }
      if (agents.size === 0) this.#agents.delete(name);
      this.#judge(name);
    }
    const all = this.#agents.values().flatMap((agents) => agents.values());
    this.index.startupTaints = new Set(all.flatMap(({ startupTaint }) => (startupTaint ? [startupTaint] : [])));
  }

  /** The nodes that have kept the startup taint for too long. */
  stranded(): Hold[] {
    if (this.index.startupTaints.size === 0) return [];
    const holds = this.index.nodes().flatMap((node) => {
      const best = this.#bestAgent(node.metadata.name);
      const agent = best && { isReady: best.unreadySince === undefined, since: best.unreadySince };
      const hold = holdOf(node, this.index.startupTaints, agent, this.#clock.now());
      return hold ? [hold] : [];
    });
    return holds.filter(isStranded).toArray();
  }

  /** The node's Ready agent, or else the one that has been unready for the least time. */
  #bestAgent(name: string): Agent | undefined {
    const since = ({ unreadySince = Number.MAX_VALUE }: Agent): number => unreadySince;
    return [...(this.#agents.get(name)?.values() ?? [])].sort((a, b) => since(b) - since(a))[0];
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
