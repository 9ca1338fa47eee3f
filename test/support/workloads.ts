// Small Kubernetes objects for tests. Each pod is labelled `app: NAME`, and has one container, `app`.

export interface WorkloadOptions {
  /** @default 2 */
  replicas?: number;
  /** On the workload and on its pods. */
  labels?: Record<string, string>;
  /** On the pods. */
  annotations?: Record<string, string>;
  /** Each of these is laid over the field of that place. */
  metadata?: object;
  spec?: object;
  pod?: object;
  container?: object;
  /** The name of a claim to mount. */
  claim?: string;
}

function template(name: string, { labels, annotations, pod, container, claim }: WorkloadOptions) {
  return {
    metadata: { labels: { app: name, ...labels }, annotations },
    spec: {
      containers: [{ name: "app", image: "app:1", ...container }],
      volumes: claim ? [{ name: "data", persistentVolumeClaim: { claimName: claim } }] : undefined,
      ...pod,
    },
  };
}

const workload = (kind: string, name: string, options: WorkloadOptions, spec: object): any => ({
  apiVersion: "apps/v1",
  kind,
  metadata: { name, labels: { app: name, ...options.labels }, ...options.metadata },
  spec: { selector: { matchLabels: { app: name } }, template: template(name, options), ...spec, ...options.spec },
});

export const deployment = (name: string, options: WorkloadOptions = {}) =>
  workload("Deployment", name, options, { replicas: options.replicas ?? 2 });

export const replicaSet = (name: string, options: WorkloadOptions = {}) =>
  workload("ReplicaSet", name, options, { replicas: options.replicas ?? 2 });

export const statefulSet = (name: string, options: WorkloadOptions = {}) =>
  workload("StatefulSet", name, options, { replicas: options.replicas ?? 2, serviceName: name });

export const daemonSet = (name: string, options: WorkloadOptions = {}) => workload("DaemonSet", name, options, {});

/** Its pod completes at once, unless a behaviour sets `exitAfterMs`. */
export const job = (name: string, options: WorkloadOptions = {}): any => ({
  apiVersion: "batch/v1",
  kind: "Job",
  metadata: { name, ...options.metadata },
  spec: { template: template(name, { ...options, pod: { restartPolicy: "Never", ...options.pod } }), ...options.spec },
});

export function barePod(name: string, options: WorkloadOptions = {}): any {
  const { metadata, spec } = template(name, options);
  return { apiVersion: "v1", kind: "Pod", metadata: { name, ...metadata, ...options.metadata }, spec };
}

/** Selects the pods of the workload with the same name, unless `matchLabels` is given. */
export const budget = (
  name: string,
  limit: { minAvailable: number | string } | { maxUnavailable: number | string },
  matchLabels: Record<string, string> = { app: name },
): any => ({
  apiVersion: "policy/v1",
  kind: "PodDisruptionBudget",
  metadata: { name },
  spec: { selector: { matchLabels }, ...limit },
});

/** Over the pods of the workload with the same name. */
export const service = (name: string): any => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { selector: { app: name }, ports: [{ port: 80 }] },
});

export const claim = (name: string, accessMode = "ReadWriteOnce"): any => ({
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { name },
  spec: { accessModes: [accessMode], resources: { requests: { storage: "1Gi" } } },
});
