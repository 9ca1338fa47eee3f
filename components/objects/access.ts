import type * as k8s from "@pulumi/kubernetes";
import { CONTROLLER_RULES } from "../../sdk/kubearmor/controller/access.ts";
import { POLICY_GROUP, POLICY_KINDS } from "../../sdk/model/installation.ts";
import { MONITOR_RULES } from "../../sdk/monitor/access.ts";
import { metadata, type PolicyRule } from "./common.ts";

const read = (group: string, ...resources: string[]): PolicyRule => ({
  apiGroups: [group],
  resources,
  verbs: ["get", "list", "watch"],
});

/** No account may delete a pod or change a workload, so no flag or version can make KubeArmor restart one. */
const RULES = {
  agent: [
    read("", "pods", "nodes", "namespaces", "configmaps"),
    read("apps", "deployments", "replicasets", "daemonsets", "statefulsets"),
    read("batch", "jobs", "cronjobs"),
    read(POLICY_GROUP, ...Object.values(POLICY_KINDS).map(({ plural }) => plural)),
    { nonResourceURLs: ["/apis", "/apis/*"], verbs: ["get"] },
    // For the labeller. The admission policies of agent-guards.ts narrow it to a few marks, on its own node and its pods.
    { apiGroups: [""], resources: ["nodes", "pods"], verbs: ["patch"] },
  ],
  controller: [
    ...CONTROLLER_RULES,
    // In a stack that still runs upstream's controller, that needs these to keep serving until ours is Ready.
    read("", "pods", "nodes"),
    read(POLICY_GROUP, POLICY_KINDS.KubeArmorPolicy.plural, POLICY_KINDS.KubeArmorHostPolicy.plural),
  ],
  relay: [read("", "pods", "services")],
  monitor: MONITOR_RULES,
} satisfies Record<string, PolicyRule[]>;

export type Part = keyof typeof RULES;
export const PARTS = Object.keys(RULES) as Part[];

export const accountName = (part: Part): string => `kubearmor-${part}`;

export interface Access {
  account: k8s.core.v1.ServiceAccountArgs;
  role: k8s.rbac.v1.ClusterRoleArgs;
  binding: k8s.rbac.v1.ClusterRoleBindingArgs;
}

export function access(part: Part, namespace: string): Access {
  const name = accountName(part);
  const apiVersion = "rbac.authorization.k8s.io/v1";
  return {
    account: { apiVersion: "v1", kind: "ServiceAccount", metadata: metadata(name, namespace) },
    role: { apiVersion, kind: "ClusterRole", metadata: metadata(name), rules: RULES[part] },
    binding: {
      apiVersion,
      kind: "ClusterRoleBinding",
      metadata: metadata(name),
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name },
      subjects: [{ kind: "ServiceAccount", name, namespace }],
    },
  };
}
