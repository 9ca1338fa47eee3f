import type {
  Condition,
  Container,
  ContainerStatus,
  KubeObject,
  Node,
  OwnerReference,
  Pod,
  PodSpec,
} from "../model/kubernetes.ts";

export function conditionOf(object: Pod | Node, type: string): Condition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function isTerminating(object: KubeObject): boolean {
  return object.metadata.deletionTimestamp !== undefined;
}

/** A terminating pod can still show Ready, but it serves nobody for long. */
export function isReady(object: Pod | Node): boolean {
  return !isTerminating(object) && conditionOf(object, "Ready")?.status === "True";
}

export function isFinished(pod: Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

export function isLive(pod: Pod): boolean {
  return !isTerminating(pod) && !isFinished(pod);
}

/** The statuses of all containers. Those of native sidecars are among the init containers'. */
export function containerStatuses(pod: Pod): ContainerStatus[] {
  return [...(pod.status?.initContainerStatuses ?? []), ...(pod.status?.containerStatuses ?? [])];
}

/** The containers that run for a pod's whole life: the regular ones and the native sidecars. */
export function runningContainers({ containers, initContainers }: PodSpec): Container[] {
  return initContainers
    ? [...containers, ...initContainers.filter(({ restartPolicy }) => restartPolicy === "Always")]
    : containers;
}

export function restartCount(pod: Pod): number {
  return containerStatuses(pod).reduce((sum, status) => sum + status.restartCount, 0);
}

export function controllerOf(object: KubeObject): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller);
}

/** The ordinal of a StatefulSet's pod. */
export function ordinalOf(pod: Pod): number {
  return Number(pod.metadata.name.slice(pod.metadata.name.lastIndexOf("-") + 1));
}
