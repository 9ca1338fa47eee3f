import type { Clock } from "../model/clock.ts";
import { MINUTE } from "../model/duration.ts";
import type { Node } from "../model/kubernetes.ts";
import type { Fleet } from "./fleet.ts";
import { isReady } from "./pod.ts";

/** A node counts as new for long enough that its agents and network plug-in can come up. */
const NEW_FOR = 10 * MINUTE;
const REMOVAL_TAINTS = /^(?:ToBeDeletedByClusterAutoscaler|karpenter\.sh\/disrupt)/;

/** On a node that is not steady, a pod's trouble may well be the node's. */
export type NodeState = "steady" | "new" | "leaving";

export function isNodeUp(fleet: Fleet, name: string | undefined): boolean {
  const node = fleet.node(name);
  return node !== undefined && isReady(node);
}

/** Whether the node is being drained, or is down or gone. */
export function isLeaving(fleet: Fleet, name: string | undefined): boolean {
  if (name === undefined) return false;
  const node = fleet.node(name);
  return !node || isUnsteady(node);
}

/** Whether somebody has cordoned it, or an autoscaler is taking it away. */
export function isBeingRemoved({ spec }: Node): boolean {
  return spec?.unschedulable === true || (spec?.taints ?? []).some(({ key }) => REMOVAL_TAINTS.test(key));
}

export function isUnsteady(node: Node): boolean {
  if (!isReady(node) || isBeingRemoved(node)) return true;
  return (node.spec?.taints ?? []).some(({ key }) => key.startsWith("node.kubernetes.io/"));
}

/** Returns a function that gives a node's state. Only a node that joins after this call is ever new. */
export function trackNodes(fleet: Fleet, clock: Clock): (name: string | undefined) => NodeState {
  const joinedAt = new Map(fleet.all("Node").map(({ metadata }) => [metadata.uid, -Infinity]));
  fleet.subscribe((kind, { metadata }) => {
    if (kind === "Node" && !joinedAt.has(metadata.uid)) joinedAt.set(metadata.uid, clock.now());
  });
  return (name) => {
    if (isLeaving(fleet, name)) return "leaving";
    const joined = joinedAt.get(fleet.node(name)?.metadata.uid ?? "") ?? -Infinity;
    return clock.now() - joined < NEW_FOR ? "new" : "steady";
  };
}
