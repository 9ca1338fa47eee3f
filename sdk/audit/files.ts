import { InputError } from "../model/errors.ts";
import { isRecord, MalformedError, type Path } from "../rules/field.ts";
import { subjectsOf } from "../rules/subject.ts";
import { type Document, readDocuments } from "./documents.ts";
import { withPolicySource } from "./policy-files.ts";
import type { Located, Scope } from "./scope.ts";
import { type Source, sourcesOf } from "./sources.ts";
import { scopesOfExport } from "./stack-export.ts";
import { displayName } from "./text-file.ts";

function resemblesObject(value: Record<string, unknown>): boolean {
  return ("metadata" in value && "apiVersion" in value) || Array.isArray(value.webhooks);
}

/** The items of a typed list take their kind from it. */
function holdsObjects(kind: string, items: unknown): boolean {
  return !kind.endsWith("List") || items === null || (Array.isArray(items) && items.every(isRecord));
}

/** The first value that should be a Kubernetes object and has no kind: to skip it would be to pass it. */
function kindless(value: unknown, lenient: boolean, at: Path = []): Path | undefined {
  if (Array.isArray(value)) return value.map((item, index) => kindless(item, lenient, [...at, index])).find(Boolean);
  if (!isRecord(value)) return lenient || value === null ? undefined : at;
  return kindlessIn(value, lenient, at);
}

function kindlessIn(value: Record<string, unknown>, lenient: boolean, at: Path): Path | undefined {
  const { kind, items = null } = value;
  if (kind === "List") return kindless(items, false, [...at, "items"]);
  if (typeof kind === "string" && kind !== "") return holdsObjects(kind, items) ? undefined : [...at, "items"];
  return lenient && !resemblesObject(value) ? undefined : at;
}

/** @throws InputError if something that should be an object is none. `expected` says what else would do. */
export function membersOf(document: Document, { found }: Source, expected = ""): Located[] {
  const stray = kindless(document.value, found);
  if (stray) {
    const place = `${document.file}:${document.lineOf(stray)}`;
    throw new InputError(`${place}: expected a Kubernetes object, with a kind${expected}`);
  }
  return subjectsOf(document.value).map((subject) => ({ subject: withPolicySource(subject, document), document }));
}

export function locate(error: MalformedError, document: Document, base: Path = []): InputError {
  return new InputError(`${document.file}:${document.lineOf([...base, ...error.field.path])}: ${error.message}`);
}

interface Contents {
  members: Located[];
  /** The scopes of an exported stack. */
  scopes: Scope[];
  /** Whether it is something to audit at all. An empty list or stack is. */
  relevant: boolean;
}

function contentsOf(document: Document, source: Source): Contents {
  try {
    const scopes = scopesOfExport(document);
    if (scopes) return { members: [], scopes, relevant: true };
    const members = membersOf(document, source, ", or the output of pulumi stack export");
    return { members, scopes: [], relevant: !source.found || members.length > 0 };
  } catch (error) {
    if (error instanceof RangeError) throw new InputError(`${document.file}: is nested too deeply`);
    throw error instanceof MalformedError ? locate(error, document) : error;
  }
}

/** All manifests are taken to be bound for one cluster. Each exported stack stands apart. */
export async function readFiles(files: readonly string[]): Promise<Scope[]> {
  const contents: Contents[] = [];
  for (const source of sourcesOf(files)) {
    if (source instanceof InputError) throw source;
    for (const document of await readDocuments(source.file, "manifest")) contents.push(contentsOf(document, source));
  }
  // A renderer that failed leaves an empty pipe, and that must not pass.
  if (!contents.some(({ relevant }) => relevant)) {
    throw new InputError(`${files.map(displayName).join(", ")}: holds no Kubernetes object to audit`);
  }
  return [{ members: contents.flatMap(({ members }) => members) }, ...contents.flatMap(({ scopes }) => scopes)];
}
