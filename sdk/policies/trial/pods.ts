/** Finds the pod and the workload that an alert is of. An alert can come before its pod is listed, and after it is gone. */
import { controllerOf } from "../../fleet/pod.ts";
import { workloadUidOf } from "../../fleet/workload.ts";
import type { Alert } from "../../model/alert.ts";
import { mapFew } from "../../model/async.ts";
import { cached } from "../../model/cached.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { MINUTE, SECOND } from "../../model/duration.ts";
import type { Labels, Pod } from "../../model/kubernetes.ts";
import { workloadKeyOf } from "../rollout/change.ts";
import type { Job, Jobs } from "../specs/jobs.ts";
import { jobKeyOf } from "../specs/workloads.ts";
import { recurringKey } from "./findings.ts";
import type { TrialSetting } from "./setting.ts";

/** How long the watches are given to list a pod and its owners. */
const LISTED_WITHIN = 10 * SECOND;
const REMEMBERED_FOR = 5 * MINUTE;
const MOST_WAITING = 5000;

export interface Attribution {
  onAlert(alert: Alert, pod: Pod, workload: string): void;
  /** There was no room to keep it until its pod is known. */
  onDropped(alert: Alert): void;
  /** What is known of the labels of a pod that was never listed. */
  labelsOf(alert: Alert): Labels;
}

/** Pods that the kernel cannot tell apart have the same labels and workload. */
const podNameIn = ({ pod, kernel }: Alert): string | undefined => pod ?? kernel?.pods[0];

const jobOf = (pod: Pod): { name: string; uid: string } | undefined =>
  [controllerOf(pod)].find((owner) => owner?.kind === "Job" && owner.apiVersion === "batch/v1");

export class Pods {
  readonly #setting: TrialSetting;
  readonly #to: Attribution;
  /** By "namespace/name". */
  readonly #known = new Map<string, { pod: Pod; workload?: string; goneAt?: number }>();
  /** By the UID of a Job or a controller. */
  #keys = new Map<string, string>();
  /** By what they tell, so that repeats take no room. */
  readonly #waiting = new Map<string, { alert: Alert; since: number }>();

  constructor(setting: TrialSetting, to: Attribution) {
    this.#setting = setting;
    this.#to = to;
    for (const pod of setting.fleet.all("Pod")) this.see(pod);
  }

  get size(): number {
    return this.#known.size;
  }

  /** For each pod that is listed, changed or deleted. */
  see(pod: Pod): void {
    const { fleet, clock } = this.#setting;
    const { namespace, name, uid } = pod.metadata;
    const before = this.#known.get(`${namespace}/${name}`);
    const isSame = before?.pod.metadata.uid === uid;
    const goneAt = fleet.get("Pod", uid) ? undefined : clock.now();
    if (before && !isSame && goneAt !== undefined) return;
    this.#known.set(`${namespace}/${name}`, { pod, workload: isSame ? before.workload : undefined, goneAt });
  }

