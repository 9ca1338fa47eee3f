// The status that a kubelet would write for a pod whose containers are all in one state.

export type ContainerState =
  | { is: "waiting"; reason: string; message?: string }
  | { is: "running"; ready: boolean }
  | { is: "crashed"; message?: string }
  | { is: "exited"; code: number };

export interface PodState {
  containers: ContainerState;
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
      return ended(containers.code);
  }
}

/** A strategic merge patch of the status. */
export function podStatus(pod: any, { containers, restarts, address, nodeAddress, startTime }: PodState) {
  const ready = containers.is === "running" && containers.ready;
  const hasCrashed = containers.is === "crashed" || restarts > 0;
  const statusOf = ({ name, image }: any) => ({
    name,
    image,
    imageID: "",
    ready,
    started: containers.is === "running",
    restartCount: restarts,
    state: stateOf(containers, name),
    lastState: hasCrashed ? ended(1, containers.is === "crashed" ? containers.message : undefined) : {},
  });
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
