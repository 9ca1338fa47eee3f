import { createRequire } from "node:module";
import type * as Yaml from "yaml";
import { InputError } from "../model/errors.ts";

/** The documents of one of kubectl's files. A document with a mistake throws only when the caller reaches it. */
export function* parseYamlDocuments(source: string, subject: string): Generator<unknown, undefined> {
  // The bundler does not follow `createRequire`, which keeps the parser out of the controller's bundle.
  const { parseAllDocuments } = createRequire(import.meta.url)("yaml") as typeof Yaml;
  for (const document of parseAllDocuments(source, { uniqueKeys: false, merge: true, logLevel: "silent" })) {
    yield valueOf(document, subject);
  }
}

/** The parser's messages quote the text around a mistake, which may be a token, so only the position is passed on. */
function valueOf(document: Yaml.Document, subject: string): unknown {
  const position = document.errors[0]?.linePos?.[0];
  const where = position ? ` at line ${position.line}, column ${position.col}` : "";
  const invalid = new InputError(`${subject} is not valid YAML${where}. Correct it, or generate it again.`);
  if (document.errors.length > 0) throw invalid;
  try {
    return document.toJS({ reviver: dropUnset });
  } catch {
    throw invalid;
  }
}

/** To kubectl, a field that is null or empty is not set. An empty item of a list, such as an argument, stays. */
function dropUnset(this: unknown, _key: unknown, value: unknown): unknown {
  return !Array.isArray(this) && (value === null || value === "") ? undefined : value;
}
