import type { z } from "zod";
import { jsonSchemaOf } from "../settings/schema-walk.ts";
import { isData } from "./pending.ts";

/** Arguments that no message quotes. They may hold large objects, and hiding each of their words would garble messages. */
const NEVER_QUOTED: PropertyKey[] = ["triggers", "after"];

const HOLDERS: PropertyKey[] = ["restart", "agent", "rollout"];

const vocabularies = new WeakMap<z.ZodType, Set<string>>();

/**
 * What messages must hide of the secret `value` at `path`. The schema's own choices and defaults are left, since
 * hiding a word such as "restart" would garble every message, and so give it away.
 */
export function secretTexts(schema: z.ZodType, value: unknown, path: readonly PropertyKey[]): string[] {
  const vocabulary = vocabularies.get(schema) ?? vocabularyOf(schema);
  vocabularies.set(schema, vocabulary);
  const field = path.find((key) => !HOLDERS.includes(key));
  return NEVER_QUOTED.includes(field ?? "") ? [] : textsOf(value).filter((text) => !vocabulary.has(text));
}

function textsOf(value: unknown): string[] {
  if (typeof value === "string" || typeof value === "number") return [String(value)];
  return isData(value) ? Object.values(value).flatMap(textsOf) : [];
}

function vocabularyOf(schema: z.ZodType): Set<string> {
  const within = (json: unknown): string[] =>
    Object.entries(isData(json) ? json : {}).flatMap(([key, inner]) =>
      ["enum", "const", "default"].includes(key) ? textsOf(inner) : within(inner),
    );
  return new Set(within(jsonSchemaOf(schema)));
}
