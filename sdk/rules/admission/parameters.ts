import type { Field } from "../field.ts";
import type { Inventory } from "../inventory.ts";
import type { Context } from "../rule.ts";
import { type Subject, typeOf } from "../subject.ts";
import { and, not, some, type Truth, Unknown, when } from "../truth.ts";
import { BUILT_INS } from "./builtin.ts";
import type { BoundPolicy } from "./policy.ts";
import type { Request } from "./request.ts";
import { readSelector, selects } from "./selector.ts";

export interface ParameterKind {
  apiVersion: string;
  kind: string;
}

export function parameterKindOf(field: Field): ParameterKind | undefined {
  const [apiVersion, kind] = [field.at("apiVersion").knownText(), field.at("kind").knownText()];
  return apiVersion && kind ? { apiVersion, kind } : undefined;
}

function isReferred(paramRef: Field, namespace: string | Unknown | undefined, candidate: Subject): Truth {
  const name = paramRef.at("name").text();
  const labels = { known: candidate.body.at("metadata", "labels").entries() };
  return and(
    name ? when(name, (wanted) => wanted === candidate.name) : selects(readSelector(paramRef.at("selector")), labels),
    !candidate.namespace || when(namespace, (wanted) => wanted === candidate.namespace),
  );
}

function candidatesFor(paramRef: Field, type: string, inventory: Inventory): Subject[] {
  const name = paramRef.at("name").knownText();
  if (!name) return inventory.of(type);
  return inventory.once(["named", type], () => Map.groupBy(inventory.of(type), (it) => it.name)).get(name) ?? [];
}

/** Whether the binding finds no parameter for the request. Outside a cluster, one that is not seen counts as missing. */
export function lacksParameter(
  { paramKind, paramRef }: BoundPolicy,
  request: Request,
  { inventory, live }: Context,
): Truth {
  if (!paramKind.given || !paramRef.given) return false;
  const parameter = parameterKindOf(paramKind);
  if (!parameter) return new Unknown("the kind of its parameter is unknown here");
  if (live?.unread.has(parameter.kind)) return new Unknown(`objects of the kind ${parameter.kind} could not be read`);
  // Without a namespace of its own, the parameter is looked for in the request's.
  const namespace = paramRef.at("namespace").text() || request.namespace?.name;
  const candidates = candidatesFor(paramRef, typeOf(parameter.apiVersion, parameter.kind), inventory);
  return not(some(candidates, (candidate) => isReferred(paramRef, namespace, candidate)));
}

/** The kind of the policy's parameter, if the cluster is known not to serve it. */
export function unservedKind({ paramKind }: BoundPolicy, { live }: Context): ParameterKind | undefined {
  const parameter = parameterKindOf(paramKind);
  return parameter && live?.unserved.has(typeOf(parameter.apiVersion, parameter.kind)) ? parameter : undefined;
}

/** Whether a namespaced parameter would have to be looked up in the namespace of a request that has none. */
export function lacksNamespace(
  { paramKind, paramRef }: BoundPolicy,
  request: Request,
  { inventory }: Context,
): boolean {
  const parameter = parameterKindOf(paramKind);
  if (!parameter || request.namespace || !paramRef.given || paramRef.at("namespace").text()) return false;
  const type = typeOf(parameter.apiVersion, parameter.kind);
  return (
    BUILT_INS.some(({ namespaced, group, kind }) => namespaced && typeOf(group && `${group}/v1`, kind) === type) ||
    inventory.once(["namespaced", type], () => inventory.of(type).some(({ namespace }) => namespace))
  );
}
