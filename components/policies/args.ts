import { z } from "zod";
import { POLICY_GROUP } from "../../sdk/model/installation.ts";
import { namespaceName } from "../../sdk/model/selection-schemas.ts";
import { labels, objectName } from "../settings/pod.ts";
import { rolloutArgument } from "../../sdk/model/security-policy/rollout.ts";
import { SPECS } from "../../sdk/model/security-policy/specs.ts";

export const POLICY_API_VERSION = `${POLICY_GROUP}/v1`;

const common = {
  apiVersion: z.literal(POLICY_API_VERSION).optional().describe("Accepted so that a manifest can be passed as it is."),
  metadata: z
    .strictObject({
      name: objectName.optional().describe("Without it, Pulumi derives one from the resource's name."),
      namespace: namespaceName.optional().describe("For a KubeArmorPolicy; the other kinds are cluster-wide."),
      labels: labels.optional().describe("The policy's labels."),
      annotations: labels.optional().describe("The policy's annotations."),
    })
    .default({})
    .describe("The policy's name and namespace."),
  rollout: rolloutArgument,
};

const KIND = "Which kind of policy. It must be a plain value.";
const SPEC = "What it selects, and its rules.";

export const securityPolicyArgs = z.discriminatedUnion(
  "kind",
  [
    z.strictObject({
      kind: z.literal("KubeArmorPolicy").optional().describe(KIND),
      spec: SPECS.KubeArmorPolicy.describe(SPEC),
      ...common,
    }),
    z.strictObject({
      kind: z.literal("KubeArmorClusterPolicy").describe(KIND),
      spec: SPECS.KubeArmorClusterPolicy.describe(SPEC),
      ...common,
    }),
    z.strictObject({
      kind: z.literal("KubeArmorHostPolicy").describe(KIND),
      spec: SPECS.KubeArmorHostPolicy.describe(SPEC),
      ...common,
    }),
    z.strictObject({
      kind: z.literal("KubeArmorNetworkPolicy").describe(KIND),
      spec: SPECS.KubeArmorNetworkPolicy.describe(SPEC),
      ...common,
    }),
  ],
  `expected one of ${Object.keys(SPECS).join(", ")}`,
);

export const policySetArgs = z.strictObject({
  files: z
    .array(z.string().min(1))
    .min(1)
    .describe("Files, folders and globs of KubeArmor's YAML or JSON, from the program's folder. Plain values."),
  namespaces: z
    .array(namespaceName)
    .min(1)
    .optional()
    .describe("Each KubeArmorPolicy is made once for each of these, in place of its own namespace. Plain values."),
  rollout: rolloutArgument,
});
