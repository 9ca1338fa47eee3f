import type { NewMetadata, NodeSelector } from "../../model/kubernetes.ts";
import type { NodeIndex } from "./node-index.ts";
import type { Pools } from "./pools.ts";

export type MixedNodes = "skip" | "steer";

export interface Volumes {
  /** The claim's PersistentVolume, if it has one yet. */
  boundTo(namespace: string, claim: string): { nodes?: NodeSelector } | undefined;
  /** Whether any volume that is tied to nodes is waiting for a claim. */
  anyFreeAndTied(): boolean;
}

/**
 * How a loop is broken: the operator's next pod gets no profile, and is either labelled to say so or not changed at
 * all.
 */
export type LoopVerdict = "labelled" | "untouched";

export interface Loops {
  verdictOn(metadata: NewMetadata): LoopVerdict | undefined;
}

/** All that the controller's decision on a pod depends on, apart from the pod. */
export interface DecisionContext {
  nodes: NodeIndex;
  volumes: Volumes;
  mixedNodes: MixedNodes;
  pools: Pools;
  /** Absent in a plan, since only the running controller sees operators recreate their pods. */
  loops?: Loops;
  now: number;
}
