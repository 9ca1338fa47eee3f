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
  /** Of the object in the request, which for a subresource may not be its parent. */
  kind?: GroupVersionKind;
  /** The other groups and versions that serve the same resource. */
  equivalents?: { group: string; version: string }[];
  /** Absent for a cluster-scoped object, but a Namespace is in itself. */
  namespace?: { name: Maybe<string>; labels: SeenLabels };
  name?: string;
  /** Of the new and the old object. Absent where they are merely assumed to be none. */
  labels?: { object?: SeenLabels; oldObject?: SeenLabels };
  /** Of both the new and the old object. */
  annotations?: SeenLabels;
  user?: User;
}

export function isNamespaceObject({ group, resource }: Request): boolean {
  return group === "" && resource === "namespaces";
}

/** Such as "CREATE pods/binding in kube-system". */
export function describeRequest(request: Request): string {
  const { operation, resource, subresource, namespace } = request;
  const what = `${operation} ${resource}${subresource ? `/${subresource}` : ""}`;
  if (!namespace || !isKnown(namespace.name)) return what;
  return isNamespaceObject(request) ? `${what} (${namespace.name})` : `${what} in ${namespace.name}`;
}
