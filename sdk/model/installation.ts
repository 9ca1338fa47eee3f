import type { ResourceType } from "./cluster.ts";
import type { KubeObject } from "./kubernetes.ts";

/** Marks what this package installed, apart from what upstream's chart or operator did. */
export const MANAGED_BY = { key: "app.kubernetes.io/managed-by", value: "pulumi-kubearmor" };

/** On each object of an install. */
export const PART_OF = { key: "app.kubernetes.io/part-of", value: "kubearmor" };

/** The value of `kubearmor-app` by which upstream's controller, relay and CLI find the agents. */
export const AGENT_APP = "kubearmor";

/** The value of `kubearmor-app` on the ConfigMaps that hold the scripts of the agents' pods. */
export const SCRIPTS_APP = "kubearmor-scripts";

/** The Secrets of `logTls`: the authority that the agents mount, and the certificates of clients and the relay. */
export const LOG_TLS_SECRETS = { authority: "kubearmor-log-authority", certificates: "kubearmor-log-certificates" };

export const WEBHOOK_CONFIGURATION = "kubearmor";
export const WEBHOOK_NAME = "annotation.kubearmor.com";

/** The value of `kubearmor-app` on the pods that serve the webhook. */
/** The ConfigMap from which the agents take their settings. */
export const AGENT_CONFIG = "kubearmor-config";
export const CONTROLLER_APP = "kubearmor-controller";

/** On the webhook's configuration. It is `BUILT_IN` where this package's controller serves it, and not upstream's. */
export const SERVER_ANNOTATION = "pulumi-kubearmor/server";
export const BUILT_IN = "built-in";

export const isBuiltIn = ({ metadata }: KubeObject): boolean => metadata.annotations?.[SERVER_ANNOTATION] === BUILT_IN;

/** On the webhook's configuration: the built-in controller's `injection.mixedNodes`. */
export const MIXED_NODES_ANNOTATION = "pulumi-kubearmor/mixed-nodes";

/** The install sets each to `privileged` on its namespace. */
export const POD_SECURITY_LABELS = ["enforce", "audit", "warn"].map((mode) => `pod-security.kubernetes.io/${mode}`);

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
