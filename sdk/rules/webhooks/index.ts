import type { Finding } from "../../model/finding.ts";
import { applyRules, type Rule } from "../rule.ts";
import { selfLockout, systemDependency, systemLockout } from "./lockout.ts";
import { bindingObjectSelector, mutatingDelete, podUpdateMutation, systemMutation } from "./mutation.ts";
import { backendDown, runtimeRules } from "./runtime.ts";
import { leaseTimeout, longTimeout } from "./timeouts.ts";

export const WEBHOOK_RULES: readonly Rule[] = [
  mutatingDelete,
  selfLockout,
  systemLockout,
  systemDependency,
  leaseTimeout,
  longTimeout,
  systemMutation,
  podUpdateMutation,
  bindingObjectSelector,
  runtimeRules,
  backendDown,
];

export interface CheckWebhooksOptions {
  /** Namespaces besides `kube-system` whose pods the cluster needs in order to recover, such as its network's. */
  criticalNamespaces?: readonly string[];
}

/**
 * Judges the admission webhooks among `objects`, plain Kubernetes objects of any kind that are bound for one cluster.
 * Namespaces, Services and workloads among them supply the labels that selectors are tested on.
 *
 * @throws InputError if a field that a verdict rests on has a shape that the API server would refuse.
 */
export function checkWebhooks(objects: readonly unknown[], options: CheckWebhooksOptions = {}): Finding[] {
  return applyRules(WEBHOOK_RULES, objects, options);
}
