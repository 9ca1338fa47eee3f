import { NAME_LABEL } from "../../model/selector.ts";
import { ConditionError } from "../admission/conditions.ts";
import type { WebhookMatch } from "../admission/match.ts";
import { describeRequest, type Request } from "../admission/request.ts";
import type { User } from "../admission/users.ts";
import { type Webhook, webhooksOf } from "../admission/webhook.ts";
import { pointerTo } from "../fixes/patch.ts";
import { type Context, listed, type Rule, type Settings, type Violation } from "../rule.ts";
import { MUTATING, type Subject, VALIDATING } from "../subject.ts";
import { doubtAmong, isKnown, type Truth } from "../truth.ts";
import type { Probe } from "./critical-requests.ts";

/** The probes that a webhook certainly catches or, if there are none, those that it may. */
export interface Caught {
  truth: Truth;
  /** The request that a message gives as its example. */
  example: string;
  user?: User;
  harm: string;
  requests: Request[];
  /** Those of `requests` that it catches beyond doubt. */
  certain: Request[];
  error?: ConditionError;
}

export function caught(probes: Probe[], reach: (request: Request) => WebhookMatch): Caught | undefined {
  const hits = probes
    .map(({ request, harm, doubt }) => {
      const outcome = reach(request);
      return { request, harm, reach: doubt && outcome !== false && isKnown(outcome) ? doubt : outcome };
    })
    .filter((hit) => hit.reach !== false);
  const doubt = doubtAmong(hits.map((hit) => hit.reach));
  const first = hits.find((hit) => isKnown(hit.reach)) ?? hits.find((hit) => hit.reach === doubt);
  if (!first) return undefined;
  const { request, harm, reach: outcome } = first;
  return {
    example: describeRequest(request),
    user: request.user,
    harm,
    requests: hits.map((hit) => hit.request),
    certain: hits.filter((hit) => isKnown(hit.reach)).map((hit) => hit.request),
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

/**
 * Prepares the fix for the user. Its paths hold only the webhook's index, so it begins with a test of the webhook's
 * name.
 */
function withGuardedFix(
  violation: Violation,
  { name, field }: Webhook,
  { apiVersion, partial }: Subject,
  settings: Settings,
): Violation {
  // A patch would take over the whole of a selector or a list that it shows only part of. v1beta1 has no conditions.
  if (!violation.fix || partial || apiVersion.endsWith("/v1beta1")) return { ...violation, fix: undefined };
  const { cost, ...fix } = violation.fix;
  const test = { op: "test", path: pointerTo([...field.path, "name"]), value: name } as const;
  const automatic = fix.automatic || settings.allowWeakening === true;
  const consent = cost && !automatic ? ` No repair makes that edit unless allowWeakening is set, as ${cost}.` : "";
  return {
    ...violation,
    message: violation.message + consent,
    fix: { ...fix, patch: [test, ...fix.patch], automatic },
  };
}

/** A rule that judges each webhook of a configuration in turn. */
export function webhookRule(
  rule: Omit<Rule, "types" | "check">,
  check: (webhook: Webhook, context: Context, configuration: Subject) => Violation[],
): Rule {
  return {
    ...rule,
    ...(rule.repairable && { settings: [...(rule.settings ?? []), "allowWeakening"] }),
    types: [MUTATING, VALIDATING],
    check: (configuration, context) =>
      webhooksOf(configuration).flatMap((webhook) =>
        check(webhook, context, configuration).map((violation) => ({
          path: webhook.field.path,
          ...withGuardedFix(violation, webhook, configuration, context.settings),
          webhook: webhook.name,
        })),
      ),
  };
}
