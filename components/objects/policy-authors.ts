/** Who may write KubeArmorPolicies in their own namespaces. author-guards.ts says what they may write. */
import type * as k8s from "@pulumi/kubernetes";
import { POLICY_GROUP, POLICY_KINDS } from "../../sdk/model/installation.ts";
import type { PolicyAuthors } from "../settings/policy-authors.ts";
import { metadata } from "./common.ts";

const ROLE = "kubearmor-policy-author";
const RBAC = "rbac.authorization.k8s.io";
const { plural } = POLICY_KINDS.KubeArmorPolicy;

export function authorRole({ groups, roles = groups ? [] : ["admin"] }: PolicyAuthors): k8s.rbac.v1.ClusterRoleArgs {
  const { name, labels } = metadata(ROLE);
  const aggregation = Object.fromEntries(roles.map((role) => [`${RBAC}/aggregate-to-${role}`, "true"]));
  const verbs = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
  return {
    apiVersion: `${RBAC}/v1`,
    kind: "ClusterRole",
    metadata: { name, labels: { ...labels, ...aggregation } },
    rules: [{ apiGroups: [POLICY_GROUP], resources: [plural], verbs }],
  };
}

export function authorBinding({ groups = [] }: PolicyAuthors, namespace: string): k8s.rbac.v1.RoleBindingArgs {
  const names = new Set(groups.filter(({ namespaces }) => namespaces.includes(namespace)).map(({ name }) => name));
  const subjects = [...names].map((name) => ({ apiGroup: RBAC, kind: "Group", name }));
  const roleRef = { apiGroup: RBAC, kind: "ClusterRole", name: ROLE };
  return { apiVersion: `${RBAC}/v1`, kind: "RoleBinding", metadata: metadata(ROLE, namespace), roleRef, subjects };
}
