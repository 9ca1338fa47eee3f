import { isKnown, type Maybe } from "../truth.ts";
import type { SeenLabels } from "./selector.ts";
import type { User } from "./users.ts";

export type Operation = "CREATE" | "UPDATE" | "DELETE" | "CONNECT";

export interface GroupVersionKind {
  group: string;
  version: string;
  kind: string;
}

/** A write to the API server, as far as admission can tell one from another. What is left out is unknown. */
export interface Request {
  operation: Operation;
  group: string;
  version: string;
  resource: string;
  subresource?: string;
  /** The kind of the object in the request. For a subresource it may differ from the parent's, as Binding does. */
  kind?: GroupVersionKind;
  /** The other groups and versions that serve the same resource. */
  equivalents?: { group: string; version: string }[];
  /** Absent for a cluster-scoped object, except that a Namespace counts as being in itself. */
  namespace?: { name: Maybe<string>; labels: SeenLabels };
  name?: string;
  /** The labels of the new and the old object. If absent, selectors see no labels, and conditions see unknown ones. */
  labels?: { object?: SeenLabels; oldObject?: SeenLabels };
  /** The annotations, which the new and the old object share. */
  annotations?: SeenLabels;
  user?: User;
}

export function isNamespaceObject({ group, resource }: Request): boolean {
  return group === "" && resource === "namespaces";
}

/** What a request acts on, as a rule's `resources` names it: "pods", "pods/binding". */
export function targetOf({ resource, subresource }: Request): string {
  return subresource ? `${resource}/${subresource}` : resource;
}

/** Such as "CREATE pods/binding in kube-system". */
export function describeRequest(request: Request): string {
  const { operation, namespace } = request;
  const what = `${operation} ${targetOf(request)}`;
  if (!namespace || !isKnown(namespace.name)) return what;
  return isNamespaceObject(request) ? `${what} (${namespace.name})` : `${what} in ${namespace.name}`;
}
