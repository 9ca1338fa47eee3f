import type {
  Controller,
  DisruptionBudget,
  KubeObject,
  Node,
  PersistentVolume,
  Pod,
  PodTemplate,
  ResourceQuota,
  Rollout,
  Service,
  VolumeClaim,
} from "../model/kubernetes.ts";
import { BudgetIndex } from "./budget-index.ts";
import { Groups } from "./groups.ts";
import { NodeLoad } from "./node-load.ts";
import { controllerOf, isLive, isReady } from "./pod.ts";
import { SelectorIndex } from "./selector-index.ts";
import type { WebhookBackend } from "./webhook-backends.ts";

export interface FleetObjects {
  Namespace: KubeObject;
  Node: Node;
  PersistentVolumeClaim: VolumeClaim;
  ResourceQuota: ResourceQuota;
  PodDisruptionBudget: DisruptionBudget;
  Deployment: Controller;
  StatefulSet: Controller;
  DaemonSet: Controller;
  ReplicaSet: Controller;
  ReplicationController: Controller;
  Pod: Pod;
  PersistentVolume: PersistentVolume;
  Rollout: Rollout;
  Service: Service;
}

export type FleetKind = keyof FleetObjects;
/** `previous` is undefined for a new object, and is `object` itself for one that was deleted. */
export type FleetListener = (kind: FleetKind, object: KubeObject, previous?: KubeObject) => void;

export const CONTROLLER_KINDS = [
  "Deployment",
  "StatefulSet",
  "DaemonSet",
  "ReplicaSet",
  "ReplicationController",
] as const;
export type ControllerKind = (typeof CONTROLLER_KINDS)[number];

const namespaceOf = (object: KubeObject): string => object.metadata.namespace ?? "";

class Table<T extends KubeObject> {
  readonly byUid = new Map<string, T>();
  readonly byNamespace = new Groups<T>();
  readonly byOwner = new Groups<T>();
  /** Filled for the kinds that are looked up by name. */
  readonly byName = new Map<string, T>();

  add(object: T): void {
    const { uid, namespace = "" } = object.metadata;
    const owner = controllerOf(object);
    this.byUid.set(uid, object);
    this.byNamespace.set(namespace, uid, object);
    if (owner) this.byOwner.set(owner.uid, uid, object);
  }

  remove(object: T): void {
    const { uid } = object.metadata;
    this.byUid.delete(uid);
    this.byNamespace.delete(namespaceOf(object), uid);
    this.byOwner.delete(controllerOf(object)?.uid ?? "", uid);
  }
}

const NAMED_KINDS: readonly FleetKind[] = ["Namespace", "Node", "PersistentVolumeClaim", "PersistentVolume"];

/** A snapshot of a cluster, indexed for planning. A run keeps it current from watches. */
export class Fleet {
  // The public fields are read once, by `readExtras`, and no watch keeps them current.
  /** The webhook configurations of this package's own controller. */
  readonly registrations: KubeObject[] = [];
  /** Such as "v1.37.3". It is asked for only where something depends on it. */
  serverVersion?: string;
  readonly webhookBackends: WebhookBackend[] = [];
  /** What adds nodes when pods wait for room, as a sentence would name it. */
  autoscaler?: string;
  /** The caller may not read Services, so any pod may be behind one. */
  servicesUnread = false;
  /** A note for the report on each thing that the caller may not read. */
  readonly unchecked: string[] = [];
  #knowsRoom = false;
  #load?: NodeLoad;
  #podsByNode?: Groups<Pod>;
  readonly #tables = new Map<FleetKind, Table<KubeObject>>();
  readonly #hostPortPods = new Groups<Pod>();
  readonly #budgetIndexes = new Map<string, BudgetIndex>();
  readonly #serviceIndexes = new Map<string, SelectorIndex>();
  readonly #listeners: FleetListener[] = [];

