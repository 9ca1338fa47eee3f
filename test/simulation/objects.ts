import { budget, daemonSet, deployment, replicaSet, statefulSet } from "../support/workloads.ts";
import type { Symptom } from "./ailments.ts";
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
  /** What its pods do while a policy blocks this program: all of them, or `only` some. */
  needs?: { program: string; symptom: Symptom; afterMs?: number; only?: (pod: any) => boolean };
  /** Its pods run this program as they start, and with `afterMs` also that long after a rule against it has come. */
  tries?: { program: string; afterMs?: number; only?: (pod: any) => boolean };
  /** Each of its running pods runs this program again and again, from the first run on. A trial hears that. */
  runs?: { program: string; everyMs: number };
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

const BUILDERS = { Deployment: deployment, StatefulSet: statefulSet, DaemonSet: daemonSet, ReplicaSet: replicaSet };

/** As the API server would store it. */
export function withDefaults(object: any, namespace = "apps") {
  const { metadata, spec, ...rest } = JSON.parse(JSON.stringify(object));
  return { ...rest, metadata: { namespace, ...metadata }, spec: mergePatch(DEFAULTS[object.kind] ?? {}, spec) };
}

export function workloadObject(workload: WorkloadSpec) {
  const { name, namespace, kind = "Deployment", replicas, labels, metadata } = workload;
  const object = withDefaults(BUILDERS[kind](name, { replicas, labels, metadata, pod: workload.podSpec }), namespace);
  return mergePatch(mergePatch(object, { spec: { template: { metadata: workload.podMetadata } } }), {
    spec: workload.spec,
  });
}

export function budgetObject({ name, namespace, matchLabels, ...limit }: BudgetSpec) {
  return withDefaults(budget(name, limit as Parameters<typeof budget>[1], matchLabels), namespace);
}

/** It blocks these programs: in one namespace, or without one in the whole cluster. */
export function policyObject(
  programs: string[],
  { namespace, selector = {} }: { namespace?: string; selector?: object } = {},
): any {
  return {
    apiVersion: "security.kubearmor.com/v1",
    kind: namespace ? "KubeArmorPolicy" : "KubeArmorClusterPolicy",
    metadata: { name: "guard", ...(namespace && { namespace }) },
    spec: { selector, action: "Block", process: { matchPaths: programs.map((path) => ({ path })) } },
  };
}

export function nodeObject(name: string, enforcer: string, cpu?: number) {
  return {
    apiVersion: "v1",
    kind: "Node",
    metadata: {
      name,
      labels: { "kubernetes.io/hostname": name, "kubearmor.io/enforcer": enforcer },
      annotations: { "pulumi-kubearmor/kernel": '{"lost":[]}' },
    },
    spec: {},
    status: {
      conditions: [{ type: "Ready", status: "True" }],
      ...(cpu && { allocatable: { cpu: String(cpu), pods: "110" } }),
    },
  };
}
