import { workloadKey, type WorkloadRef } from "../model/glob.ts";
import type {
  Controller,
  IntOrPercent,
  KubeObject,
  OwnerReference,
  Pod,
  PodSpec,
  PodTemplate,
} from "../model/kubernetes.ts";
import { CONTROLLER_KINDS, type Fleet, type FleetKind } from "./fleet.ts";
import { controllerOf, isLive, isTerminating } from "./pod.ts";

/** What is restarted as one: a built-in controller, or else whatever stands above a pod, or else the pod itself. */
export interface Workload extends WorkloadRef {
  key: string;
  uid: string;
  apiVersion: string;
  /** The object itself, when it is a built-in controller. */
  controller?: Controller;
  /** The custom resource that owns it, or that it is. */
  operator?: OwnerReference;
  template?: PodTemplate;
  replicas: number;
  replicaSets: Controller[];
  /** Its pods that are neither terminating nor finished. */
  pods: Pod[];
  allPods: Pod[];
}

const BUILT_IN_VERSIONS = ["v1", "apps/v1", "batch/v1"];

/** The UID of the workload that a pod belongs to. */
export function workloadUidOf(fleet: Fleet, pod: Pod): string {
  const owner = controllerOf(pod);
  if (!owner || isMirror(pod)) return pod.metadata.uid;
  const replicaSet = fleet.get("ReplicaSet", owner.uid);
  return ((replicaSet && controllerOf(replicaSet)) ?? owner).uid;
}

/** By workload UID. Pods of one owner mostly come together, so its workload is looked up once for them. */
export function groupByWorkload(fleet: Fleet, pods: readonly Pod[]): Map<string, Pod[]> {
  const groups = new Map<string, Pod[]>();
  let lastOwner: string | undefined;
  let group: Pod[] = [];
  for (const pod of pods) {
    const owner = isMirror(pod) ? undefined : controllerOf(pod)?.uid;
    if (owner === undefined || owner !== lastOwner) {
      const uid = workloadUidOf(fleet, pod);
      groups.set(uid, (group = groups.get(uid) ?? []));
    }
    lastOwner = owner;
    group.push(pod);
  }
  return groups;
}

/** The UID of the workload that an object is part of, or else its own. */
export function topUidOf(fleet: Fleet, kind: FleetKind, object: KubeObject): string {
  if (kind === "Pod") return workloadUidOf(fleet, object as Pod);
  return ((kind === "ReplicaSet" && controllerOf(object)) || object.metadata).uid;
}

export function isMirror(pod: Pod): boolean {
  const owner = controllerOf(pod);
  return (
    pod.metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined ||
    (owner?.kind === "Node" && !isCustom(owner))
  );
}

export function allWorkloads(fleet: Fleet): Workload[] {
  const uids = new Set<string>();
  for (const kind of CONTROLLER_KINDS) {
    for (const controller of fleet.all(kind)) {
      if (kind !== "ReplicaSet" || !controllerOf(controller)) uids.add(controller.metadata.uid);
    }
  }
  for (const pod of fleet.all("Pod")) if (isLive(pod)) uids.add(workloadUidOf(fleet, pod));
  return [...uids].flatMap((uid) => findWorkload(fleet, uid) ?? []);
}

export function findWorkload(fleet: Fleet, uid: string): Workload | undefined {
  const replicaSets = fleet.ownedBy("ReplicaSet", uid);
  const known = builtIn(fleet, uid);
  const bare = known ? undefined : fleet.get("Pod", uid);
  let allPods = bare ? [bare] : fleet.ownedBy("Pod", uid);
  for (const { metadata } of replicaSets) allPods = allPods.concat(fleet.ownedBy("Pod", metadata.uid));
  const pods = allPods.filter(isLive);
  const head = bare ? barePod(bare) : (known ?? knownByItsChildren(replicaSets, allPods));
  if (!head) return undefined;
  const { kind, name, namespace, apiVersion, controller, operator, template, replicas = pods.length } = head;
  const key = workloadKey(head);
  return {
    key,
    uid,
    kind,
    name,
    namespace,
    apiVersion,
    controller,
    operator,
    template,
    replicas,
    replicaSets,
    pods,
    allPods,
  };
}

export function replicasOf(fleet: Fleet, uid: string): number {
  return (builtIn(fleet, uid) ?? findWorkload(fleet, uid))?.replicas ?? 0;
}

type Head = WorkloadRef & Pick<Workload, "apiVersion"> & Partial<Workload>;

function nameOf({ metadata }: KubeObject): { name: string; namespace: string } {
  return { name: metadata.name, namespace: metadata.namespace ?? "" };
}

function barePod(pod: Pod): Head {
  return { ...nameOf(pod), kind: "Pod", apiVersion: "v1" };
}

function builtIn(fleet: Fleet, uid: string): Head | undefined {
  for (const kind of CONTROLLER_KINDS) {
    const controller = fleet.get(kind, uid);
    if (!controller) continue;
    const { metadata, spec, status } = controller;
    return {
      name: metadata.name,
      namespace: metadata.namespace ?? "",
      kind,
      apiVersion: kind === "ReplicationController" ? "v1" : "apps/v1",
      controller,
      operator: metadata.ownerReferences?.find(isCustom),
      template: spec.template,
      replicas: kind === "DaemonSet" ? (status?.desiredNumberScheduled ?? 0) : (spec.replicas ?? 1),
    };
  }
  return undefined;
}