  /** With a fresh list of Jobs. It also forgets the pods that are long gone. */
  refresh({ jobs }: Jobs): void {
    this.#keys = new Map(jobs.map((job) => [job.metadata.uid, jobKeyOf(job)]));
    const longAgo = this.#setting.clock.now() - REMEMBERED_FOR;
    for (const [key, { goneAt = Infinity }] of this.#known) if (goneAt < longAgo) this.#known.delete(key);
  }

  find(namespace: string, name: string): Pod | undefined {
    const known = this.#known.get(`${namespace}/${name}`);
    return known?.goneAt === undefined ? known?.pod : undefined;
  }

  take(alert: Alert): void {
    const name = podNameIn(alert);
    if (name === undefined || alert.result !== "Passed" || this.#pass(alert)) return;
    const { namespace, container, operation, program, target, resource, data } = alert;
    const key = [namespace, name, container, operation, program, target, resource.split(" ", 1)[0], data].join("\0");
    if (this.#waiting.size >= MOST_WAITING) this.#to.onDropped(alert);
    else cached(this.#waiting, key, () => ({ alert, since: this.#setting.clock.now() }));
  }

  /** Passes on the alerts whose pods are known by now, and those that have waited too long. With `all`, none waits on. */
  async settle(all = false): Promise<void> {
    const due: Alert[] = [];
    for (const [key, { alert, since }] of this.#waiting) {
      const isDue = all || this.#setting.clock.now() >= since + LISTED_WITHIN;
      if (this.#pass(alert)) this.#waiting.delete(key);
      else if (isDue && this.#waiting.delete(key)) due.push(alert);
    }
    const byPod = Map.groupBy(due, (alert) => `${alert.namespace}/${podNameIn(alert)}`);
    await mapFew([...byPod], ([key, alerts]) => this.#lookUp(key, alerts));
  }

  /** The key of its workload, which for a Job's pod may take a request. */
  async workloadOf(pod: Pod): Promise<string> {
    const { cluster, fleet } = this.#setting;
    const owner = jobOf(pod);
    if (!owner) return workloadKeyOf(fleet, pod);
    const { namespace } = pod.metadata;
    const known = this.#keys.get(owner.uid);
    if (known) return known;
    const job = await cluster.get<Job>(RESOURCES.Job, { namespace, name: owner.name });
    return cached(this.#keys, owner.uid, () => (job ? jobKeyOf(job) : recurringKey(`${namespace}/Job/${owner.name}`)));
  }

  /** Whether it is of a Job that the last list lacked. */
  isOfNewJob(pod: Pod): boolean {
    return [jobOf(pod)].some((owner) => owner && !this.#keys.has(owner.uid));
  }

  /** False if the pod or its owners are not known yet. */
  #pass(alert: Alert): boolean {
    const known = this.#known.get(`${alert.namespace}/${podNameIn(alert)}`);
    if (!known?.pod.spec.nodeName) return false;
    if (known.workload === undefined && this.#setting.reach.ofPod(known.pod).length === 0) return true;
    known.workload ??= this.#listedWorkloadOf(known.pod);
    if (known.workload !== undefined) this.#to.onAlert(alert, known.pod, known.workload);
    return known.workload !== undefined;
  }

  #listedWorkloadOf(pod: Pod): string | undefined {
    const { fleet } = this.#setting;
    const owner = controllerOf(pod);
    if (owner && jobOf(pod)) return this.#keys.get(owner.uid);
    if (owner?.kind === "ReplicaSet" && !fleet.get("ReplicaSet", owner.uid)) return undefined;
    return cached(this.#keys, workloadUidOf(fleet, pod), () => workloadKeyOf(fleet, pod));
  }

  async #lookUp(key: string, alerts: Alert[]): Promise<void> {
    const [namespace = "", name = ""] = key.split("/");
    const pod = this.#known.get(key)?.pod ?? (await this.#setting.cluster.get<Pod>(RESOURCES.Pod, { namespace, name }));
    const workload = await this.#likelyWorkload(pod, alerts);
    for (const alert of alerts) {
      const metadata = { namespace, name, uid: key, labels: this.#to.labelsOf(alert) };
      const seen = pod ?? { metadata, spec: { containers: [{ name: alert.container ?? "" }] } };
      const onNode = { ...seen, spec: { ...seen.spec, nodeName: alert.node } };
      this.#to.onAlert(alert, onNode, workload ?? `${namespace}/Pod/${name}`);
    }
  }

  /** The agent's word counts where the fleet lacks the pod, or its ReplicaSet. */
  async #likelyWorkload(pod: Pod | undefined, alerts: Alert[]): Promise<string | undefined> {
    const [named] = alerts.flatMap(({ workload }) => (workload ? recurringKey(workload) : []));
    if (!pod) return named;
    const isKnown = jobOf(pod) ?? this.#listedWorkloadOf(pod);
    return isKnown || !named ? this.workloadOf(pod) : named;
  }
}
