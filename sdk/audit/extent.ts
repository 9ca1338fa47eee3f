import { webhooksOf } from "../rules/admission/webhook.ts";
import { API_SERVICE, backendsOf, DEFINITION } from "../rules/backends/backend.ts";
import { PART_HOLDERS, partsOf } from "../rules/kubearmor/parts.ts";
import { MISNAMED_POLICY, POLICY_TYPES } from "../rules/policies/kinds.ts";
import type { Rule } from "../rules/rule.ts";
import { MUTATING, POLICY_BINDINGS, STAGED_RESTART, type Subject, VALIDATING } from "../rules/subject.ts";
import type { Scope } from "./scope.ts";

/** What an audit covered, so that a reader can tell what a pass is worth. */
export interface Extent {
  objects: number;
  configurations: number;
  webhooks: number;
  policyBindings: number;
  /** KubeArmor's policies, and objects that describe one of its containers. */
  kubearmor: number;
  /** These two are judged only in a live cluster. */
  conversionWebhooks: number;
  aggregatedApis: number;
  restarts: number;
  /** Objects of a kind that no rule judges. Some were consulted for their labels. */
  unjudged: number;
  live: boolean;
}

export function extentOf(scopes: readonly Scope[], rules: readonly Rule[]): Extent {
  const subjects = scopes.flatMap(({ members }) => members.map(({ subject }) => subject));
  const of = (...types: string[]): Subject[] => subjects.filter(({ type }) => types.includes(type));
  const live = scopes.some((scope) => scope.live);
  const judged = new Set(rules.flatMap(({ needs, types }) => (needs !== "cluster" || live ? types : [])));
  const configurations = of(MUTATING, VALIDATING);
  return {
    objects: subjects.length,
    configurations: configurations.length,
    webhooks: configurations.flatMap(webhooksOf).length,
    policyBindings: of(...POLICY_BINDINGS).length,
    kubearmor:
      of(...PART_HOLDERS).filter((subject) => partsOf(subject).length > 0).length +
      of(MISNAMED_POLICY, ...POLICY_TYPES).length,
    conversionWebhooks: live ? of(DEFINITION).flatMap(backendsOf).length : 0,
    aggregatedApis: live ? of(API_SERVICE).flatMap(backendsOf).length : 0,
    restarts: of(STAGED_RESTART).length,
    unjudged: subjects.filter(({ type }) => !judged.has(type)).length,
    live,
  };
}
