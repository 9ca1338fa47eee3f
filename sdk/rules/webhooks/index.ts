import type { Finding } from "../../model/finding.ts";
import { admissionPolicyLockout } from "../admission-policy-lockout.ts";
import { applyPatch, under } from "../fixes/patch.ts";
import { repair } from "../fixes/repair.ts";
import { applyRules, type Rule } from "../rule.ts";
import { subjectsOf } from "../subject.ts";
import { strictly, unchecked } from "../unchecked.ts";
import { selfLockout, systemDependency, systemLockout } from "./lockout.ts";
import { bindingObjectSelector, mutatingDelete, systemMutation } from "./mutation.ts";
import { mutualLockout } from "./mutual-lockout.ts";
import { podUpdateMutation } from "./pod-updates.ts";
import { runtimeRules } from "./runtime.ts";
import { leaseTimeout, longTimeout, timeoutSum } from "./timeouts.ts";

/** Fixes are made in this order: exclusions first, since a webhook that they spare needs no lower timeout. */
export const WEBHOOK_RULES: readonly Rule[] = [
  mutatingDelete,
  selfLockout,
  systemLockout,
  mutualLockout,
  admissionPolicyLockout,
  systemDependency,
  leaseTimeout,
  longTimeout,
  timeoutSum,
  systemMutation,
  podUpdateMutation,
  bindingObjectSelector,
  runtimeRules,
];

export interface CheckWebhooksOptions {
  /** Namespaces besides `kube-system` whose pods the cluster needs in order to recover, such as its network's. */
  criticalNamespaces?: readonly string[];
  /** What could not be checked, which the rule `unchecked` reports, is a block too. @default false */
  strict?: boolean;
}

export interface RepairWebhooksOptions extends Pick<CheckWebhooksOptions, "criticalNamespaces"> {
  /** Where no exclusion can be made automatically, set `failurePolicy: Ignore`. @default false */
  allowFailOpen?: boolean;
  /** Also make the fixes that give up something that a webhook names, such as its rule for Nodes. @default false */
  allowWeakening?: boolean;
}

/**
 * Judges the admission webhooks and policies among `objects`, plain Kubernetes objects of any kind that are bound for one cluster.
 * Namespaces, Services and workloads among them supply the labels that selectors are tested on.
 *
 * @throws InputError if a field that a verdict rests on has a shape that the API server would refuse.
 */
export function checkWebhooks(objects: readonly unknown[], options: CheckWebhooksOptions = {}): Finding[] {
  const findings = applyRules([...WEBHOOK_RULES, unchecked], objects, options);
  return options.strict ? findings.map((finding) => strictly(finding.rule, finding)) : findings;
}

/**
 * Gives `objects` with every automatic fix made, and changes none of them. `checkWebhooks` tells what is left.
 *
 * @throws InputError as `checkWebhooks` does.
 */
export function repairWebhooks<T>(objects: readonly T[], options: RepairWebhooksOptions = {}): T[] {
  const subjects = subjectsOf(objects);
  const patches = repair(subjects, WEBHOOK_RULES, (rule, subject, inventory) =>
    rule.check(subject, { inventory, settings: options }),
  );
  return applyPatch(
    [...objects],
    subjects.flatMap(({ path }, index) => under(path, patches[index] ?? [])),
  );
}
