import type { Pod } from "../../model/kubernetes.ts";
import type { MatchCondition } from "../../restart/injectors/exemption-cel.ts";
import { isConditionMet } from "../../rules/admission/conditions.ts";

const EXEMPTION = /^pulumi-kubearmor\/(?:exempt|rolled-back)(?:-\d+)?$/;

/** Whether `injection.exempt` or a rollback keeps the webhook from a pod like this one, by the webhook's own conditions. */
export function isExempt(webhooks: readonly { matchConditions?: MatchCondition[] }[], { metadata }: Pod): boolean {
  const { name, namespace, labels = {}, ownerReferences = [] } = metadata;
  const variables = { request: { namespace }, object: { metadata: { name, labels, ownerReferences } } };
  return webhooks
    .flatMap(({ matchConditions = [] }) => matchConditions)
    .some(({ name, expression }) => EXEMPTION.test(name) && isConditionMet(expression, variables) === false);
}
