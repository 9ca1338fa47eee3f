/** On a full node, a waiting pod can take the room of a stopped agent before the next agent exists. */
import type { Fleet } from "../../fleet/fleet.ts";
import { conditionOf, controllerOf, isLive, isReady } from "../../fleet/pod.ts";
import { type Amounts, requestsOf } from "../../fleet/resources.ts";
import { findWorkload, isMirror, workloadUidOf } from "../../fleet/workload.ts";
import { SECOND } from "../../model/duration.ts";
import type { Node, Pod } from "../../model/kubernetes.ts";

/** The resources of which the node has less left than is wanted. */
export function lacking(fleet: Fleet, node: Node, wanted: Amounts): string[] {
  const free = fleet.load.freeOn(node, { priority: -Infinity, terminating: false }) ?? {};
  return Object.entries(wanted).flatMap(([name, amount]) => (amount > Math.max(0, free[name] ?? Infinity) ? name : []));
}

/** A pod that preempts finds its own room. */
export function isUnplaced(pod: Pod): boolean {
  return conditionOf(pod, "PodScheduled")?.status === "False" && pod.status?.nominatedNodeName === undefined;
}

/** No eviction helps an agent that is kept off its node by anything else, such as a port that is taken. */
export function lacksRoom(fleet: Fleet, name: string, agent: Pod | undefined): boolean {
  const node = fleet.node(name);
  return !!node && !!agent && isUnplaced(agent) && lacking(fleet, node, requestsOf(agent.spec)).length > 0;
}

/** A pod that got the node after the old agent was told to stop, and whose eviction only puts things as they were. */
export function latecomerOn(fleet: Fleet, node: string, since: number): Pod | undefined {
  const isSince = (time: string | undefined): boolean => time === undefined || Date.parse(time) > since - SECOND;
  return fleet
    .podsOn(node)
    .filter((pod) => isLive(pod) && isSince(pod.status?.startTime) && canBeSpared(fleet, pod))
    .findLast((pod) => !isReady(pod) || !isSince(pod.metadata.creationTimestamp));
}

/** It will come back, can have written nothing that goes with it, and is not the only one of its workload that serves. */
function canBeSpared(fleet: Fleet, pod: Pod): boolean {
  const kind = controllerOf(pod)?.kind;
  if ([undefined, "DaemonSet"].includes(kind) || isMirror(pod)) return false;
  if (pod.status?.phase === "Pending") return true;
  if (kind === "Job" || pod.spec.volumes?.some((each) => each.emptyDir ?? each.ephemeral)) return false;
  const { pods = [] } = findWorkload(fleet, workloadUidOf(fleet, pod)) ?? {};
  return !isReady(pod) || pods.some((other) => other !== pod && isLive(other) && isReady(other));
}
