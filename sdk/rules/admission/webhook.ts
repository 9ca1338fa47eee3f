import { cached } from "../../model/cached.ts";
import { type Field, MalformedError } from "../field.ts";
import { MUTATING, type Subject } from "../subject.ts";
import { type Maybe, type Truth, Unknown, when } from "../truth.ts";
import { readSelector, type Selector } from "./selector.ts";

export interface MatchRule {
  operations: Maybe<string>[];
  apiGroups: Maybe<string>[];
  apiVersions: Maybe<string>[];
  resources: Maybe<string>[];
  scope: Maybe<string>;
}

export interface MatchCondition {
  name: string;
  expression: Maybe<string>;
}

/** One entry of a configuration's `webhooks`, with the API server's defaults filled in. */
export interface Webhook {
  name: string;
  field: Field;
  mutating: boolean;
  failsClosed: Truth;
  /** It declares that its backend acts on what it is sent, and does not only answer. */
  hasSideEffects: boolean;
  matchesEquivalent: Truth;
  timeoutSeconds: Maybe<number>;
  rules: MatchRule[];
  namespaceSelector: Selector;
  objectSelector: Selector;
  conditions: MatchCondition[];
  /** Absent when it is called by URL. */
  service?: { namespace: Maybe<string>; name: Maybe<string> };
}

const DEFAULTS = { failurePolicy: "Fail", matchPolicy: "Equivalent", timeoutSeconds: 10 };
const V1BETA1_DEFAULTS = { failurePolicy: "Ignore", matchPolicy: "Exact", timeoutSeconds: 30 };

const read = new WeakMap<Subject, Webhook[]>();

/** Entries that are wholly unresolved are left out: the rule `unchecked` reports those. */
export function webhooksOf(configuration: Subject): Webhook[] {
  return cached(read, configuration, () => {
    const fields = configuration.body.at("webhooks").items();
    return fields.filter((field) => !field.unknown).map((field) => readWebhook(field, configuration));
  });
}

function readWebhook(field: Field, { type, apiVersion, partial }: Subject): Webhook {
  const defaults = apiVersion.endsWith("/v1beta1") ? V1BETA1_DEFAULTS : DEFAULTS;
  const omitted = (key: string): Unknown | undefined =>
    partial && !field.at(key).given ? new Unknown(`this patch does not show ${key}`) : undefined;
  const selector = (key: string): Selector => {
    const missing = omitted(key);
    return missing ? [missing] : readSelector(field.at(key));
  };
  const failurePolicy = field.at("failurePolicy").oneOf("Fail", "Ignore") ?? omitted("failurePolicy");
  const matchPolicy = field.at("matchPolicy").oneOf("Exact", "Equivalent") ?? omitted("matchPolicy");
  return {
    name: field.at("name").required("the webhook's name").knownText() ?? "(unknown)",
    field,
    mutating: type === MUTATING,
    failsClosed: when(failurePolicy ?? defaults.failurePolicy, (policy) => policy === "Fail"),
    hasSideEffects: field.at("sideEffects").given && field.at("sideEffects").raw !== "None",
    matchesEquivalent: when(matchPolicy ?? defaults.matchPolicy, (policy) => policy === "Equivalent"),
    timeoutSeconds: field.at("timeoutSeconds").integer() ?? omitted("timeoutSeconds") ?? defaults.timeoutSeconds,
    rules: field.at("rules").items().map(readRule),
    namespaceSelector: selector("namespaceSelector"),
    objectSelector: selector("objectSelector"),
    conditions: field.at("matchConditions").items().map(readCondition),
    service: readService(field.at("clientConfig", "service")),
  };
}

function readService(field: Field): Webhook["service"] {
  if (!field.given) return undefined;
  return { namespace: field.at("namespace").text() ?? "default", name: field.at("name").text() ?? "" };
}

export function readRule(field: Field): MatchRule {
  const filled = (key: string): Field => {
    if (field.at(key).items().length === 0) throw new MalformedError(field.at(key), "a list of at least one entry");
    return field.at(key);
  };
  return {
    operations: filled("operations")
      .items()
      .map((item) => item.required("an operation").oneOf("CREATE", "UPDATE", "DELETE", "CONNECT", "*") ?? "*"),
    apiGroups: filled("apiGroups").texts(),
    apiVersions: filled("apiVersions").texts(),
    resources: filled("resources").texts(),
    scope: field.at("scope").oneOf("Cluster", "Namespaced", "*") ?? "*",
  };
}

export function readCondition(field: Field): MatchCondition {
  const expression = field.at("expression").required("a CEL expression").text() ?? "";
  return { name: field.at("name").knownText() ?? "(unnamed)", expression };
}
