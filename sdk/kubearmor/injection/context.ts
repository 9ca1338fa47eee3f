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

/** An operator's next pod gets no profile, and either a label that says why, or not even that. */
export type LoopVerdict = "labelled" | "untouched";

export interface Loops {
  verdictOn(metadata: NewMetadata): LoopVerdict | undefined;
}

/** All that a decision takes from the cluster. */
export interface DecisionContext {
  nodes: NodeIndex;
  volumes: Volumes;
  mixedNodes: MixedNodes;
  pools: Pools;
  /** Only the running controller knows them. */
  loops?: Loops;
  now: number;
}
