import { and, every, type Maybe, some, type Truth } from "../truth.ts";
import { ConditionError, evaluateCondition } from "./conditions.ts";
import { isNamespaceObject, type Request } from "./request.ts";
import { NO_LABELS, selects } from "./selector.ts";
import type { MatchRule, Webhook } from "./webhook.ts";

/**
 * Whether the API server calls the webhook for the request. A ConditionError means that it refuses the request
 * without a call, however healthy the backend is.
 */
export type WebhookMatch = Truth | ConditionError;

export function reach(webhook: Webhook, request: Request): WebhookMatch {
  const ruled = matchesRules(webhook, request);
  if (ruled === false) return false;
  const selected = and(ruled, matchesSelectors(webhook, request));
  if (selected === false) return false;
  const conditions = matchesConditions(webhook, request);
  if (!(conditions instanceof ConditionError)) return and(selected, conditions);
  return selected === true ? conditions : selected;
}

/** Whether the request waits for the backend's answer. */
export function isCalled(webhook: Webhook, request: Request): Truth {
  const outcome = reach(webhook, request);
  return outcome instanceof ConditionError ? false : outcome;
}

export function matchesRules(webhook: Pick<Webhook, "rules" | "matchesEquivalent">, request: Request): Truth {
  // The objects that configure admission skip it, so that a bad one can always be deleted.
  if (request.group === "admissionregistration.k8s.io") return false;
  const under = (served: Served): Truth => some(webhook.rules, (rule) => matchesRule(rule, request, served));
  if (!request.equivalents) return under(request);
  const equivalent = and(webhook.matchesEquivalent, some(request.equivalents, under));
  return some([under(request), equivalent], (truth) => truth);
}

type Served = Pick<Request, "group" | "version">;

function matchesRule(rule: MatchRule, request: Request, served: Served = request): Truth {
  const admits = (entries: Maybe<string>[], actual: string): Truth =>
    some(entries, (entry) => entry === "*" || entry === actual);
  const scope = request.namespace && !isNamespaceObject(request) ? "Namespaced" : "Cluster";
  return and(
    admits([rule.scope], scope),
    admits(rule.operations, request.operation),
    admits(rule.apiGroups, served.group),
    admits(rule.apiVersions, served.version),
    some(rule.resources, (entry) => {
      // Each half is compared alone, so "pods/*" covers pods themselves too.
      const [resource = "", ...rest] = entry.split("/");
      return and(admits([resource], request.resource), admits([rest.join("/")], request.subresource ?? ""));
    }),
  );
}

export function matchesSelectors(
  { namespaceSelector, objectSelector }: Pick<Webhook, "namespaceSelector" | "objectSelector">,
  request: Request,
): Truth {
  const { object, oldObject } = request.labels ?? { object: NO_LABELS };
  const objects = [object, oldObject].filter((labels) => labels !== undefined);
  return and(
    !request.namespace || selects(namespaceSelector, request.namespace.labels),
    objectSelector.length === 0 || some(objects, (labels) => selects(objectSelector, labels)),
  );
}

/**
 * A false condition skips the webhook. If none is false, an error refuses the request under Fail, and skips the webhook
 * under Ignore.
 */
export function matchesConditions(
  webhook: Pick<Webhook, "rules" | "conditions" | "failsClosed">,
  request: Request,
): WebhookMatch {
  if (webhook.conditions.length === 0) return true;
  const converted = some(webhook.rules, (rule) => matchesRule(rule, request)) !== true;
  const seen = converted ? { ...request, kind: undefined } : request;
  const results = webhook.conditions.map((condition) => evaluateCondition(condition, seen));
  const error = results.find((result) => result instanceof ConditionError);
  const others = every(results, (result) => result !== false);
  if (!error) return others;
  const refused = and(others, webhook.failsClosed);
  return refused === true ? error : refused;
}
