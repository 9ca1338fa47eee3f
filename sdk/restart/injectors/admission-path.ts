/** Sends a pod along the path of a real one, its creation and then its Binding, without anything being run. */
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import type { Labels, Pod, PodSpec } from "../../model/kubernetes.ts";
import { PREFLIGHT_LABEL, PROBE_LABEL } from "../../model/names.ts";
import { PREFLIGHT_IMAGE } from "../../model/policy.ts";
import { excerpt } from "../../model/wording.ts";

/** Always the same, so that the next probe removes the pod of one that was killed. */
export const PROBE_POD = "pulumi-kubearmor-probe";
export const PROBE_CONTAINER = "probe";

export interface ProbeOptions {
  image?: string;
  spec?: Partial<PodSpec>;
  securityContext?: object;
}

/** It fits Pod Security `restricted`, and quotas that demand requests and limits. */
export function probePod(namespace: string, { image = PREFLIGHT_IMAGE, ...options }: ProbeOptions = {}): Pod {
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
    ...options.securityContext,
  };
  const container = { name: PROBE_CONTAINER, image, resources: { limits: { cpu: "10m", memory: "16Mi" } } };
  const pod: object = {
    metadata: { namespace, name: PROBE_POD, labels: { [PROBE_LABEL]: "true", [PREFLIGHT_LABEL]: "true" } },
    spec: { automountServiceAccountToken: false, containers: [{ ...container, securityContext }], ...options.spec },
  };
  return pod as Pod;
}

/**
 * The pod as admission would leave it, or the words with which it was refused. With `suspectsWebhook` a 500 is a refusal
 * too: `Ignore` does not cover a patch that cannot be applied.
 */
export async function tryCreation(cluster: Cluster, pod: Pod, { suspectsWebhook = false } = {}): Promise<Pod | string> {
  // A pod that an earlier probe left behind must not be in the way.
  const metadata = { ...pod.metadata, name: `${PROBE_POD}-dry-run` };
  try {
    return await cluster.create<Pod>(RESOURCES.Pod, { ...pod, metadata }, { dryRun: true, suspectsWebhook });
  } catch (error) {
    if (!isApiError(error)) throw error;
    // A webhook may deny with any code.
    const isRefusal = [400, 403, 404, 422].includes(error.code) || error.message.includes("denied the request");
    if (!isRefusal && !(suspectsWebhook && error.code === 500)) throw error;
    return excerpt(error.message, 500);
  }
}

export type BindingResult = { verdict: "taken" } | { verdict: "refused" | "untested"; message: string };

/**
 * Tries the scheduler's request as a dry run. Only a pod that exists and has no node can be bound, so one is created
 * for a moment, for a scheduler that nobody runs.
 */
export async function tryBinding(
  cluster: Cluster,
  pod: Pod,
  node: string,
  annotations?: Labels,
): Promise<BindingResult> {
  const ref = { namespace: pod.metadata.namespace, name: pod.metadata.name };
  const bind = (): Promise<void> => cluster.dryRunBinding(ref, node, annotations);
  let waiting: Pod;
  try {
    // Without the right to bind it, no pod is created.
    await bind().catch((error: unknown) => {
      if (isApiError(error, 403)) throw error;
    });
    waiting = await createWaiting(cluster, pod);
  } catch (error) {
    if (!isApiError(error, 400, 403, 404, 409, 422)) throw error;
    return { verdict: "untested", message: excerpt(error.message, 500) };
  }
  try {
    await bind();
    return { verdict: "taken" };
  } catch (error) {
    if (!isApiError(error) || error.code === 0) throw error;
    return { verdict: isApiError(error, 404, 409) ? "untested" : "refused", message: excerpt(error.message, 500) };
  } finally {
    await cluster.delete(RESOURCES.Pod, ref, { uid: waiting.metadata.uid }).catch((error: unknown) => {
      if (!isApiError(error, 409)) throw error;
    });
  }
}

/** A probe that was killed, or a request whose answer was lost, may have made it already. */
async function createWaiting(cluster: Cluster, pod: Pod): Promise<Pod> {
  try {
    return await cluster.create<Pod>(RESOURCES.Pod, { ...pod, spec: { ...pod.spec, schedulerName: PROBE_POD } });
  } catch (error) {
    const found = isApiError(error, 409) ? await cluster.get<Pod>(RESOURCES.Pod, pod.metadata) : undefined;
    if (found?.spec.schedulerName !== PROBE_POD) throw error;
    return found;
  }
}
