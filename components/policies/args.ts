import { z } from "zod";
import { POLICY_GROUP } from "../../sdk/model/installation.ts";
import { namespaceName } from "../../sdk/model/selection-schemas.ts";
import { labels, objectName } from "../settings/pod.ts";
import { rolloutSettings } from "../../sdk/model/security-policy/rollout.ts";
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
};

const rollout = rolloutSettings
  .optional()
  .describe("Tries a new or changed policy, and then enforces it in stages. It must not be an Output.");

/** A rollout runs before the policy exists, and must know which one it will replace. */
function checkNamed(fields: ("name" | "namespace")[]) {
  return (
    args: { metadata: { name?: string; namespace?: string }; rollout?: object },
    context: z.RefinementCtx,
  ): void => {
    for (const field of args.rollout ? fields : []) {
      if (args.metadata[field] !== undefined) continue;
      context.addIssue({ code: "custom", path: ["metadata", field], message: "is required with rollout" });
    }
  };
}

const KIND = "Which kind of policy. It must be a plain value.";
const SPEC = "What it selects, and its rules.";

export const securityPolicyArgs = z.discriminatedUnion(
  "kind",
  [
    z
      .strictObject({
        kind: z.literal("KubeArmorPolicy").optional().describe(KIND),
        spec: SPECS.KubeArmorPolicy.describe(SPEC),
        ...common,
        rollout,
      })
      .superRefine(checkNamed(["name", "namespace"])),
    z
      .strictObject({
        kind: z.literal("KubeArmorClusterPolicy").describe(KIND),
        spec: SPECS.KubeArmorClusterPolicy.describe(SPEC),
        ...common,
        rollout,
      })
      .superRefine(checkNamed(["name"])),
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
