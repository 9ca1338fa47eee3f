import type { Fate } from "./kubelet.ts";
import { mergePatch } from "./patch.ts";

export interface WorkloadSpec {
  /** Unique in its namespace, whatever the kind. Its pods carry it as the label `app`. */
  name: string;
  /** @default "apps" */
  namespace?: string;
  /** @default "Deployment" */
  kind?: "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet";
  /** @default 2 */
  replicas?: number;
  /** On the workload and on its pods. */
  labels?: Record<string, string>;
  /** Merged into the workload's metadata, its spec, its pods' metadata and its pods' spec. */
  metadata?: object;
  spec?: object;
  podMetadata?: object;
  podSpec?: object;
  /** What becomes of every pod; and, on top of that, of the injected ones. */
  fate?: Fate | ((pod: any) => Fate | undefined);
  injected?: Fate | ((pod: any) => Fate | undefined);
}

export interface BudgetSpec {
  name: string;
  namespace?: string;
  /** @default { app: name } */
  matchLabels?: Record<string, string>;
  minAvailable?: number | string;
  maxUnavailable?: number | string;
}

/** What the API server fills in. */
const DEFAULTS = {
  Deployment: {
    progressDeadlineSeconds: 600,
    strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: "25%", maxUnavailable: "25%" } },
  },
  StatefulSet: {
    podManagementPolicy: "OrderedReady",
    updateStrategy: { type: "RollingUpdate", rollingUpdate: { partition: 0 } },
  },
  DaemonSet: { updateStrategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } },
  ReplicaSet: {},
};

export const RECREATE = { strategy: { type: "Recreate", rollingUpdate: null } };
export const ON_DELETE = { updateStrategy: { type: "OnDelete", rollingUpdate: null } };

export function workloadObject(workload: WorkloadSpec) {
  const { name, namespace = "apps", kind = "Deployment", replicas = 2 } = workload;
  const labels = { app: name, ...workload.labels };
  const template = {
    metadata: mergePatch({ labels }, workload.podMetadata ?? {}),
    spec: { containers: [{ name: "app", image: "example/app:1" }], ...workload.podSpec },
  };
  const size = kind === "DaemonSet" ? {} : { replicas };
  const spec = { ...size, selector: { matchLabels: { app: name } }, template, ...DEFAULTS[kind] };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { namespace, name, labels, ...workload.metadata },
    spec: mergePatch(spec, workload.spec ?? {}),
  };
}

export function budgetObject({ name, namespace = "apps", matchLabels = { app: name }, ...limit }: BudgetSpec) {
  return {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { namespace, name },
    spec: { selector: { matchLabels }, ...limit },
  };
}

export function nodeObject(name: string, enforcer: string) {
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: {
      name,
      labels: { "kubernetes.io/hostname": name, "kubearmor.io/enforcer": enforcer },
      annotations: { "pulumi-kubearmor/kernel": '{"lost":[]}' },
    },
    spec: {},
    status: { conditions: [{ type: "Ready", status: "True" }] },
  };
}
