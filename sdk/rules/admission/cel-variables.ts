import { isKnown, type Maybe, Unknown } from "../truth.ts";
import { isNamespaceObject, type Request } from "./request.ts";
import type { SeenLabels } from "./selector.ts";
import { type User, usernameIn } from "./users.ts";

/** Called with the name of a field that an expression read and the request does not determine. It must throw. */
export type OnUnknown = (field: string) => never;

const UNKNOWN = new Unknown("it differs from request to request");
/** A made-up key of every partial object. Comparing two whole objects reads it, which makes the result unknown. */
const OTHER_FIELDS = "…";

/**
 * An object of which only `fields` are determined. One that is undefined is absent, as the API server leaves out
 * empty strings: reading it is an error, and not an unknown.
 */
function partialObject(name: string, fields: Record<string, unknown>, onUnknown: OnUnknown): object {
  const read = (key: string): unknown =>
    Object.hasOwn(fields, key) && isKnown(fields[key]) ? fields[key] : onUnknown(`${name}.${key}`);
  const present = Object.keys(fields).filter((key) => fields[key] !== undefined && isKnown(fields[key]));
  return new Proxy(
    {},
    {
      get: (_, key) => (key === "constructor" ? Object : typeof key === "string" ? read(key) : undefined),
      has: (_, key) => read(String(key)) !== undefined,
      ownKeys: () => [...present, OTHER_FIELDS],
      getOwnPropertyDescriptor: (_, key) =>
        key === OTHER_FIELDS || read(String(key)) !== undefined ? { enumerable: true, configurable: true } : undefined,
    },
  );
}

function labelsValue(labels: SeenLabels | undefined): Maybe<object> | undefined {
  if (!labels || labels.hidden || ![...labels.known.values()].every(isKnown)) return UNKNOWN;
  return labels.known.size > 0 ? Object.fromEntries(labels.known) : undefined;
}

function userValue(user: User | undefined, expression: string, onUnknown: OnUnknown): Maybe<object> {
  if (!user) return UNKNOWN;
  return partialObject("request.userInfo", { username: usernameIn(expression, user), groups: user.groups }, onUnknown);
}

/** The variables that the API server gives `expression`, as far as `request` determines them. */
export function celVariables(request: Request, expression: string, onUnknown: OnUnknown): Record<string, unknown> {
  const { operation, group, version, resource, subresource, kind, namespace, name = UNKNOWN } = request;
  const object = (variable: "object" | "oldObject"): object => {
    const metadata = {
      name,
      namespace: isNamespaceObject(request) ? undefined : namespace?.name,
      labels: labelsValue(request.labels?.[variable]),
      annotations: labelsValue(request.annotations),
    };
    const fields = {
      kind: kind?.kind ?? UNKNOWN,
      apiVersion: kind ? [kind.group, kind.version].filter(Boolean).join("/") : UNKNOWN,
      metadata: operation === "CONNECT" ? undefined : partialObject(`${variable}.metadata`, metadata, onUnknown),
    };
    return partialObject(variable, fields, onUnknown);
  };
  const fields = {
    operation,
    name,
    namespace: namespace?.name,
    kind: kind ?? UNKNOWN,
    requestKind: kind ?? UNKNOWN,
    resource: { group, version, resource },
    requestResource: { group, version, resource },
    subResource: subresource,
    requestSubResource: subresource,
    userInfo: userValue(request.user, expression, onUnknown),
  };
  return {
    request: partialObject("request", fields, onUnknown),
    object: operation === "DELETE" ? null : object("object"),
    oldObject: operation === "UPDATE" || operation === "DELETE" ? object("oldObject") : null,
  };
}
