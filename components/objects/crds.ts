import type * as k8s from "@pulumi/kubernetes";
import { z } from "zod";
import { crdName, POLICY_GROUP, POLICY_KINDS, type PolicyKind } from "../../sdk/model/installation.ts";
import { FIELD_MANAGER } from "../../sdk/model/names.ts";
import { NETWORK_RULES, SPECS } from "../../sdk/model/security-policy/specs.ts";
import { atLeast, DEFAULT_VERSION } from "../settings/version.ts";
import { metadata } from "./common.ts";

type Schema = z.core.JSONSchema.BaseSchema;

const KEEP_UNKNOWN = { "x-kubernetes-preserve-unknown-fields": true };

const SELECTS_PODS = "has(self.selector) && (has(self.selector.matchLabels) || has(self.selector.matchExpressions))";

const NETWORK_VALIDATIONS = [
  { rule: `!(${SELECTS_PODS} && has(self.nodeSelector))`, message: NETWORK_RULES.oneTarget },
  ...["ingress", "egress"].map((rules) => ({
    rule: `!(${SELECTS_PODS} && has(self.${rules})) || self.${rules}.all(rule, has(rule.limit) && has(rule.duration))`,
    message: NETWORK_RULES.quotaOnly,
  })),
];

/** It is applied over whatever is there, since CRDs outlive every install. */
export function policyDefinition(
  kind: PolicyKind,
  version: string,
): k8s.apiextensions.v1.CustomResourceDefinitionPatchArgs {
  const { plural, shortName, scope } = POLICY_KINDS[kind];
  const annotations = {
    "pulumi-kubearmor/version": version,
    "pulumi.com/patchForce": "true",
    "pulumi.com/patchFieldManager": FIELD_MANAGER,
    "pulumi.com/waitFor": "condition=Established",
  };
  const status = { type: "object", properties: { status: { type: "string" } } };
  const properties = { spec: specSchema(kind, version), status };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { ...metadata(crdName(kind)), annotations },
    spec: {
      group: POLICY_GROUP,
      scope,
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), shortNames: [shortName] },
      versions: [
        {
          name: "v1",
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [
            { name: "Action", type: "string", jsonPath: ".spec.action" },
            { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
          ],
          schema: {
            openAPIV3Schema: { type: "object", properties } as k8s.types.input.apiextensions.v1.JSONSchemaPropsPatch,
          },
        },
      ],
    },
  };
}

/** A release other than the one that the schemas describe may have fields that they lack, and none may be pruned. */
export const prunesUnknownFields = (version: string): boolean => version === DEFAULT_VERSION;

function specSchema(kind: PolicyKind, version: string): Schema {
  const schema = z.toJSONSchema(SPECS[kind], {
    target: "openapi-3.0",
    override({ jsonSchema: node }) {
      // Kubernetes allows neither of these, and prunes unknown fields by itself.
      delete node.propertyNames;
      if (node.additionalProperties === false) delete node.additionalProperties;
      if (node.maximum === Number.MAX_SAFE_INTEGER) delete node.maximum;
      if (node.minimum === Number.MIN_SAFE_INTEGER) delete node.minimum;
      if (node.properties && !prunesUnknownFields(version)) Object.assign(node, KEEP_UNKNOWN);
    },
  });
  const { properties = {} } = schema;
  // Presets were plain names then.
  if (properties.presets && !atLeast(version, "1.6.0")) properties.presets = { type: "array", items: KEEP_UNKNOWN };
  return { ...schema, ...(kind === "KubeArmorNetworkPolicy" && { "x-kubernetes-validations": NETWORK_VALIDATIONS }) };
}
