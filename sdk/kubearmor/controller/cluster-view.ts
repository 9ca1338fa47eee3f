import { type Clock, sleep } from "../../model/clock.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import type { Node, PersistentVolume, Pod } from "../../model/kubernetes.ts";
import { AGENTS } from "../agents.ts";
import { LOOP_LABEL } from "../injection/comparing-operators.ts";
import type { DecisionContext } from "../injection/context.ts";
import type { Pools } from "../injection/pools.ts";
import type { Hold } from "../injection/startup-taint.ts";
import { log } from "./log.ts";
import { LoopDetector } from "./loops.ts";
import { NodeTracker } from "./nodes.ts";
import { VolumeIndex } from "./volumes.ts";

const TICK = 2 * SECOND;

/** What the controller knows of the cluster, from four watches. */
export class ClusterView {
  /** Undefined until everything has been read, and again once a watch is lost for good. */
  known: Pick<DecisionContext, "nodes" | "volumes" | "loops"> | undefined;
  /** The nodes that have kept the startup taint for too long. */
  stranded: Hold[] = [];
  readonly #cluster: Cluster;
  readonly #clock: Clock;
  readonly #pools: Pools;

  constructor(cluster: Cluster, clock: Clock, pools: Pools = []) {
    this.#pools = pools;
    this.#cluster = cluster;
    this.#clock = clock;
  }

  /** Never ends: a restart of the container would cure nothing that starting over here does not. */
  async follow(): Promise<never> {
    for (;;) {
      const stops: (() => void)[] = [];
      const error = await this.#watch(stops).catch((cause: unknown) => cause);
      this.known = undefined;
      for (const stop of stops) stop();
      log("error", "cannot follow the cluster, so pods are admitted unchanged", { error: messageOf(error) });
      await sleep(this.#clock, TICK);
    }
  }

  /** Resolves with the error that ended a watch. */
  async #watch(stops: (() => void)[]): Promise<Error> {
    const cluster = this.#cluster;
    const [nodes, volumes] = [new NodeTracker(this.#clock, this.#pools), new VolumeIndex()];
    const loops = new LoopDetector(this.#clock);
    let lost: Error | undefined;
    const handler = <T>(set: (object: T) => void, remove: (uid: string) => void) => ({
      set,
      delete: remove,
      fail: (error: Error) => void (lost = error),
    });
    const onAgent = handler<Pod>(nodes.setAgent.bind(nodes), nodes.deleteAgent.bind(nodes));
    const onNode = handler<Node>(nodes.setNode.bind(nodes), nodes.deleteNode.bind(nodes));
    const onVolume = handler<PersistentVolume>(volumes.set.bind(volumes), volumes.delete.bind(volumes));
    const onOperatorPod = handler<Pod>(loops.set.bind(loops), loops.delete.bind(loops));
    // One list at a time, which keeps the peak of memory down.
    stops.push(await cluster.watch(RESOURCES.Pod, AGENTS, onAgent));
    stops.push(await cluster.watch(RESOURCES.Node, {}, onNode));
    stops.push(await cluster.watch(RESOURCES.PersistentVolume, {}, onVolume));
    stops.push(await cluster.watch(RESOURCES.Pod, { labelSelector: LOOP_LABEL }, onOperatorPod));
    this.known = { nodes: nodes.index, volumes, loops };
    log("info", "the nodes are known");
    while (!lost) {
      await sleep(this.#clock, TICK);
      nodes.tick();
      loops.tick();
      this.#report(nodes.stranded());
    }
    return lost;
  }

  /** A node whose agent never came has no log of its own to say so. */
  #report(stranded: Hold[]): void {
    const said = new Map(this.stranded.map(({ node, reason }) => [node, reason]));
    for (const hold of stranded.filter(({ node, reason }) => said.get(node) !== reason)) {
      log("warn", "the startup taint keeps workloads off a node", { ...hold });
    }
    this.stranded = stranded;
  }
}
