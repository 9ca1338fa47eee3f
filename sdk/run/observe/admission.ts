/** Dry runs: whether a new pod would be admitted and injected, learnt before any old one is lost. */
import { sleep } from "../../model/clock.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { Pod, PodTemplate } from "../../model/kubernetes.ts";
import { excerpt } from "../../model/wording.ts";
import type { Admission } from "../../plan/candidate.ts";
import type { Workload } from "../../plan/workload.ts";
import type { Surveyed } from "../live/context.ts";

const WEBHOOK_PROPAGATION = 10 * SECOND;
const UNUSED_ORDINAL = 999_999;
const NOT_PERMITTED = /cannot create resource/;

/** `metadata` holds what the template's does not: a namespace, a name and an owner. */
export async function dryRun(
  run: Surveyed,
  template: PodTemplate,
  metadata: object,
  node?: string,
): Promise<Admission> {
  const { cluster, injector, policy } = run;
  const pod = { metadata: { ...template.metadata, ...metadata }, spec: template.spec } as Pod;
  try {
    const admitted = await cluster.create<Pod>(RESOURCES.Pod, injector.aimProbe(pod, node), { dryRun: true });
    if (!policy.until) return { verdict: "injected" };
    return { verdict: injector.standing(admitted) === "stale" ? "bare" : "injected" };
  } catch (error) {
    if (!isApiError(error) || error.code === 0 || error.code === 401) throw error;
    if (NOT_PERMITTED.test(error.message) || /does not support dry run/.test(error.message))
      return { verdict: "unknown" };
    // The quota counts the dry run on top of the old pod. That foretells a surge, but not an eviction.
    return {
      verdict: /exceeded quota/.test(error.message) ? "quota" : "refused",
      message: excerpt(error.message, 500),
    };
  }
}

/** Tries the pod that the workload's controller would create. */
export async function tryWorkload(run: Surveyed, workload: Workload): Promise<Admission> {
  const { template, controller, replicaSets, namespace, name, pods } = workload;
  if (!template) return { verdict: "unknown" };
  const model = pods.find((pod) => run.injector.standing(pod) === "stale") ?? pods[0];
  // A StatefulSet's controller adds the volumes that its containers mount.
  const claims = (controller?.spec.volumeClaimTemplates ?? []).map(({ metadata }) => ({
    name: metadata.name,
    persistentVolumeClaim: { claimName: `${metadata.name}-${model?.metadata.name ?? name}` },
  }));
  const volumes = [
    ...claims,
    ...(template.spec.volumes ?? []).filter((own) => !claims.some(({ name }) => name === own.name)),
  ];
  // Webhooks read the owner. Setting blockOwnerDeletion, though, takes a permission that callers need not have.
  const ownerReferences = model?.metadata.ownerReferences?.map((owner) => ({
    ...owner,
    blockOwnerDeletion: undefined,
  }));
  const parent = replicaSets.find(({ metadata }) => metadata.uid === ownerReferences?.[0]?.uid)?.metadata.name ?? name;
  const hash = model?.metadata.labels?.["pod-template-hash"];
  const metadata = {
    namespace,
    labels: { ...template.metadata?.labels, ...(hash && { "pod-template-hash": hash }) },
    ownerReferences,
    // Exemptions go by name, so it is one that a real pod could have.
    ...(workload.kind === "StatefulSet"
      ? { name: `${name}-${UNUSED_ORDINAL}` }
      : { name: undefined, generateName: `${parent}-` }),
  };
  return dryRun(run, { ...template, spec: { ...template.spec, volumes } }, metadata, model?.spec.nodeName);
}

/** Waits until a changed webhook has taken effect for this workload. False if that could not be seen. */
export async function awaitAdmission(run: Surveyed, workload: Workload, wanted: "injected" | "bare"): Promise<boolean> {
  const deadline = run.clock.now() + WEBHOOK_PROPAGATION;
  for (;;) {
    const { verdict } = await tryWorkload(run, workload);
    if (verdict === wanted) return true;
    if ((verdict !== "injected" && verdict !== "bare") || run.clock.now() >= deadline) return false;
    await sleep(run.clock, SECOND / 5);
  }
}
