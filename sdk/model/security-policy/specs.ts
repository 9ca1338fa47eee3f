import { z } from "zod";
import type { PolicyKind } from "../installation.ts";
import { containerRules, hostRules, list, verdict } from "./rules.ts";

const matchLabels = z.record(z.string(), z.string()).optional().describe("Labels that must all be present.");

const requirement = {
  operator: z.enum(["In", "NotIn"]).optional().describe("Whether a match is wanted or unwanted."),
  values: list(z.string(), 'Namespaces, or labels as "key=value".'),
};
const byLabel = z.strictObject({ key: z.enum(["label"]).optional().describe("What is compared."), ...requirement });
const byNamespaceOrLabel = byLabel.extend({
  key: z.enum(["namespace", "label"]).optional().describe("What is compared."),
});

const selector = z
  .strictObject({ matchLabels, matchExpressions: list(byLabel, "Requirements that must all hold.") })
  .optional()
  .describe("The pods that it applies to.");
const clusterSelector = z
  .strictObject({ matchExpressions: list(byNamespaceOrLabel, "Requirements that must all hold.") })
  .optional()
  .describe("The pods that it applies to; without it, all.");
const nodeSelector = z.strictObject({ matchLabels }).describe("The nodes that it applies to.");

const peers = list(
  z.strictObject({
    ipBlock: z.strictObject({ cidr: z.string().describe("A range in CIDR form.") }).describe("Addresses."),
  }),
  "The other side.",
);

const traffic = {
  iface: list(z.string(), "Network interfaces."),
  ports: list(
    z.strictObject({
      port: z.string().describe("A number or a service's name, as text."),
      endPort: z.int32().min(1).max(65535).optional().describe("The last port of a range."),
      protocol: z.enum(["TCP", "UDP", "SCTP", "tcp", "udp", "sctp"]).optional().describe("The protocol."),
    }),
    "Ports.",
  ),
  limit: z
    .string()
    .regex(/^[0-9]+(?:[KMG]B?)?$/, 'expected a size such as "10MB"')
    .optional()
    .describe("A quota of data."),
  duration: z.string().optional().describe("The period of that quota."),
  ...verdict,
  severity: z.int().optional().describe("How grave a match is."),
};

export const NETWORK_RULES = {
  oneTarget: "a policy selects pods or nodes, not both",
  quotaOnly: "a policy that selects pods holds only quotas; give each rule limit and duration",
};

const networkSpec = z
  .strictObject({
    selector,
    nodeSelector: nodeSelector.optional().describe("The nodes that it applies to."),
    level: z.enum(["pod", "policy", "Pod", "Policy"]).optional().describe("Whether each pod has its own quota."),
    ingress: list(z.strictObject({ from: peers, ...traffic }), "Rules for what comes in."),
    egress: list(z.strictObject({ to: peers, ...traffic }), "Rules for what goes out."),
    ...verdict,
  })
  .superRefine((spec, context) => {
    if (!spec.selector?.matchLabels && !spec.selector?.matchExpressions) return;
    const refuse = (message: string, ...path: PropertyKey[]): void =>
      context.addIssue({ code: "custom", path, message });
    if (spec.nodeSelector) refuse(NETWORK_RULES.oneTarget, "nodeSelector");
    for (const direction of ["ingress", "egress"] as const) {
      spec[direction]?.forEach(({ limit, duration }, index) => {
        if (limit === undefined || duration === undefined) refuse(NETWORK_RULES.quotaOnly, direction, index);
      });
    }
  });

/** The source of both `SecurityPolicy`'s validation and the CRDs. */
export const SPECS = {
  KubeArmorPolicy: z.strictObject({ selector, ...containerRules }),
  KubeArmorClusterPolicy: z.strictObject({ selector: clusterSelector, ...containerRules }),
  KubeArmorHostPolicy: z.strictObject({ nodeSelector, ...hostRules }),
  KubeArmorNetworkPolicy: networkSpec,
} satisfies Record<PolicyKind, z.ZodType>;
