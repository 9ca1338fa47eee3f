import { POLICY_GROUP } from "../../model/installation.ts";
import type { Field } from "../field.ts";
import type { Rule, Violation } from "../rule.ts";
import type { Subject } from "../subject.ts";

export const POD_POLICY = `KubeArmorPolicy.${POLICY_GROUP}`;
export const CLUSTER_POLICY = `KubeArmorClusterPolicy.${POLICY_GROUP}`;
export const HOST_POLICY = `KubeArmorHostPolicy.${POLICY_GROUP}`;
export const NETWORK_POLICY = `KubeArmorNetworkPolicy.${POLICY_GROUP}`;

/** A patch shows too little of its policy for a verdict on what the policy lacks, or on what it selects. */
export function policyRule(
  rule: Omit<Rule, "needs" | "check">,
  check: (spec: Field, policy: Subject) => Violation[],
): Rule {
  return { ...rule, needs: "object", check: (policy) => (policy.partial ? [] : check(policy.body.at("spec"), policy)) };
}
