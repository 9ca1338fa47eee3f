import type { ResourceType } from "./cluster.ts";

/** Marks what this package installed, apart from what upstream's chart or operator did. */
export const MANAGED_BY = { key: "app.kubernetes.io/managed-by", value: "pulumi-kubearmor" };

/** The value of `kubearmor-app` by which upstream's controller, relay and CLI find the agents. */
export const AGENT_APP = "kubearmor";

export const WEBHOOK_CONFIGURATION = "kubearmor";
export const WEBHOOK_NAME = "annotation.kubearmor.com";

/** The enforcer label of a node whose agent is starting, stopped or crashed. */
export const ENFORCER_PENDING = "pending";

export const POLICY_GROUP = "security.kubearmor.com";

export const POLICY_KINDS = {
  KubeArmorPolicy: { plural: "kubearmorpolicies", shortName: "ksp", scope: "Namespaced" },
  KubeArmorClusterPolicy: { plural: "kubearmorclusterpolicies", shortName: "csp", scope: "Cluster" },
  KubeArmorHostPolicy: { plural: "kubearmorhostpolicies", shortName: "hsp", scope: "Cluster" },
  KubeArmorNetworkPolicy: { plural: "kubearmornetworkpolicies", shortName: "nsp", scope: "Cluster" },
} as const;

export type PolicyKind = keyof typeof POLICY_KINDS;

export const crdName = (kind: PolicyKind): string => `${POLICY_KINDS[kind].plural}.${POLICY_GROUP}`;
export const policyKinds = Object.keys(POLICY_KINDS) as PolicyKind[];

export const CRD: ResourceType = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  plural: "customresourcedefinitions",
};
