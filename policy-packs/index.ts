/**
 * The safety rules, for a policy pack of your own.
 * @module pulumi-kubearmor/policy
 */
import { RULES } from "../sdk/rules/all.ts";
import { type Policy, policiesOf } from "./rule-policies.ts";
import { StackMemory } from "./stack-memory.ts";

const memory = new StackMemory();

/** Every policy, at the level that it has in the `enforce` pack. For `new PolicyPack(name, { policies })`. */
export const policies: Policy[] = RULES.filter(({ needs }) => needs !== "cluster").flatMap((rule) =>
  policiesOf(rule, memory).map((policy): Policy => ({
    ...policy,
    enforcementLevel: policy.name === rule.id && rule.severity === "block" ? "mandatory" : "advisory",
  })),
);