  set<Kind extends FleetKind>(kind: Kind, object: FleetObjects[Kind]): void {
    const table = this.#table(kind);
    const previous = table.byUid.get(object.metadata.uid);
    // Removing only what moved keeps the order of the rest, and so the order of a plan.
    if (previous && !sameOwner(previous, object)) table.remove(previous);
    table.add(object);
    if (NAMED_KINDS.includes(kind)) table.byName.set(nameKey(object), object);
    if (kind === "Pod") this.#indexPod(object as Pod, previous as Pod | undefined);
    else if (!sameSpec(object, previous)) this.#dropIndexOf(kind, object);
    if (kind === "Node") this.#knowsRoom ||= (object as Node).status?.allocatable !== undefined;
    for (const listener of this.#listeners) listener(kind, object, previous);
  }

  delete(kind: FleetKind, uid: string): void {
    const object = this.get(kind, uid);
    if (!object) return;
    const table = this.#table(kind);
    table.remove(object);
    if (table.byName.get(nameKey(object)) === object) table.byName.delete(nameKey(object));
    if (kind === "Pod") this.#unindexPod(object as Pod);
    else this.#dropIndexOf(kind, object);
    for (const listener of this.#listeners) listener(kind, object, object);
  }

  /** Calls `listener` after each change or deletion. */
  subscribe(listener: FleetListener): void {
    this.#listeners.push(listener);
  }

  get<Kind extends FleetKind>(kind: Kind, uid: string): FleetObjects[Kind] | undefined {
    return this.#table(kind).byUid.get(uid);
  }

  all<Kind extends FleetKind>(kind: Kind): MapIterator<FleetObjects[Kind]> {
    return this.#table(kind).byUid.values();
  }

  within<Kind extends FleetKind>(kind: Kind, namespace: string): FleetObjects[Kind][] {
    return this.#table(kind).byNamespace.of(namespace);
  }

  ownedBy<Kind extends FleetKind>(kind: Kind, ownerUid: string): FleetObjects[Kind][] {
    return this.#table(kind).byOwner.of(ownerUid);
  }

  node(name: string | undefined): Node | undefined {
    return this.#table("Node").byName.get(name ?? "");
  }

  namespace(name: string): KubeObject | undefined {
    return this.#table("Namespace").byName.get(name);
  }

  claim(namespace: string, name: string): VolumeClaim | undefined {
    return this.#table("PersistentVolumeClaim").byName.get(`${namespace}/${name}`);
  }

  volume(name: string | undefined): PersistentVolume | undefined {
    return this.#table("PersistentVolume").byName.get(name ?? "");
  }

  /** Whether nodes say what they can hold, as every node with a kubelet does. */
  get knowsRoom(): boolean {
    return this.#knowsRoom;
  }

  get load(): NodeLoad {
    return (this.#load ??= new NodeLoad(this.all("Pod")));
  }

  podsOn(node: string): Pod[] {
    if (!this.#podsByNode) {
      this.#podsByNode = new Groups();
      for (const pod of this.all("Pod")) this.#podsByNode.set(pod.spec.nodeName ?? "", pod.metadata.uid, pod);
    }
    return this.#podsByNode.of(node);
  }

  podsWithHostPorts(node: string): Pod[] {
    return this.#hostPortPods.of(node);
  }

  /** The budgets that select any of these pods, which share a namespace. */
  budgetsOver(pods: readonly Pod[]): DisruptionBudget[] {
    const uids = pods[0] ? this.#budgetIndex(namespaceOf(pods[0])).selectingAny(pods) : [];
    return uids.map((uid) => this.get("PodDisruptionBudget", uid)).filter((budget) => budget !== undefined);
  }

  servicesOver(namespace: string, pods: readonly PodTemplate[]): Service[] {
    let index = this.#serviceIndexes.get(namespace);
    if (!index) {
      const services = this.within("Service", namespace).filter(
        ({ spec }) => spec?.type !== "ExternalName" && spec?.selector,
      );
      index = new SelectorIndex(
        services.map(({ metadata, spec }) => ({ uid: metadata.uid, selector: { matchLabels: spec?.selector } })),
      );
      this.#serviceIndexes.set(namespace, index);
    }
    return index.selectingAny(pods).flatMap((uid) => this.get("Service", uid) ?? []);
  }

  selectsAny(budget: DisruptionBudget, pods: readonly Pod[]): boolean {
    return this.#budgetIndex(namespaceOf(budget)).selectingAny(pods).includes(budget.metadata.uid);
  }

  podsUnder(budget: DisruptionBudget): Pod[] {
    return this.#budgetIndex(namespaceOf(budget)).podsUnder(budget.metadata.uid);
  }

  #budgetIndex(namespace: string): BudgetIndex {
    let index = this.#budgetIndexes.get(namespace);
    if (!index) {
      index = new BudgetIndex(this.within("PodDisruptionBudget", namespace), this.within("Pod", namespace));
      this.#budgetIndexes.set(namespace, index);
    }
    return index;
  }

  #dropIndexOf(kind: FleetKind, object: KubeObject): void {
    if (kind === "PodDisruptionBudget") this.#budgetIndexes.delete(namespaceOf(object));
    if (kind === "Service") this.#serviceIndexes.delete(namespaceOf(object));
  }

  #indexPod(pod: Pod, previous: Pod | undefined): void {
    if (previous) this.#unindexPod(previous);
    this.#load?.add(pod);
    this.#podsByNode?.set(pod.spec.nodeName ?? "", pod.metadata.uid, pod);
    this.#budgetIndexes.get(namespaceOf(pod))?.add(pod);
    if (pod.spec.nodeName && pod.spec.containers.some(({ ports }) => ports?.some((port) => port.hostPort))) {
      this.#hostPortPods.set(pod.spec.nodeName, pod.metadata.uid, pod);
    }
  }

  #unindexPod(pod: Pod): void {
    this.#load?.remove(pod);
    this.#podsByNode?.delete(pod.spec.nodeName ?? "", pod.metadata.uid);
    this.#budgetIndexes.get(namespaceOf(pod))?.remove(pod);
    this.#hostPortPods.delete(pod.spec.nodeName ?? "", pod.metadata.uid);
  }

  #table<Kind extends FleetKind>(kind: Kind): Table<FleetObjects[Kind]> {
    let table = this.#tables.get(kind);
    if (!table) this.#tables.set(kind, (table = new Table()));
    return table as Table<FleetObjects[Kind]>;
  }
}

function nameKey({ metadata: { namespace, name } }: KubeObject): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** The API server raises an object's generation when its spec changes, and not when its status does. */
function sameSpec({ metadata }: KubeObject, previous: KubeObject | undefined): boolean {
  return metadata.generation !== undefined && metadata.generation === previous?.metadata.generation;
}

/**
 * Whether a change is one of the many that follow every step and that no step waits for: a controller's status, or a
 * pod that is still starting.
 */
export function isRoutine(kind: FleetKind, object: KubeObject, previous?: KubeObject): boolean {
  if (object === previous) return false;
  if (kind !== "Pod") return CONTROLLER_KINDS.some((each) => each === kind) && sameSpec(object, previous);
  return isLive(object as Pod) && !isReady(object) && !(previous && isReady(previous));
}

function sameOwner(one: KubeObject, other: KubeObject): boolean {
  return controllerOf(one)?.uid === controllerOf(other)?.uid;
}
