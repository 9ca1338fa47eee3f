/** Sends a pod along the path of a real one, its creation and then its Binding, without anything being run. */
import { createOnce, type Throwaway, throwawayPod } from "../../fleet/throwaway.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { isApiError, onApiError } from "../../model/errors.ts";
import type { Labels, Pod, Container, NewPod } from "../../model/kubernetes.ts";
import { PROBE_LABEL } from "../../model/names.ts";
import { PREFLIGHT_IMAGE } from "../../model/policy.ts";
import { excerpt } from "../../model/wording.ts";

/** The probe's name never changes, so that the next probe removes the pod of one that was killed. */
export const PROBE_POD = "pulumi-kubearmor-probe";
export const PROBE_CONTAINER = "probe";

export interface ProbeOptions extends Pick<Throwaway, "labels" | "annotations" | "spec"> {
  image?: string;
  securityContext?: Container["securityContext"];
}

/** A pod to send through admission. It is never started. */
export function probePod(namespace: string, options: ProbeOptions = {}): Pod {
  const { image = PREFLIGHT_IMAGE, securityContext, labels, ...rest } = options;
  const container = {
    name: PROBE_CONTAINER,
    image,
    resources: { limits: { cpu: "10m", memory: "16Mi" } },
    securityContext,
  };
  const { metadata, spec } = throwawayPod({
    ...rest,
    role: "true",
    container,
    labels: { [PROBE_LABEL]: "true", ...labels },
  });
  return { metadata: { ...metadata, namespace, name: PROBE_POD }, spec } as Pod;
}

/**
 * The pod as admission would leave it, or the words with which it was refused. With `suspectsWebhook` a 500 is a refusal
 * too: `Ignore` does not cover a patch that cannot be applied.
 */
export async function tryCreation(
  cluster: Cluster,
  pod: NewPod,
  { suspectsWebhook = false } = {},
): Promise<Pod | string> {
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
    // The Binding is tried before its pod exists, so that a caller who may not bind creates no pod.
    await bind().catch((error: unknown) => {
      if (isApiError(error, 403)) throw error;
    });
    const unscheduled = { ...pod, spec: { ...pod.spec, schedulerName: PROBE_POD } };
    waiting = await createOnce<Pod>(cluster, RESOURCES.Pod, unscheduled);
  } catch (error) {
    if (!isApiError(error, 400, 403, 404, 409, 422)) throw error;
    return { verdict: "untested", message: excerpt(error.message, 500) };
  }
  // A probe that was killed may have left its pod. Another's pod of that name must be neither bound nor deleted.
  if (waiting.spec.schedulerName !== PROBE_POD)
    return { verdict: "untested", message: `the name ${PROBE_POD} is taken` };
  try {
    await bind();
    return { verdict: "taken" };
  } catch (error) {
    if (!isApiError(error) || error.code === 0) throw error;
    return { verdict: isApiError(error, 404, 409) ? "untested" : "refused", message: excerpt(error.message, 500) };
  } finally {
    await cluster.delete(RESOURCES.Pod, ref, { uid: waiting.metadata.uid }).catch(onApiError([409], () => undefined));
  }
}
