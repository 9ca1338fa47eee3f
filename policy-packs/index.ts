import { RULES } from "../sdk/rules/all.ts";
import { type Policy, policiesOf } from "./rule-policies.ts";
import { StackMemory } from "./stack-memory.ts";

/** This list never grows: a later rule arrives as advisory, so that an upgrade cannot fail a deployment. */
const MANDATORY = [
  "mutating-delete",
  "self-lockout",
  "system-lockout",
  "lease-timeout",
  "long-timeout",
  "kubearmor-controller-restarts",
  "kubearmor-agent-patches",
  "restart-system-namespaces",
  "restart-downtime-everywhere",
  "restart-pace",
];

const memory = new StackMemory();

/** Every policy, at the level that it has in the `enforce` pack. For `new PolicyPack(name, { policies })`. */
export const policies: Policy[] = RULES.filter(({ needs }) => needs !== "cluster")
  .flatMap((rule) => policiesOf(rule, memory))
  .map((policy) => ({ ...policy, enforcementLevel: MANDATORY.includes(policy.name) ? "mandatory" : "advisory" }));
