import type { z } from "zod";
import { stagedRestartArgs } from "../../sdk/model/policy.ts";
import { baselineArgs } from "../../sdk/policies/baseline.ts";
import { policySetArgs, securityPolicyArgs } from "../policies/args.ts";
import { agentArgs, PLAIN_INSTALL_ARGS } from "./agent.ts";
import { controllerArgs, PLAIN_CERTIFICATE_ARGS } from "./controller.ts";
import { injectionWebhookArgs } from "./injection-webhook.ts";
import { webhookArgs } from "./injection.ts";
import { kubeArmorArgs } from "./kubearmor.ts";
import { PLAIN_MONITORING_ARGS } from "./monitoring.ts";

/** What a component takes. Its checks and its interface in `types/inputs.ts` both follow from this. */
export interface Signature {
  schema: z.ZodType;
  /** The dotted paths of what decides which resources exist. Neither they nor the objects around them can wait. */
  plain: readonly string[];
}

export const SIGNATURES = {
  StagedRestart: { schema: stagedRestartArgs, plain: [] },
  KubeArmor: {
    schema: kubeArmorArgs,
    plain: [
      ...PLAIN_INSTALL_ARGS,
      ...PLAIN_CERTIFICATE_ARGS,
      ...PLAIN_MONITORING_ARGS,
      "policyAuthors",
      "policyAuthors.groups.*.namespaces.*",
      "restart",
    ],
  },
  Agent: { schema: agentArgs, plain: PLAIN_INSTALL_ARGS },
  Controller: { schema: controllerArgs, plain: PLAIN_CERTIFICATE_ARGS },
  Webhook: { schema: webhookArgs, plain: [] },
  InjectionWebhook: { schema: injectionWebhookArgs, plain: [] },
  SecurityPolicy: { schema: securityPolicyArgs, plain: ["kind", "rollout"] },
  HardeningBaseline: { schema: baselineArgs, plain: ["policies.*", "rollout"] },
  PolicySet: { schema: policySetArgs, plain: ["files.*", "namespaces.*", "rollout"] },
} satisfies Record<string, Signature>;

export type ComponentName = keyof typeof SIGNATURES;
