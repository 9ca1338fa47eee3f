/** The specs of all that runs in a cluster, or is going to. */
import type { Fleet } from "../../fleet/fleet.ts";
import { controllerOf } from "../../fleet/pod.ts";
import { allWorkloads } from "../../fleet/workload.ts";
import type { AgentNodes } from "../../kubearmor/injection/nodes.ts";
import { type Gap, gapsOf, gapsWithAgent, hasGap } from "../../kubearmor/injection/protection.ts";
import { cached } from "../../model/cached.ts";
import { workloadKey } from "../../model/glob.ts";
import type { KubeObject, Pod, PodTemplate } from "../../model/kubernetes.ts";
import type { Job, Jobs } from "./jobs.ts";

export interface WorkloadSpec {
  /** The Jobs of a CronJob come under its key, which outlasts them. */
  key: string;
  /** It has no pod on a node, so nothing of it can be heard. */
  idle: boolean;
  /** Its pods, and then each template as the pod that would be made of it. */
  pods: Pod[];
}

/** No policy blocks anything in such a pod, nor in the one that replaces it. */
export const isExempt = (gaps: Gap[]): boolean =>
  hasGap(gaps, "part-of-kubearmor", "not-enforced", "opted-out", "operator-recreates");

/** Whether all of its pods are exempt, and all that its templates would make. */
export function staysUnprotected({ pods }: WorkloadSpec, nodes: AgentNodes): boolean {
  const nodeName = pods.find(({ spec }) => spec.nodeName)?.spec.nodeName;
  return pods.every((pod) =>
    isExempt(nodeName ? gapsWithAgent(placed(pod, nodeName), nodes) : gapsOf(pod, nodes, { assumed: "bpf" })),
  );
}

/** What a policy means depends on the enforcer, so a template is judged as if it were on a node. */
export const placed = (pod: Pod, nodeName: string | undefined): Pod =>
  pod.spec.nodeName ? pod : { ...pod, spec: { ...pod.spec, nodeName } };

function podOf({ metadata: { uid, name, namespace } }: KubeObject, { metadata, spec }: PodTemplate): Pod {
  return { metadata: { ...metadata, uid, name, namespace }, spec };
}

const keyOf = (kind: string, { metadata: { namespace = "", name } }: KubeObject): string =>
  workloadKey({ namespace, kind, name });

export function jobKeyOf(job: Job): string {
  const owner = controllerOf(job);
  const isScheduled = owner?.kind === "CronJob" && owner.apiVersion === "batch/v1";
  return isScheduled ? keyOf("CronJob", { metadata: { ...job.metadata, name: owner.name } }) : keyOf("Job", job);
}

export function workloadSpecs(fleet: Fleet, { jobs, cronJobs }: Jobs): WorkloadSpec[] {
  const specs = new Map<string, WorkloadSpec>();
  const specOf = (key: string): WorkloadSpec => cached(specs, key, () => ({ key, idle: true, pods: [] }));
  const jobKeys = new Map(jobs.map((job) => [job.metadata.uid, jobKeyOf(job)]));
  for (const { key, uid, name, namespace, template, pods } of allWorkloads(fleet)) {
    const spec = specOf(jobKeys.get(uid) ?? key);
    spec.idle &&= !pods.some((pod) => pod.spec.nodeName);
    spec.pods = spec.pods.concat(pods, template ? podOf({ metadata: { uid, name, namespace } }, template) : []);
  }
  for (const job of jobs) if (job.spec) specOf(jobKeyOf(job)).pods.push(podOf(job, job.spec.template));
  for (const each of cronJobs)
    specOf(keyOf("CronJob", each)).pods.push(podOf(each, each.spec.jobTemplate.spec.template));
  return [...specs.values()];
}
