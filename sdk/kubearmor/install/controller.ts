/** Waits for the controller's pods, and says which argument to change if they do not come. */
import { conditionOf, isReady, isTerminating } from "../../fleet/pod.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { milliseconds, MINUTE } from "../../model/duration.ts";
import { CONTROLLER_APP } from "../../model/installation.ts";
import type { Controller, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { command, excerpt } from "../../model/wording.ts";
import { waitUntilClear } from "./obstacles.ts";
import type { Progress } from "./progress.ts";

export interface ControllerWait {
  namespace: string;
  readyTimeout: string;
}

const PULL_ERRORS = /^(?:ErrImage|ImagePullBackOff|InvalidImageName)/;
/** How long an image may fail to be pulled, which is enough for the kubelet's first few tries. */
const PULL_TIMEOUT = MINUTE;

const IMAGE_ADVICE = "Set images.node to a Node.js image that the nodes can pull, and check imagePullSecrets.";

export async function awaitController(
  cluster: Cluster,
  { namespace, readyTimeout }: ControllerWait,
  { log, signal }: Progress,
): Promise<void> {
  log.status("Waiting for the controller's pods");
  let unpulledSince: number | undefined;
  const obstacle = async (): Promise<string | undefined> => {
    const deployment = await cluster.get<Controller>(RESOURCES.Deployment, { namespace, name: CONTROLLER_APP });
    if (deployment && isRolledOut(deployment)) return undefined;
    const labelSelector = `${KUBEARMOR_APP_LABEL}=${CONTROLLER_APP}`;
    const pods = (await cluster.list<Pod>(RESOURCES.Pod, { namespace, labelSelector })).filter(
      (pod) => !isTerminating(pod),
    );
    const serving = pods.some(isReady) ? " The pods that are Ready keep serving the webhook." : "";
    const unpulled = pods.map(pullError).find(Boolean);
    if (!unpulled) return `the controller is not ready: ${trouble(pods, deployment)}.${serving}`;

    const cause = `the controller's image cannot be pulled (${unpulled}). ${IMAGE_ADVICE}${serving}`;
    unpulledSince ??= Date.now();
    if (Date.now() - unpulledSince < Math.max(PULL_TIMEOUT, milliseconds(readyTimeout) / 5)) return cause;
    throw new Error(`Gave up: ${cause}`);
  };
  await waitUntilClear(obstacle, readyTimeout, signal);
}

function isRolledOut({ metadata, spec, status }: Controller): boolean {
  const { observedGeneration, replicas, updatedReplicas, availableReplicas } = (status ?? {}) as Record<string, number>;
  const counts = [replicas, updatedReplicas, availableReplicas];
  return observedGeneration === metadata.generation && counts.every((count) => count === spec.replicas);
}

function pullError({ spec, status }: Pod): string | undefined {
  const { reason = "", message } = status?.containerStatuses?.[0]?.state?.waiting ?? {};
  return PULL_ERRORS.test(reason) ? excerpt(`${spec.containers[0]?.image}: ${message ?? reason}`) : undefined;
}

function trouble(pods: Pod[], deployment: Controller | undefined): string {
  const pod = pods.find((each) => !isReady(each));
  if (!pod) {
    const refusal = deployment?.status?.conditions?.find(({ type }) => type === "ReplicaFailure");
    return excerpt(refusal?.message ?? "its Deployment has not finished rolling");
  }
  const { namespace = "", name } = pod.metadata;
  return `pod ${name} ${symptom(pod)}; see ${command("kubectl", "describe", "pod", "-n", namespace, name)}`;
}

function symptom(pod: Pod): string {
  const [container] = pod.status?.containerStatuses ?? [];
  if (container?.lastState?.terminated?.reason === "OOMKilled")
    return "runs out of memory, so raise controller.resources";
  const said = container ? container.state?.waiting?.reason : conditionOf(pod, "PodScheduled")?.message;
  return said ? `waits (${excerpt(said)})` : "is not Ready";
}
