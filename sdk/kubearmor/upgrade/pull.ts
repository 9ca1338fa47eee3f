/** Pulls the new images onto a node while its old agent still runs. */
import type { Session } from "../../engine/live/context.ts";
import { THE_RUN } from "../../engine/live/waiters.ts";
import { isNodeUp } from "../../fleet/node-states.ts";
import { containerStatuses } from "../../fleet/pod.ts";
import { podUserIn, throwawayName, throwawayPod, withThrowawayJob } from "../../fleet/throwaway.ts";
import { formatDuration, MINUTE } from "../../model/duration.ts";
import type { Container, Pod, PodSpec, PodTemplate } from "../../model/kubernetes.ts";
import { PREFLIGHT_LABEL } from "../../model/names.ts";
import { excerpt } from "../../model/wording.ts";

export type Pull =
  /** "stopped": the run has stopped, or the node is down or needs no image any more. */
  | { outcome: "pulled" | "stopped" }
  /** "unknown": the pod was turned away, as by a node that has all the pods that it may, so no pull was tried. */
  | { outcome: "failed" | "unknown"; detail: string };

/** A registry may refuse for a moment. In this time the kubelet tries three times. */
const PATIENCE = MINUTE;
const FAILING = /^(?:ErrImage|ImagePullBackOff|InvalidImageName|RegistryUnavailable|SignatureValidationFailed)/;
/** A container is created only from an image that is there. */
const PAST_THE_PULL = /^(?:CreateContainer|RunContainerError|CrashLoopBackOff)/;

const containersOf = ({ containers, initContainers = [] }: PodSpec): Container[] => [...containers, ...initContainers];

/** One container for each image that the new agent needs, and the old one does not show to be at hand. */
export function imagesToPull({ spec }: PodTemplate, old: Pod | undefined): Container[] {
  const present = new Set(old?.status?.phase === "Running" ? containersOf(old.spec).map(({ image }) => image) : []);
  const needed = containersOf(spec).filter(
    ({ image, imagePullPolicy }) => imagePullPolicy === "Always" || !present.has(image),
  );
  return [...new Map(needed.map((container) => [container.image, container])).values()];
}

export interface PullOrder {
  namespace: string;
  node: string;
  template: PodTemplate;
  container: Container;
  /** In milliseconds. */
  timeout: number;
}

export function pullImage(session: Session, order: PullOrder): Promise<Pull> {
  const metadata = {
    namespace: order.namespace,
    name: throwawayName("kubearmor-pull"),
    labels: { [PREFLIGHT_LABEL]: "pull" },
  };
  const job = { metadata, template: pullPod(session, order), lifetime: order.timeout + MINUTE };
  return withThrowawayJob(session.cluster, job, ({ metadata: { uid } }) => awaitPull(session, uid, order));
}

/** It asks for no room, and names its node, so that neither a full node nor a cordon keeps it away. */
function pullPod({ fleet }: Session, { namespace, node, template, container }: PullOrder): PodTemplate {
  const { imagePullSecrets, serviceAccountName, tolerations, hostNetwork } = template.spec;
  const { image, imagePullPolicy } = container;
  const resources = { requests: { cpu: "0", memory: "0" }, limits: { cpu: "100m", memory: "32Mi" } };
  return throwawayPod({
    role: "pull",
    user: podUserIn(fleet.namespace(namespace)),
    noMesh: true,
    container: { name: "pull", image, imagePullPolicy, command: ["true"], resources },
    spec: { nodeName: node, imagePullSecrets, serviceAccountName, tolerations, hostNetwork },
  });
}

function awaitPull({ clock, fleet, stops, waiters }: Session, job: string, order: PullOrder): Promise<Pull> {
  const deadline = clock.now() + order.timeout;
  const subject = `The image ${order.container.image} could not be pulled on node ${order.node}`;
  let first: { at: number; error: string } | undefined;
  return waiters.until((wait): Pull | undefined => {
    const [pod] = fleet.ownedBy("Pod", job);
    const { isPulled, refusal, error } = pod ? readPod(pod) : NO_NEWS;
    if (isPulled) return { outcome: "pulled" };
    if (stops.current ?? !isNodeUp(fleet, order.node)) return { outcome: "stopped" };
    if (refusal !== undefined) return { outcome: "unknown", detail: `${subject}: ${refusal}.` };
    // Between two errors another attempt is under way, which may take long.
    const end = error === undefined ? deadline : Math.min(deadline, (first ??= { at: wait.now, error }).at + PATIENCE);
    if (wait.now >= end) return { outcome: "failed", detail: `${subject}: ${first?.error ?? silence(pod, order)}.` };
    wait.only([job, THE_RUN]);
    wait.until(end);
    return undefined;
  });
}

interface News {
  isPulled?: boolean;
  /** Why the kubelet turned the pod away. */
  refusal?: string;
  error?: string;
}

const NO_NEWS: News = {};

function readPod(pod: Pod): News {
  const { phase = "Pending", reason: refusal, message } = { ...pod.status };
  if (phase === "Failed" && refusal !== undefined) return { refusal: excerpt(message ?? refusal) };
  const { reason = "", message: cause } = { ...containerStatuses(pod)[0]?.state?.waiting };
  if (FAILING.test(reason)) return { error: excerpt([reason, cause].filter(Boolean).join(": ")) };
  return { isPulled: phase !== "Pending" || PAST_THE_PULL.test(reason) };
}

function silence(pod: Pod | undefined, { timeout, namespace }: PullOrder): string {
  const time = formatDuration(timeout);
  return pod
    ? `it took over ${time}`
    : `its Job had no pod after ${time}; the events of namespace ${namespace} say why`;
}
