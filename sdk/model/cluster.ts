import { z } from "zod";
import type { KubeObject, Labels } from "./kubernetes.ts";

export const connectionFields = {
  kubeconfig: z.string().optional().describe("A kubeconfig: its path, or its contents."),
  context: z.string().optional().describe("The kubeconfig's context, in place of its current one."),
  cluster: z.string().optional().describe("The kubeconfig's cluster, in place of the context's."),
  requestsPerSecond: z.number().positive().optional().describe("The most requests a second to the API server."),
};

/** How to reach a cluster. Without `kubeconfig`, it is found as kubectl finds it. */
export type Connection = z.output<z.ZodObject<typeof connectionFields>>;

export interface ResourceType {
  apiVersion: string;
  kind: string;
  plural: string;
}

/** For a kind whose plural only adds an s. */
function type(apiVersion: string, kind: string): ResourceType {
  return { apiVersion, kind, plural: `${kind.toLowerCase()}s` };
}

export const rbacType = (kind: string): ResourceType => type("rbac.authorization.k8s.io/v1", kind);

export const RESOURCES = {
  ConfigMap: type("v1", "ConfigMap"),
  Event: type("v1", "Event"),
  Namespace: type("v1", "Namespace"),
  Node: type("v1", "Node"),
  PersistentVolume: type("v1", "PersistentVolume"),
  PersistentVolumeClaim: type("v1", "PersistentVolumeClaim"),
  Pod: type("v1", "Pod"),
  ReplicationController: type("v1", "ReplicationController"),
  ResourceQuota: type("v1", "ResourceQuota"),
  Secret: type("v1", "Secret"),
  Service: type("v1", "Service"),
  DaemonSet: type("apps/v1", "DaemonSet"),
  Deployment: type("apps/v1", "Deployment"),
  ReplicaSet: type("apps/v1", "ReplicaSet"),
  StatefulSet: type("apps/v1", "StatefulSet"),
  CronJob: type("batch/v1", "CronJob"),
  Job: type("batch/v1", "Job"),
  PodDisruptionBudget: type("policy/v1", "PodDisruptionBudget"),
  Lease: type("coordination.k8s.io/v1", "Lease"),
  EndpointSlice: type("discovery.k8s.io/v1", "EndpointSlice"),
  ResourceClaim: type("resource.k8s.io/v1", "ResourceClaim"),
  ResourceClaimTemplate: type("resource.k8s.io/v1", "ResourceClaimTemplate"),
  APIService: type("apiregistration.k8s.io/v1", "APIService"),
  SelfSubjectAccessReview: type("authorization.k8s.io/v1", "SelfSubjectAccessReview"),
  MutatingWebhookConfiguration: type("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
  ValidatingWebhookConfiguration: type("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
};

export interface ObjectRef {
  namespace?: string;
  name: string;
}

export interface Query {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

export interface WatchHandler<T> {
  /** Added or changed. After a fresh list, it is called for every object again. */
  set(object: T): void;
  /** Deleted, or missing from a fresh list. */
  delete(uid: string): void;
  /** The watch could not be restored, and has ended. */
  fail(error: Error): void;
}

export interface WriteOptions {
  /** Awaited before a write is sent again, or after it was held up, since its reason may have gone. Throw to drop it. */
  reconfirm?: () => Promise<void>;
}

export interface CreateOptions extends WriteOptions {
  dryRun?: boolean;
  /** Repeats a 500 only briefly, for a caller that suspects a webhook of causing it. */
  suspectsWebhook?: boolean;
}

export interface DeleteOptions extends WriteOptions {
  /** Leaves what the object owns in place, with no owner. */
  keepDependents?: boolean;
}

export interface LogTail {
  container: string;
  lines: number;
  previous: boolean;
}

export interface Preconditions {
  uid?: string;
  resourceVersion?: string;
}

export interface PatchOptions extends CreateOptions {
  /** `apply` is server-side apply, forced. @default "merge" */
  type?: "merge" | "json" | "apply";
  /** In place of FIELD_MANAGER, for a write that another manager must be able to take back. */
  manager?: string;
}

/**
 * An API server. Every call retries throttling, server errors, expired credentials and lost connections for a bounded
 * time, then rejects with an ApiError. A retried write may already have landed, so callers make each write safe to
 * repeat, and expect a 409 that their own first attempt caused. Writes are made as FIELD_MANAGER.
 */
export interface Cluster {
  /** A fresh read; undefined on 404. */
  get<T = KubeObject>(type: ResourceType, ref: ObjectRef): Promise<T | undefined>;
  /** A whole list, read in pages. `keep` cuts each item down as it arrives, so that no page outlives its turn. */
  list<T extends KubeObject = KubeObject>(type: ResourceType, query?: Query, keep?: (item: T) => T): Promise<T[]>;
  /** This and `listNames` fetch no object, not even its metadata, where an annotation can repeat a Secret's content. */
  exists(type: ResourceType, ref: ObjectRef): Promise<boolean>;
  listNames(type: ResourceType, namespace: string): Promise<string[]>;
  /** Resolves once `handler` has seen every existing object, with the function that stops the watch. */
  watch<T extends KubeObject>(type: ResourceType, query: Query, handler: WatchHandler<T>): Promise<() => void>;
  /** Creates `object`, in its `metadata.namespace`. `apiVersion` and `kind` are filled in. */
  create<T = KubeObject>(type: ResourceType, object: object, options?: CreateOptions): Promise<T>;
  patch<T = KubeObject>(type: ResourceType, ref: ObjectRef, patch: object, options?: PatchOptions): Promise<T>;
  /** Dependents go in the background. A 404 is success; a failed precondition is a 409. */
  delete(type: ResourceType, ref: ObjectRef, preconditions?: Preconditions, options?: DeleteOptions): Promise<void>;
  /** Evicts by UID. A budget's refusal (429, cause DisruptionBudget) and the two-budget 500 reject at once. */
  evict(pod: ObjectRef & { uid: string }, options?: WriteOptions): Promise<void>;
  /** What the scheduler sends for a pod that has no node yet, as a dry run. */
  dryRunBinding(pod: ObjectRef, node: string, annotations?: Labels): Promise<void>;
  /** The end of a container's log; with `previous`, of its last run but one. It may hold secrets. */
  readLog(pod: ObjectRef, tail: LogTail): Promise<string>;
  /** Asks discovery; undefined when the kind is not served. */
  resolve(apiVersion: string, kind: string): Promise<ResourceType | undefined>;
  /** The server's clock in milliseconds, to the second, rounded down. */
  serverTime(): Promise<number>;
  /** Such as "v1.37.3-eks-1a2b3c". */
  serverVersion(): Promise<string>;
  /** Rejects unless the server's /readyz passes. */
  checkReady(): Promise<void>;
  /** Ends every watch, request and connection. */
  close(): Promise<void>;
}
