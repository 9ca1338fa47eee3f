/** The workloads that can have a list: those with a template, and labels to select their pods by. */
import { controllerOf } from "../../fleet/pod.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { workloadKey, type WorkloadRef } from "../../model/glob.ts";
import type { Controller, KubeObject, Labels, LabelSelector, Pod, PodTemplate } from "../../model/kubernetes.ts";
import type { CronJob } from "../specs/jobs.ts";

export interface Subject extends WorkloadRef {
  key: string;
  selector: Labels;
  template: PodTemplate;
}

const KINDS = ["Deployment", "StatefulSet", "DaemonSet", "CronJob"] as const;

function subjectOf(kind: string, object: Controller | CronJob): Subject {
  const { name, namespace = "" } = object.metadata;
  const { template, selector }: { template: PodTemplate; selector?: LabelSelector } =
    "jobTemplate" in object.spec ? object.spec.jobTemplate.spec : object.spec;
  // A template's other labels, such as a version, may change while its programs do not.
  const labels = selector?.matchExpressions?.length ? undefined : selector?.matchLabels;
  const ref = { namespace, kind, name };
  return { ...ref, key: workloadKey(ref), selector: labels ?? template.metadata?.labels ?? {}, template };
}

export async function readSubjects(cluster: Cluster, namespace?: string): Promise<Subject[]> {
  const keep = <T extends KubeObject>({ metadata: { name, namespace, uid }, ...rest }: T): T =>
    ({ ...rest, metadata: { name, namespace, uid }, status: undefined }) as unknown as T;
  const read = async (kind: (typeof KINDS)[number]): Promise<Subject[]> =>
    (await cluster.list<Controller | CronJob>(RESOURCES[kind], { namespace }, keep)).map((each) =>
      subjectOf(kind, each),
    );
  return (await Promise.all(KINDS.map(read))).flat();
}

export const hasLabels = (wanted: Labels, labels: Labels = {}): boolean =>
  Object.entries(wanted).every(([key, value]) => labels[key] === value);

/** Finds a pod's workload from the pod alone, since a Job's pod may come and go before its Job is read. */
export function subjectFinder(subjects: Subject[]): (pod: Pod) => Subject | undefined {
  const byKey = new Map(subjects.map((subject) => [subject.key, subject]));
  const cronJobs = subjects.filter(({ kind, selector }) => kind === "CronJob" && Object.keys(selector).length > 0);
  return (pod) => {
    const { namespace = "", labels } = pod.metadata;
    const { kind = "", name = "" } = controllerOf(pod) ?? {};
    const find = (kind: string, name: string): Subject | undefined => byKey.get(workloadKey({ namespace, kind, name }));
    if (kind === "ReplicaSet") return find("Deployment", name.replace(/-[^-]+$/, ""));
    if (kind !== "Job") return find(kind, name);
    if (/-\d{8,}$/.test(name)) return find("CronJob", name.replace(/-\d+$/, ""));
    // `kubectl create job --from` gives any name.
    const alike = cronJobs.filter((each) => each.namespace === namespace && hasLabels(each.selector, labels));
    return alike.length === 1 ? alike[0] : undefined;
  };
}
