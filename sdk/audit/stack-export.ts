import { UNKNOWN_VALUE } from "../model/unknown.ts";
import { Field, isRecord } from "../rules/field.ts";
import { stackOf, subjectsOfResource, subjectTypeOf } from "../rules/resource.ts";
import type { Document } from "./documents.ts";
import type { Located, Scope } from "./scope.ts";

const SIGNATURE = "4dabf18193072939515e22adb298388d";
const SECRET = "1b47061264138c4ac30d75fd1eb44270";

/** A secret is unknown, unless the stack was exported with --show-secrets. */
function revealed(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(revealed);
  if (!isRecord(value)) return value;
  if (value[SIGNATURE] !== SECRET) {
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, revealed(inner)]));
  }
  try {
    return revealed(JSON.parse(value.plaintext as string));
  } catch {
    return UNKNOWN_VALUE;
  }
}

/** As `pulumi stack export` prints them, or as a file backend stores them. */
function resourcesOf({ value }: Document): Field | undefined {
  if (!isRecord(value) || !("version" in value) || "kind" in value) return undefined;
  const root = new Field("the exported stack", value);
  if (isRecord(value.deployment) && typeof value.version === "number") return root.at("deployment", "resources");
  return isRecord(value.checkpoint) ? root.at("checkpoint", "latest", "resources") : undefined;
}

/** A scope for each provider, as each may be another cluster. Undefined if the document is no exported stack. */
export function scopesOfExport(document: Document): Scope[] | undefined {
  const resources = resourcesOf(document)?.items();
  if (!resources) return undefined;
  const text = (resource: Field, key: string): string => resource.at(key).knownText() ?? "";
  const judged = resources.filter((resource) => subjectTypeOf(text(resource, "type")) && !resource.at("delete").raw);
  const membersOf = (resource: Field): Located[] => {
    // A resource that was only read has no inputs.
    const field = resource.at(resource.at("external").raw || !resource.at("inputs").given ? "outputs" : "inputs");
    const props = revealed(field.raw);
    const name = text(resource, "urn").split("::").slice(3).join("::");
    const subjects = isRecord(props) ? subjectsOfResource({ type: text(resource, "type"), name, props }) : [];
    return subjects.map((subject) => ({ document, subject: { ...subject, path: [...field.path, ...subject.path] } }));
  };
  const stack = stackOf(resources[0] ? text(resources[0], "urn") : "");
  const byProvider = Map.groupBy(judged, (resource) => text(resource, "provider"));
  return [...byProvider.values()].map((cluster) => ({ stack, members: cluster.flatMap(membersOf) }));
}
