import { webhooksOf } from "../rules/admission/webhook.ts";
import { PART_HOLDERS, partsOf } from "../rules/kubearmor/parts.ts";
import type { Rule } from "../rules/rule.ts";
import { MUTATING, POLICY_BINDINGS, STAGED_RESTART, type Subject, VALIDATING } from "../rules/subject.ts";
import type { Scope } from "./scope.ts";

/** What an audit covered, without which a pass says nothing. */
export interface Extent {
  objects: number;
  configurations: number;
  webhooks: number;
  policyBindings: number;
  /** Objects that describe one of KubeArmor's containers. */
  kubearmor: number;
  restarts: number;
  /** Objects of a kind that no rule judges. Some were consulted for their labels. */
  unjudged: number;
  live: boolean;
}

export function extentOf(scopes: readonly Scope[], rules: readonly Rule[]): Extent {
  const subjects = scopes.flatMap(({ members }) => members.map(({ subject }) => subject));
  const of = (...types: string[]): Subject[] => subjects.filter(({ type }) => types.includes(type));
  const judged = new Set(rules.flatMap(({ types }) => types));
  const configurations = of(MUTATING, VALIDATING);
  return {
    objects: subjects.length,
    configurations: configurations.length,
    webhooks: configurations.flatMap(webhooksOf).length,
    policyBindings: of(...POLICY_BINDINGS).length,
    kubearmor: of(...PART_HOLDERS).filter((subject) => partsOf(subject).length > 0).length,
    restarts: of(STAGED_RESTART).length,
    unjudged: subjects.filter(({ type }) => !judged.has(type)).length,
    live: scopes.some(({ live }) => live),
  };
}
