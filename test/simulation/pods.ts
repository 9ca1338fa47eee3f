/** Facts about pods and nodes. They are written apart from the product's, so that a mistake there is not repeated here. */

export const readyCondition = (pod: any) => pod.status?.conditions?.find(({ type }) => type === "Ready");
export const isLive = (pod: any) => pod !== undefined && pod.metadata.deletionTimestamp === undefined;
export const isServing = (pod: any) => isLive(pod) && readyCondition(pod)?.status === "True";
export const isRunning = (pod: any) => pod.status?.containerStatuses?.[0]?.state?.running !== undefined;

export const UNREACHABLE = { key: "node.kubernetes.io/unreachable", effect: "NoExecute" };
export const isUnreachable = (node: any) => node?.spec.taints?.some(({ key }) => key === UNREACHABLE.key) ?? false;

/** "namespace/name" of the workload, by the label that the simulation gives every pod of a fleet. */
export const workloadOf = (pod: any) => `${pod.metadata.namespace}/${pod.metadata.labels?.app}`;

/** When a serving pod counts as available. */
export const availableAt = (pod: any, minReadySeconds = 0) =>
  Date.parse(readyCondition(pod).lastTransitionTime) + minReadySeconds * 1000;

export function scaled(value: number | string, total: number, round: (share: number) => number) {
  return typeof value === "number" ? value : round((Number.parseInt(value) * total) / 100);
}