/** Jobs and custom resources are not read: their children's owner references say all that is needed. */
function knownByItsChildren(replicaSets: Controller[], pods: Pod[]): Head | undefined {
  const child = replicaSets[0] ?? pods[0];
  const owner = child && controllerOf(child);
  if (!owner) return undefined;
  const sizes = replicaSets.map(({ spec }) => spec.replicas ?? 0);
  return {
    ...nameOf(child),
    name: owner.name,
    kind: owner.kind,
    apiVersion: owner.apiVersion,
    operator: isCustom(owner) ? owner : undefined,
    template: replicaSets.find(({ spec }) => spec.replicas)?.spec.template,
    replicas: sizes.length > 0 ? sizes.reduce((sum, size) => sum + size) : undefined,
  };
}

function isCustom(owner: OwnerReference): boolean {
  return !BUILT_IN_VERSIONS.includes(owner.apiVersion);
}

/** Whether the workload is of this built-in kind, and not a custom resource of the same name. */
export function isKind(workload: Workload, kind: string): boolean {
  return workload.kind === kind && BUILT_IN_VERSIONS.includes(workload.apiVersion);
}

/** Each kind has a watch of its own, so a deleted controller can still be known by the children that it leaves. */
export function isDeleted(fleet: Fleet, workload: Workload): boolean {
  const namespace = fleet.namespace(workload.namespace);
  if (namespace && isTerminating(namespace)) return true;
  if (workload.controller) return isTerminating(workload.controller);
  return CONTROLLER_KINDS.some((kind) => isKind(workload, kind));
}

/** The workload as it is now; undefined once it is deleted, or is being. */
export function findAgain(fleet: Fleet, earlier: Workload): Workload | undefined {
  const found = findWorkload(fleet, earlier.uid);
  if (!found || isDeleted(fleet, found)) return undefined;
  // A custom resource that is scaled to zero keeps its ReplicaSet. One that is deleted may lose the empty ones last.
  const active = found.controller ? [] : earlier.replicaSets.filter(({ spec }) => spec.replicas);
  const remains = ({ metadata }: Controller): boolean => fleet.get("ReplicaSet", metadata.uid) !== undefined;
  return found.replicas === 0 && active.length > 0 && !active.some(remains) ? undefined : found;
}

/** Whether a stamp on its template may restart the workload. An operator that owns it would take the stamp off again. */
export function isStampable(workload: Workload): boolean {
  return isKind(workload, "Deployment") && !workload.operator;
}

/** Whether an evicted pod's successor is created while the old pod still stops, as a ReplicaSet's is. */
export function startsBeforeStop(workload: Workload): boolean {
  return workload.replicaSets.length > 0 || isKind(workload, "ReplicaSet") || isKind(workload, "ReplicationController");
}

export function isRollout({ kind, apiVersion }: Workload): boolean {
  return kind === "Rollout" && apiVersion.startsWith("argoproj.io/");
}

const NO_SPEC: PodSpec = { containers: [] };

/** The pod spec of its template. A custom resource's template is not read, so one of its pods stands in. */
export function specOf({ template, pods }: Workload): PodSpec {
  return (template ?? pods[0])?.spec ?? NO_SPEC;
}

/** This only decides the order of a run, so a custom resource whose kind is StatefulSet counts too. */
export function isStateful(workload: Workload): boolean {
  const { volumes = [] } = specOf(workload);
  return workload.kind === "StatefulSet" || volumes.some((volume) => volume.persistentVolumeClaim ?? volume.hostPath);
}

export function resolveCount(value: IntOrPercent, total: number, round: (share: number) => number): number {
  return typeof value === "number" ? value : round((parseInt(value, 10) * total) / 100);
}

/** What a Deployment's rolling strategy comes to at its present size. */
export function rollingLimits({ controller, replicas }: Workload): { surge: number; unavailable: number } {
  const { maxSurge = "25%", maxUnavailable = "25%" } = controller?.spec.strategy?.rollingUpdate ?? {};
  return {
    surge: resolveCount(maxSurge, replicas, Math.ceil),
    unavailable: resolveCount(maxUnavailable, replicas, Math.floor),
  };
}

/** How many of its pods its own update strategy lets be away at once; at least one. */
export function mostUnavailable(workload: Workload): number {
  const { updateStrategy, podManagementPolicy } = workload.controller?.spec ?? {};
  const { maxUnavailable = 1 } = updateStrategy?.rollingUpdate ?? {};
  if (isKind(workload, "Deployment")) return Math.max(1, rollingLimits(workload).unavailable);
  if (isKind(workload, "DaemonSet")) return Math.max(1, resolveCount(maxUnavailable, workload.replicas, Math.ceil));
  // An ordered StatefulSet recreates a pod only once those below it are Ready.
  if (podManagementPolicy !== "Parallel") return 1;
  return Math.max(1, resolveCount(maxUnavailable, workload.replicas, Math.floor));
}
