import type { Finding } from "../model/finding.ts";
import { caBundle } from "./backends/ca-bundle.ts";
import { backendDown } from "./backends/down.ts";
import { kubearmorBinding } from "./kubearmor/binding.ts";
import { agentPatches, controllerRestarts, unpinnedImage } from "./kubearmor/containers.ts";
import { restartPermissions } from "./kubearmor/rbac.ts";
import { singleReplica, unsafeWebhook } from "./kubearmor/webhook.ts";
import { POLICY_RULES } from "./policies/index.ts";
import { applyRules, type Rule } from "./rule.ts";
import { unchecked } from "./unchecked.ts";
import { WEBHOOK_RULES } from "./webhooks/index.ts";

/** Every rule but `policy-invalid` and those on restarts, which load zod and so are kept off an audit's quick path. */
export const OBJECT_RULES: readonly Rule[] = [
  ...WEBHOOK_RULES,
  backendDown,
  caBundle,
  controllerRestarts,
  agentPatches,
  restartPermissions,
  unpinnedImage,
  unsafeWebhook,
  singleReplica,
  ...POLICY_RULES,
  kubearmorBinding,
  unchecked,
];

/** As `checkWebhooks`, with the rules for KubeArmor too. */
export function checkObjects(objects: readonly unknown[]): Finding[] {
  return applyRules(OBJECT_RULES, objects, {});
}
