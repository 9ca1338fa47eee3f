import { POLICY_GROUP } from "../../model/installation.ts";
import { type Field, type Path, unlessMalformed } from "../field.ts";
import type { Rule, Violation } from "../rule.ts";
import type { Subject } from "../subject.ts";

export const POD_POLICY = `KubeArmorPolicy.${POLICY_GROUP}`;
export const CLUSTER_POLICY = `KubeArmorClusterPolicy.${POLICY_GROUP}`;
export const HOST_POLICY = `KubeArmorHostPolicy.${POLICY_GROUP}`;
const NETWORK_POLICY = `KubeArmorNetworkPolicy.${POLICY_GROUP}`;
export const POLICY_TYPES = [POD_POLICY, CLUSTER_POLICY, HOST_POLICY, NETWORK_POLICY];
/** An object in a file that is meant as a policy, but whose `kind` or `apiVersion` is wrong. */
export const MISNAMED_POLICY = `(misnamed).${POLICY_GROUP}`;

export const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export interface RepeatedKey {
  path: Path;
  /** Where the key stands first, with the value that is lost. */
  lostLine: number;
}

export interface PolicySubject extends Subject {
  /** Known only for a policy in a file. */
  repeatedKeys?: RepeatedKey[];
}

/**
 * A patch shows too little of its policy for a verdict on what the policy lacks, or on what it selects. A field of the
 * wrong shape is left to `policy-invalid`, which reports all of them at once.
 */
export function policyRule(
  rule: Omit<Rule, "needs" | "check">,
  check: (spec: Field, policy: Subject) => Violation[],
): Rule {
  return {
    ...rule,
    needs: "object",
    check: (policy) => (policy.partial ? [] : unlessMalformed(() => check(policy.body.at("spec"), policy))),
  };
}
