/** Dry runs: whether a new pod would be admitted and injected, learnt before any old one is lost. */
import { requestsOf } from "../../fleet/resources.ts";
import { slimPodSpec } from "../../fleet/slim.ts";
import { isKind, type Workload } from "../../fleet/workload.ts";
import { sleep } from "../../model/clock.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { Pod, PodSpec, PodTemplate, Volume } from "../../model/kubernetes.ts";
import { excerpt } from "../../model/wording.ts";
import type { ObservedRun } from "../context.ts";
import type { Admission } from "../plan/candidate.ts";

const WEBHOOK_PROPAGATION = 10 * SECOND;
const UNUSED_ORDINAL = 999_999;
const NOT_PERMITTED = /cannot create resource/;

/** `metadata` holds what the template's does not: a namespace, a name and an owner. */
export async function dryRun(
  run: ObservedRun,
  template: PodTemplate,
  metadata: object,
  node?: string,
): Promise<Admission> {
  const { cluster, injector, policy } = run;
  const pod = { metadata: { ...template.metadata, ...metadata }, spec: template.spec } as Pod;
  try {
    const sent = injector.aimProbe(pod, node);
    const admitted = await cluster.create<Pod>(RESOURCES.Pod, sent, { dryRun: true });
    const landed = injector.landProbe?.(admitted, sent, node) ?? admitted;
    const verdict = policy.until && injector.statusOf(landed) === "stale" ? "bare" : "injected";
    return { verdict, spec: slimPodSpec(admitted.spec) };
  } catch (error) {
    if (!isApiError(error) || error.code === 0 || error.code === 401) throw error;
    return refusal(error.message);
  }
}

/** The API server answers 403 or 400 for all of these, so only its own wording tells them apart. */
function refusal(message: string): Admission {
  if (NOT_PERMITTED.test(message) || /does not support dry run/.test(message)) return { verdict: "unknown" };
  // A quota counts the dry run's pod on top of the old one, so its refusal rules out a surge but not an eviction.
  return { verdict: /exceeded quota/.test(message) ? "quota" : "refused", message: excerpt(message, 500) };
}

/** Tries the pod that the workload's controller would create. */
export async function tryWorkload(run: ObservedRun, workload: Workload): Promise<Admission> {
  const { template, pods } = workload;
  if (!template) return { verdict: "unknown" };
  const oldPod = pods.find((pod) => run.injector.statusOf(pod) === "stale") ?? pods[0];
  const spec = { ...template.spec, volumes: volumesFor(workload, oldPod) };
  const { spec: admitted, ...admission } = await dryRun(
    run,
    { ...template, spec },
    metadataFor(workload, oldPod),
    oldPod?.spec.nodeName,
  );
  return admitted && oldPod && differs(admitted, oldPod.spec) ? { ...admission, spec: admitted } : admission;
}

/** Whether the scheduler would treat the new pod otherwise than the old. */
function differs(admitted: PodSpec, old: PodSpec): boolean {
  const before = requestsOf(old);
  const grew = Object.entries(requestsOf(admitted)).some(([name, amount]) => amount > (before[name] ?? 0));
  return grew || admitted.priority !== old.priority || admitted.preemptionPolicy !== old.preemptionPolicy;
}

/** A StatefulSet's controller adds the volumes that its containers mount. */
function volumesFor({ controller, template, name }: Workload, oldPod: Pod | undefined): Volume[] {
  const claims = (controller?.spec.volumeClaimTemplates ?? []).map(({ metadata }) => ({
    name: metadata.name,
    persistentVolumeClaim: { claimName: `${metadata.name}-${oldPod?.metadata.name ?? name}` },
  }));
  const own = template?.spec.volumes ?? [];
  return [...claims, ...own.filter((volume) => !claims.some((claim) => claim.name === volume.name))];
}

function metadataFor(workload: Workload, oldPod: Pod | undefined): object {
  const { template, replicaSets, namespace, name } = workload;
  const { ownerReferences: owners = [], labels = {} } = oldPod?.metadata ?? {};
  const parent = replicaSets.find(({ metadata }) => metadata.uid === owners[0]?.uid)?.metadata.name ?? name;
  const hash = labels["pod-template-hash"];
  return {
    namespace,
    labels: { ...template?.metadata?.labels, ...(hash && { "pod-template-hash": hash }) },
    // Webhooks read the owner. Setting blockOwnerDeletion, though, takes a permission that callers need not have.
    ownerReferences: owners.map((owner) => ({ ...owner, blockOwnerDeletion: undefined })),
    // Exemptions match pods by name, so the dry run uses a name that a real pod could have.
    ...(isKind(workload, "StatefulSet")
      ? { name: `${name}-${UNUSED_ORDINAL}` }
      : { name: undefined, generateName: `${parent}-` }),
  };
}

/** Waits until a changed webhook has taken effect for this workload. False if that could not be seen. */
export async function awaitAdmission(
  run: ObservedRun,
  workload: Workload,
  wanted: "injected" | "bare",
): Promise<boolean> {
  const deadline = run.clock.now() + WEBHOOK_PROPAGATION;
  for (;;) {
    const { verdict } = await tryWorkload(run, workload);
    if (verdict === wanted) return true;
    if ((verdict !== "injected" && verdict !== "bare") || run.clock.now() >= deadline) return false;
    await sleep(run.clock, SECOND / 5);
  }
}
