export type { Outcome, Report, WorkloadReport } from "../sdk/model/report.ts";
export { StagedRestart, type StagedRestartArgs } from "./staged-restart.ts";
export { Agent, type AgentArgs } from "./agent.ts";
export { Controller, type ControllerArgs } from "./controller.ts";
export { HardeningBaseline, type HardeningBaselineArgs } from "./hardening-baseline.ts";
export { KubeArmor, type KubeArmorArgs } from "./kubearmor.ts";
export { safeWebhooks } from "./safe-webhooks.ts";
export { SecurityPolicy, type SecurityPolicyArgs } from "./security-policy.ts";
export { Webhook, type WebhookArgs } from "./webhook.ts";
