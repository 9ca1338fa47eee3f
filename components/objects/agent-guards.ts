/** RBAC can grant `patch` only on every field of every object. These policies narrow it to what our pods write. */
import type * as k8s from "@pulumi/kubernetes";
import { AUTO } from "../../sdk/kubearmor/audit-visibility.ts";
import { KERNEL_ANNOTATION, RESYNC_ANNOTATION } from "../../sdk/model/enforcer.ts";
import { RECEIPT_ANNOTATION } from "../../sdk/model/receipt.ts";
import { VISIBILITY_ANNOTATION } from "../../sdk/model/security-policy/namespace-settings.ts";
import type { AgentSettings } from "../settings/agent.ts";
import { accountName, type Part } from "./access.ts";
import { metadata } from "./common.ts";

const apiVersion = "admissionregistration.k8s.io/v1";

const NODE_NAME = '"authentication.kubernetes.io/node-name"';
const IS_OWN_POD = 'request.userInfo.extra["authentication.kubernetes.io/pod-uid"] == [oldObject.metadata.uid]';

interface Guard {
  resource: string;
  /** In CEL: the node that the object belongs to. */
  node: string;
  /** In CEL: whether the agent may change the label `key`. */
  ownLabel: string;
  /** In CEL: the same of the annotation `key`. */
  ownAnnotation: string;
  otherNode: string;
  otherField: string;
}

const GUARDS = {
  "node-labels": {
    resource: "nodes",
    node: "object.metadata.name",
    ownLabel: 'key.startsWith("kubearmor.io/")',
    ownAnnotation: `key == "${KERNEL_ANNOTATION}"`,
    otherNode: "A KubeArmor agent may change only its own node.",
    otherField: `A KubeArmor agent may change only kubearmor.io/* labels, and the annotation ${KERNEL_ANNOTATION}.`,
  },
  "pod-resync": {
    resource: "pods",
    node: '(has(oldObject.spec.nodeName) ? oldObject.spec.nodeName : "")',
    ownLabel: "false",
    ownAnnotation: `key == "${RESYNC_ANNOTATION}" || (key == "${RECEIPT_ANNOTATION}" && ${IS_OWN_POD})`,
    otherNode: "A KubeArmor agent may change only the pods of its own node.",
    otherField: `A KubeArmor agent may change only the annotation ${RESYNC_ANNOTATION} of a pod, and ${RECEIPT_ANNOTATION} of its own.`,
  },
} satisfies Record<string, Guard>;

export type GuardName = keyof typeof GUARDS;
export const GUARD_NAMES = Object.keys(GUARDS) as GuardName[];

const OTHER_FIELDS = ["metadata.finalizers", "metadata.ownerReferences", "metadata.generateName"];

const unchanged = (field: string): string =>
  `has(object.${field}) == has(oldObject.${field}) && (!has(object.${field}) || object.${field} == oldObject.${field})`;

const versionsOf = (map: string): { name: string; expression: string }[] =>
  Object.entries({ Before: "oldObject", After: "object" }).map(([when, object]) => ({
    name: map + when,
    expression: `has(${object}.metadata.${map}) ? ${object}.metadata.${map} : {}`,
  }));

/** No key but the agent's own is added, changed or removed. */
function othersKept(map: string, isOwn: string): string {
  const kept = (from: string, to: string): string =>
    `${from}.all(key, ${isOwn} || (key in ${to} && ${to}[key] == ${from}[key]))`;
  const [before, after] = [`variables.${map}Before`, `variables.${map}After`];
  return `${kept(before, after)} && ${kept(after, before)}`;
}

const SPEC_VARIABLES = Object.entries({ Before: "oldObject", After: "object" }).flatMap(([when, object]) => [
  { name: `spec${when}`, expression: `dyn(${object}.spec)` },
  { name: `taints${when}`, expression: `has(${object}.spec.taints) ? ${object}.spec.taints : []` },
]);

/** The spec is as it was, or lacks only this taint. Its fields are not named, so that later ones are covered too. */
function onlyRemoves(taint: string): string {
  const others = `variables.taintsBefore.filter(taint, taint.key != ${JSON.stringify(taint)})`;
  const taintsKept = `(variables.taintsAfter == variables.taintsBefore || variables.taintsAfter == ${others})`;
  return `${othersKept("spec", 'key == "taints"')} && ${taintsKept}`;
}

type Policy = k8s.admissionregistration.v1.ValidatingAdmissionPolicyArgs;

function updatesBy(
  part: Part,
  namespace: string,
  { name, resource, variables = [] }: { name: string; resource: string; variables?: typeof SPEC_VARIABLES },
  validations: { expression: string; message: string }[],
): Policy {
  const user = `system:serviceaccount:${namespace}:${accountName(part)}`;
  return {
    apiVersion,
    kind: "ValidatingAdmissionPolicy",
    metadata: metadata(`kubearmor-${name}`),
    spec: {
      failurePolicy: "Fail",
      matchConstraints: {
        resourceRules: [
          { apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: [resource], scope: "*" },
        ],
      },
      matchConditions: [{ name: part, expression: `request.userInfo.username == ${JSON.stringify(user)}` }],
      variables: [...versionsOf("labels"), ...versionsOf("annotations"), ...variables],
      validations,
    },
  };
}

export function guard(
  name: GuardName,
  { namespace, startupTaint }: Pick<AgentSettings, "namespace" | "startupTaint">,
): Policy {
  const { resource, node, ownLabel, ownAnnotation, otherNode, otherField } = GUARDS[name];
  const taint = resource === "nodes" ? startupTaint : undefined;
  return updatesBy("agent", namespace, { name, resource, variables: taint ? SPEC_VARIABLES : [] }, [
    {
      expression:
        `has(request.userInfo.extra) && ${NODE_NAME} in request.userInfo.extra && ` +
        `request.userInfo.extra[${NODE_NAME}] == [${node}]`,
      message: otherNode,
    },
    {
      expression: [
        othersKept("labels", ownLabel),
        othersKept("annotations", ownAnnotation),
        taint ? onlyRemoves(taint) : unchanged("spec"),
        ...OTHER_FIELDS.map(unchanged),
      ].join(" && "),
      message: taint ? `${otherField} It may remove the taint ${taint}.` : otherField,
    },
  ]);
}

export const VISIBILITY_GUARD = "audit-visibility";

/** The controller may set and remove a visibility that is marked as its own, and touch nothing else of a namespace. */
export function visibilityGuard(namespace: string): Policy {
  const key = JSON.stringify(VISIBILITY_ANNOTATION);
  const isOurs = (map: string): string => `(!(${key} in ${map}) || ${map}[${key}].endsWith(",${AUTO}"))`;
  const expression = [
    othersKept("labels", "false"),
    othersKept("annotations", `key == ${key}`),
    ...["variables.annotationsBefore", "variables.annotationsAfter"].map(isOurs),
    ...["spec", ...OTHER_FIELDS].map(unchanged),
  ].join(" && ");
  const message = `KubeArmor's controller may change only a ${VISIBILITY_ANNOTATION} that ends in ",${AUTO}".`;
  return updatesBy("controller", namespace, { name: VISIBILITY_GUARD, resource: "namespaces" }, [
    { expression, message },
  ]);
}

export function guardBinding(
  name: GuardName | typeof VISIBILITY_GUARD,
): k8s.admissionregistration.v1.ValidatingAdmissionPolicyBindingArgs {
  return {
    apiVersion,
    kind: "ValidatingAdmissionPolicyBinding",
    metadata: metadata(`kubearmor-${name}`),
    spec: { policyName: `kubearmor-${name}`, validationActions: ["Deny"] },
  };
}
