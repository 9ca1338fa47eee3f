import type { Fix } from "../../model/finding.ts";
import { NAME_LABEL } from "../../model/selector.ts";
import type { Request } from "../admission/request.ts";
import type { Webhook } from "../admission/webhook.ts";
import type { Field } from "../field.ts";
import { listed } from "../rule.ts";
import { isKnown } from "../truth.ts";
import { costOfSparing } from "./cost.ts";
import { append, remove, set } from "./patch.ts";

/** The API server's limit for one webhook. */
const MOST_CONDITIONS = 64;

const distinct = <T>(items: T[]): T[] => [...new Set(items)];

/** A fix that, where it is not automatic, can say why. */
export interface Edit extends Fix {
  /** What a person must weigh, as a clause. */
  cost?: string;
}

type Change = Omit<Fix, "automatic">;

export function setField(parent: Field, key: string, value: string | number, automatic: boolean): Fix {
  return { description: `set ${key}: ${value}`, patch: [set(parent.at(key), value)], automatic };
}

/** `parent` is what holds the namespaceSelector. */
function excludeNamespaces(parent: Field, names: string[]): Change {
  const selector = parent.at("namespaceSelector");
  const exclusion = selector
    .at("matchExpressions")
    .items()
    .find((term) => term.at("key").raw === NAME_LABEL && term.at("operator").raw === "NotIn");
  const term = { key: NAME_LABEL, operator: "NotIn", values: names };
  return {
    description: `exclude ${listed(names)} by name`,
    patch: exclusion
      ? append(exclusion, ["values"], names)
      : append(parent, ["namespaceSelector", "matchExpressions"], [term]),
  };
}

/** A condition spares just these, where `scope: Namespaced` would give up every other cluster-scoped resource too. */
function skipClusterScoped(webhook: Webhook, requests: Request[]): Change | undefined {
  if (webhook.conditions.length >= MOST_CONDITIONS) return undefined;
  const list = (items: string[]): string => `['${distinct(items).join("', '")}']`;
  const resources = requests.map(({ resource }) => resource);
  const expression =
    `!(request.operation in ${list(requests.map(({ operation }) => operation))} && request.resource.group + '/' + ` +
    `request.resource.resource in ${list(requests.map(({ group, resource }) => `${group}/${resource}`))})`;
  const taken = new Set(webhook.conditions.map(({ name }) => name));
  let name = "spare-recovery";
  for (let suffix = 2; taken.has(name); suffix++) name = `spare-recovery-${suffix}`;
  return {
    description: `skip ${listed(resources)} by a match condition`,
    patch: append(webhook.field, ["matchConditions"], [{ name, expression }]),
  };
}

/**
 * Excludes the namespaces of `requests` in the namespaceSelector of `parent`, and the cluster-scoped ones by `skip`.
 * Undefined if a namespace's name is unknown, or if `skip` finds no way.
 */
export function excludeRequests(
  parent: Field,
  requests: Request[],
  skip: (clusterScoped: Request[]) => Change | undefined,
): Change | undefined {
  const namespaces = distinct(requests.flatMap(({ namespace }) => (namespace ? [namespace.name] : [])));
  if (requests.length === 0 || !namespaces.every((name) => isKnown(name))) return undefined;
  const clusterScoped = requests.filter(({ namespace }) => !namespace);
  const parts = [
    ...(namespaces.length > 0 ? [excludeNamespaces(parent, namespaces)] : []),
    ...(clusterScoped.length > 0 ? [skip(clusterScoped)] : []),
  ];
  if (!parts.every((part) => part !== undefined)) return undefined;
  const description = parts.map((part) => part.description).join(", and ");
  return { description, patch: parts.flatMap(({ patch }) => patch) };
}

/** The edit after which the webhook is not called for `requests`. It is automatic unless it has a cost. */
export function spare(webhook: Webhook, requests: Request[]): Edit | undefined {
  const change = excludeRequests(webhook.field, requests, (clusterScoped) => skipClusterScoped(webhook, clusterScoped));
  const cost = change && costOfSparing(webhook, requests);
  return change && { ...change, automatic: cost === undefined, cost };
}

/** Rewrites one list in each of the webhook's rules. A rule whose list ends up empty is removed. */
export function narrowRules(
  webhook: Webhook,
  key: "operations" | "resources",
  narrow: (entries: string[], index: number) => string[],
): Fix["patch"] {
  const rules = webhook.field.at("rules").items();
  const changes = rules.flatMap((rule, index) => {
    const entries = rule.at(key).texts();
    if (!entries.every((entry) => isKnown(entry))) return [];
    const kept = narrow(entries, index);
    return kept.join() === entries.join() ? [] : [{ rule, kept }];
  });
  // From the last, so that a removal moves no rule that is still to be edited.
  return changes.toReversed().map(({ rule, kept }) => (kept.length > 0 ? set(rule.at(key), kept) : remove(rule)));
}
