import type { ObjectRef, ResourceType } from "../model/cluster.ts";
import { InputError } from "../model/errors.ts";
import type { ApiRequest } from "./transport.ts";

/** The path of a collection or of one object, and the words for doing `verb` to it. */
export function address(
  verb: string,
  type: ResourceType,
  { namespace, name }: Partial<ObjectRef>,
): { action: string; path: string } {
  const parts = [...(namespace ? ["namespaces", namespace] : []), type.plural, ...(name === undefined ? [] : [name])];
  const subject = name === undefined ? type.plural : `${type.kind} ${name}`;
  return {
    action: `${verb} ${subject}${namespace ? ` in ${namespace}` : ""}`,
    path: `${groupPath(type.apiVersion)}/${parts.map(segment).join("/")}`,
  };
}

export function groupPath(apiVersion: string): string {
  return `/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion.split("/").map(segment).join("/")}`;
}

/** An empty name would address the whole collection, and dots would leave it. */
function segment(name: string): string {
  if (/^\.{0,2}$|[/%]/.test(name)) throw new InputError(`"${name}" cannot be the name of anything in Kubernetes.`);
  return encodeURIComponent(name);
}

export function pathAndQuery({ path, query = {} }: ApiRequest): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value ? [`${name}=${encodeURIComponent(value)}`] : [],
  );
  return pairs.length > 0 ? `${path}?${pairs.join("&")}` : path;
}
