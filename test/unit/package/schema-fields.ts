import { z } from "zod";

export interface Field {
  path: string;
  type: string;
  required: boolean;
  fallback?: unknown;
  description?: string;
}

/** Every field of a zod object at any depth, as a user writes it: `stages[].concurrency.pods`. */
export const fieldsOf = (schema): Field[] =>
  within(z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }), "");

function within(schema, path): Field[] {
  const alternatives = schema.anyOf ?? schema.oneOf;
  if (alternatives) return alternatives.flatMap((alternative) => within(alternative, path));
  if (schema.items) return within(schema.items, `${path}[]`);
  return Object.entries<any>(schema.properties ?? {}).flatMap(([key, field]) => {
    const inner = path ? `${path}.${key}` : key;
    const required = schema.required?.includes(key) ?? false;
    return [
      { path: inner, type: typeOf(field), required, fallback: field.default, description: field.description },
      ...within(field, inner),
    ];
  });
}

function typeOf(schema): string {
  if (schema.const !== undefined) return JSON.stringify(schema.const);
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" or ");
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.type === "array") return `list of ${typeOf(schema.items ?? {})}`;
  if (schema.type === "object" && !schema.properties) return `map of ${typeOf(schema.additionalProperties ?? {})}`;
  return [schema.type ?? "any"].flat().join(" or ");
}
