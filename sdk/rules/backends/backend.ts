/** The servers that the API server itself calls: admission webhooks, conversion webhooks and aggregated APIs. */
import { listSome } from "../../model/wording.ts";
import { webhooksOf } from "../admission/webhook.ts";
import type { Field } from "../field.ts";
import type { ServiceRef } from "../inventory.ts";
import type { Context, Rule, Violation } from "../rule.ts";
import { MUTATING, type Subject, VALIDATING } from "../subject.ts";
import { isKnown } from "../truth.ts";

export const DEFINITION = "CustomResourceDefinition.apiextensions.k8s.io";
export const API_SERVICE = "APIService.apiregistration.k8s.io";

export interface Backend {
  /** The field that holds its `service` or `url`, and its `caBundle`. */
  client: Field;
  /** Absent when it is called by URL. */
  service?: ServiceRef & { port: number };
  /** The name of an admission webhook. */
  webhook?: string;
  /** What follows while it cannot be called, as a clause. */
  harm: string;
  /** Whether requests fail while it cannot be called. */
  required: boolean;
  /** How to do without it, as a clause. */
  removal: string;
}

const HTTPS_PORT = 443;

function reachedBy(client: Field): Pick<Backend, "client" | "service"> {
  const service = client.at("service");
  if (!service.given) return { client };
  const [namespace = "default", name = ""] = ["namespace", "name"].map((key) => service.at(key).knownText());
  const port = service.at("port").integer();
  return { client, service: { namespace, name, port: typeof port === "number" ? port : HTTPS_PORT } };
}

function admissionBackends(configuration: Subject): Backend[] {
  return webhooksOf(configuration).flatMap(({ name, field, failsClosed, rules: [rule] }) => {
    if (!rule) return [];
    const example = [rule.operations[0], rule.resources[0]].filter(isKnown).join(" ");
    const required = failsClosed === true;
    return {
      ...reachedBy(field.at("clientConfig")),
      webhook: name,
      required,
      harm: `the requests that it catches, such as ${example}, ${required ? "are being refused" : "pass unchecked"}`,
      removal: "delete this configuration if it is left from an earlier install",
    };
  });
}

/** The webhook is called only between two versions: the one that is asked for, and the one that an object is stored in. */
function conversionBackends({ name, body }: Subject): Backend[] {
  const conversion = body.at("spec", "conversion");
  if (conversion.at("strategy").raw !== "Webhook") return [];
  const versions = body.at("spec", "versions").items();
  const marked = (flag: string): unknown[] => versions.flatMap((it) => (it.at(flag).raw ? [it.at("name").raw] : []));
  const stored = [...marked("storage"), ...body.at("status", "storedVersions").texts()];
  const converted = marked("served").filter((version) => stored.some((other) => other !== version));
  const required = converted.length > 0;
  const harm = required
    ? `${name} cannot be converted: requests for them as ${listSome(converted.map(String), Infinity)} fail, ` +
      "and the deletion of a namespace that holds one can hang"
    : `${name} cannot be converted, which stops nothing until a second version is served or stored`;
  const removal = "set spec.conversion.strategy: None if the versions have the same fields";
  return [{ ...reachedBy(conversion.at("webhook", "clientConfig")), required, harm, removal }];
}

function aggregatedBackends({ body }: Subject): Backend[] {
  const spec = body.at("spec");
  // An APIService with no Service is served by the API server itself.
  if (!spec.at("service").given) return [];
  const [group = "", version = ""] = ["group", "version"].map((key) => spec.at(key).knownText());
  const autoscalers = /(?:^|\.)metrics\.k8s\.io$/.test(group) ? ", autoscalers that read it stop scaling" : "";
  const harm = `every request to ${group}/${version} fails${autoscalers}, and no namespace can finish being deleted`;
  const removal = "delete this APIService if it is left from an earlier install";
  return [{ ...reachedBy(spec), required: true, harm, removal }];
}

const READERS = new Map([
  [MUTATING, admissionBackends],
  [VALIDATING, admissionBackends],
  [DEFINITION, conversionBackends],
  [API_SERVICE, aggregatedBackends],
]);

export const BACKEND_HOLDERS = [...READERS.keys()];

export function backendsOf(subject: Subject): Backend[] {
  return READERS.get(subject.type)?.(subject) ?? [];
}

/** A rule that judges each backend of an object in a live cluster. */
export function backendRule(
  rule: Omit<Rule, "needs" | "types" | "check">,
  check: (backend: Backend, context: Context, holder: Subject) => Violation[],
): Rule {
  return {
    ...rule,
    needs: "cluster",
    types: BACKEND_HOLDERS,
    check: (holder, context) =>
      backendsOf(holder).flatMap((backend) =>
        check(backend, context, holder).map((violation) => ({ ...violation, webhook: backend.webhook })),
      ),
  };
}
