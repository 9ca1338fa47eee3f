import { POLICY_GROUP, POLICY_KINDS } from "../model/installation.ts";

const list = (
  group: string,
  ...resources: string[]
): { apiGroups: string[]; resources: string[]; verbs: string[] } => ({
  apiGroups: [group],
  resources,
  verbs: ["list"],
});

/** All that the monitor may do. Run records and suspensions are ConfigMaps, and a record may be in any namespace. */
export const MONITOR_RULES = [
  list("", "configmaps", "namespaces", "nodes", "pods", "replicationcontrollers"),
  list("apps", "daemonsets", "deployments", "replicasets", "statefulsets"),
  list("admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
  list(POLICY_GROUP, POLICY_KINDS.KubeArmorClusterPolicy.plural, POLICY_KINDS.KubeArmorPolicy.plural),
];
