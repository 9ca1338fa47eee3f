import { ConditionError } from "../admission/conditions.ts";
import type { Reach } from "../admission/match.ts";
import { describeRequest, type Request } from "../admission/request.ts";
import { NAME_LABEL } from "../admission/selector.ts";
import { type Webhook, webhooksOf } from "../admission/webhook.ts";
import { type Context, listed, type Rule, type Violation } from "../rule.ts";
import { MUTATING, type Subject, VALIDATING } from "../subject.ts";
import { isKnown, type Truth } from "../truth.ts";
import type { Probe } from "./critical-requests.ts";

/** The probes that a webhook certainly catches or, if there are none, those that it may. */
export interface Caught {
  truth: Truth;
  /** The one that a message names. */
  example: string;
  harm: string;
  requests: Request[];
  error?: ConditionError;
}

export function caught(probes: Probe[], reach: (request: Request) => Reach): Caught | undefined {
  const hits = probes.map((probe) => ({ ...probe, reach: reach(probe.request) })).filter((hit) => hit.reach !== false);
  const first = hits.find((hit) => isKnown(hit.reach)) ?? hits[0];
  if (!first) return undefined;
  const { request, harm, reach: outcome } = first;
  return {
    example: describeRequest(request),
    harm,
    requests: hits.map((hit) => hit.request),
    ...(outcome instanceof ConditionError ? { truth: true, error: outcome } : { truth: outcome }),
  };
}

/** The edit that takes all of `requests` out of a webhook's reach, as a clause. */
export function exclusion(requests: Request[]): string {
  const namespaces = new Set(requests.flatMap(({ namespace }) => (namespace ? [namespace.name] : [])));
  const values = [...namespaces].map((name) => (isKnown(name) ? name : "<its namespace>"));
  const term = JSON.stringify({ key: NAME_LABEL, operator: "NotIn", values });
  const clusterScoped = requests.filter((request) => !request.namespace);
  const resources = listed(clusterScoped.map(({ resource }) => resource));
  return [
    namespaces.size > 0 && `add ${term} to namespaceSelector.matchExpressions`,
    resources && `take ${resources} out of its rules or set scope: Namespaced, as no namespaceSelector exempts them`,
  ]
    .filter(Boolean)
    .join(", and ");
}

/** A rule that judges each webhook of a configuration in turn. */
export function webhookRule(
  rule: Omit<Rule, "types" | "check">,
  check: (webhook: Webhook, context: Context, configuration: Subject) => Violation[],
): Rule {
  return {
    ...rule,
    types: [MUTATING, VALIDATING],
    check: (configuration, context) =>
      webhooksOf(configuration).flatMap((webhook) =>
        check(webhook, context, configuration).map((violation) => ({
          path: webhook.field.path,
          ...violation,
          webhook: webhook.name,
        })),
      ),
  };
}
