/**
 * The components, for a Pulumi program.
 * @module pulumi-kubearmor
 */
export type { Outcome, Report, WorkloadReport } from "../sdk/model/report.ts";
export type { Wave } from "../sdk/model/wave.ts";
export { StagedRestart } from "./staged-restart.ts";
export { Agent } from "./agent.ts";
export { Controller } from "./controller.ts";
export { HardeningBaseline } from "./hardening-baseline.ts";
export { InjectionWebhook } from "./injection-webhook.ts";
export { KubeArmor } from "./kubearmor.ts";
export { PolicySet } from "./policy-set.ts";
export { safeWebhooks } from "./safe-webhooks.ts";
export { SecurityPolicy } from "./security-policy.ts";
export { Webhook } from "./webhook.ts";
export type {
  AgentArgs,
  ControllerArgs,
  HardeningBaselineArgs,
  InjectionWebhookArgs,
  KubeArmorArgs,
  PolicySetArgs,
  SecurityPolicyArgs,
  StagedRestartArgs,
  WebhookArgs,
} from "./types/inputs.ts";
export type * as inputs from "./types/inputs.ts";
export type { AgentRef, ControllerRef } from "./types/outputs.ts";
