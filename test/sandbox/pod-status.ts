// The status that a kubelet would write for a pod.
import { containerId } from "./kernel.ts";

export type ContainerState =
  | { is: "waiting"; reason: string; message?: string }
  | { is: "running"; ready: boolean }
  | { is: "crashed"; message?: string }
  | { is: "exited"; code: number; message?: string };

export interface PodState {
  containers: ContainerState;
  /** The containers of a running pod that are not well, by name. */
  ailing: Map<string, "unready" | "crashed">;
  restarts: number;
  address: string;
  nodeAddress: string;
  startTime: string;
}

export const timestamp = () => new Date().toISOString().replace(/\.\d+/, "");

const ended = (exitCode: number, message?: string) => ({
  terminated: { exitCode, reason: exitCode ? "Error" : "Completed", message, finishedAt: timestamp() },
});

function stateOf(containers: ContainerState, name: string) {
  switch (containers.is) {
    case "waiting":
      return { waiting: { reason: containers.reason, message: containers.message } };
    case "running":
      return { running: { startedAt: timestamp() } };
    case "crashed":
      return { waiting: { reason: "CrashLoopBackOff", message: `back-off 10s restarting failed container=${name}` } };
    case "exited":
      return ended(containers.code, containers.message);
  }
}

function containerStatus(pod: any, { name, image }: any, { containers: all, ailing, restarts }: PodState) {
  const ailments = { unready: { is: "running", ready: false }, crashed: { is: "crashed" } } as const;
  const own: ContainerState = all.is === "running" && ailing.has(name) ? ailments[ailing.get(name)!] : all;
  const crash = own.is === "crashed" ? own : undefined;
  return {
    name,
    image,
    imageID: "",
    containerID: own.is === "waiting" ? undefined : `containerd://${containerId(pod, name, restarts)}`,
    ready: own.is === "running" && own.ready,
    started: own.is === "running",
    restartCount: crash ? Math.max(restarts, 1) : restarts,
    state: stateOf(own, name),
    lastState: crash || restarts > 0 ? ended(1, crash?.message) : {},
  };
}

/** A strategic merge patch of the status. */
export function podStatus(pod: any, state: PodState) {
  const { containers, ailing, restarts, address, nodeAddress, startTime } = state;
  const ready = containers.is === "running" && containers.ready && ailing.size === 0;
  const statusOf = (container: any) => containerStatus(pod, container, state);
  const initStatusOf = (container: any) =>
    container.restartPolicy === "Always"
      ? statusOf(container)
      : { ...statusOf(container), ready: true, started: false, restartCount: 0, state: ended(0), lastState: {} };
  const condition = (type: string, holds: boolean) => ({
    type,
    status: holds ? "True" : "False",
    reason: holds ? null : "ContainersNotReady",
    lastTransitionTime: timestamp(),
  });
  const exitPhase = containers.is === "exited" && (containers.code ? "Failed" : "Succeeded");
  const podIP = pod.spec.hostNetwork ? nodeAddress : address;
  return {
    phase: exitPhase || (containers.is === "waiting" && restarts === 0 ? "Pending" : "Running"),
    startTime,
    hostIP: nodeAddress,
    podIP,
    podIPs: [{ ip: podIP }],
    conditions: [
      { ...condition("Initialized", true), lastTransitionTime: startTime },
      condition("ContainersReady", ready),
      condition("Ready", ready),
    ],
    containerStatuses: pod.spec.containers.map(statusOf),
    initContainerStatuses: pod.spec.initContainers?.map(initStatusOf),
  };
}
