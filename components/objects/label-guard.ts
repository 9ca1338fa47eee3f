import type * as k8s from "@pulumi/kubernetes";
import { accountName } from "./access.ts";
import { metadata } from "./common.ts";

const NAME = "kubearmor-node-labels";
const apiVersion = "admissionregistration.k8s.io/v1";

const NODE_NAME = '"authentication.kubernetes.io/node-name"';

const labelsKept = (from: string, to: string): string =>
  `variables.${from}.all(key, key.startsWith("kubearmor.io/") || ` +
  `(key in variables.${to} && variables.${to}[key] == variables.${from}[key]))`;

const unchanged = (field: string): string =>
  `has(object.${field}) == has(oldObject.${field}) && (!has(object.${field}) || object.${field} == oldObject.${field})`;

/** RBAC can grant `patch` only on every field of every node. This holds the agent to its own node's own labels. */
export function labelGuard(namespace: string): k8s.admissionregistration.v1.ValidatingAdmissionPolicyArgs {
  const user = `system:serviceaccount:${namespace}:${accountName("agent")}`;
  const otherFields = ["spec", "metadata.annotations", "metadata.finalizers", "metadata.ownerReferences"];
  return {
    apiVersion,
    kind: "ValidatingAdmissionPolicy",
    metadata: metadata(NAME),
    spec: {
      failurePolicy: "Fail",
      matchConstraints: {
        resourceRules: [
          { apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["nodes"], scope: "*" },
        ],
      },
      matchConditions: [{ name: "agent", expression: `request.userInfo.username == ${JSON.stringify(user)}` }],
      variables: [
        { name: "before", expression: "has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}" },
        { name: "after", expression: "has(object.metadata.labels) ? object.metadata.labels : {}" },
      ],
      validations: [
        {
          expression:
            `has(request.userInfo.extra) && ${NODE_NAME} in request.userInfo.extra && ` +
            `request.userInfo.extra[${NODE_NAME}] == [object.metadata.name]`,
          message: "A KubeArmor agent may change only its own node.",
        },
        {
          expression: [
            labelsKept("before", "after"),
            labelsKept("after", "before"),
            ...otherFields.map(unchanged),
          ].join(" && "),
          message: "A KubeArmor agent may change only kubearmor.io/* labels.",
        },
      ],
    },
  };
}

export function labelGuardBinding(): k8s.admissionregistration.v1.ValidatingAdmissionPolicyBindingArgs {
  return {
    apiVersion,
    kind: "ValidatingAdmissionPolicyBinding",
    metadata: metadata(NAME),
    spec: { policyName: NAME, validationActions: ["Deny"] },
  };
}
