import { bind, type BoundPolicy, policyOf, selectsRequest } from "../admission/policy.ts";
import { type Context, type Rule, type Violation, violationIf } from "../rule.ts";
import { MUTATING_POLICY_BINDING, type Subject } from "../subject.ts";
import { and, type Truth } from "../truth.ts";
import { webhookRule } from "./caught.ts";
import { anyPodRequest, everMeetsConditions, isEverCalled } from "./mutation.ts";

const UPDATE = anyPodRequest("UPDATE");

const harmOf = (mutator: string): string =>
  `Most of a pod's spec is immutable, so a patch to a pod older than the ${mutator} gets every update refused, and a ` +
  "pod with a finalizer never goes away.";

/** As for a webhook, selectors are left out: they choose which pods, not whether. */
function mutatesUpdates(policy: BoundPolicy): Truth {
  const matches = policy.matches.map((match) => ({ ...match, namespaceSelector: [], objectSelector: [] }));
  const selected = selectsRequest({ ...policy, matches }, UPDATE);
  return selected !== false && and(selected, everMeetsConditions(policy, UPDATE));
}

function checkBinding(binding: Subject, { inventory }: Context): Violation[] {
  const policy = policyOf(binding, inventory);
  if (!policy) return [];
  return violationIf(mutatesUpdates(bind(policy, binding)), {
    severity: "warn",
    path: ["spec"],
    message:
      `It binds the policy ${policy.name}, which mutates on UPDATE pods. ${harmOf("policy")} To fix it, match pods ` +
      "for CREATE only, in the policy's matchConstraints or in this binding's matchResources.",
  });
}

const onWebhooks = webhookRule(
  {
    id: "pod-update-mutation",
    severity: "warn",
    needs: "object",
    summary: "A mutating webhook or admission policy should not catch updates of pods.",
    help:
      "Most of a pod's spec is immutable, so older pods can no longer be updated, nor lose a finalizer. Register" +
      " CREATE only.",
  },
  (webhook) =>
    violationIf(webhook.mutating && isEverCalled(webhook, UPDATE), {
      severity: "warn",
      message: `It mutates and catches UPDATE pods. ${harmOf("webhook")} To fix it, register pods for CREATE only.`,
    }),
);

export const podUpdateMutation: Rule = {
  ...onWebhooks,
  types: [...onWebhooks.types, MUTATING_POLICY_BINDING],
  needsStackFor: [MUTATING_POLICY_BINDING],
  check: (subject, context) =>
    subject.type === MUTATING_POLICY_BINDING ? checkBinding(subject, context) : onWebhooks.check(subject, context),
};
