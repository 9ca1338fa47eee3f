import type { Finding } from "../../model/finding.ts";
import { Inventory } from "../inventory.ts";
import { type Rule, toFinding } from "../rule.ts";
import { subjectsOf } from "../subject.ts";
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
  const subjects = subjectsOf(objects);
  const context = { inventory: new Inventory(subjects), settings: options };
  return subjects.flatMap((subject) =>
    WEBHOOK_RULES.filter(({ needs, types }) => needs !== "cluster" && types.includes(subject.type)).flatMap((rule) =>
      rule.check(subject, context).map((violation) => toFinding(rule, subject, violation)),
    ),
  );
}
