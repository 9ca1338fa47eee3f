import type { z } from "zod";
import {
  choicesOf,
  jsonSchemaOf,
  walkFields,
  type Field,
  type JsonSchema,
  type Notation,
} from "../settings/schema-walk.ts";

export interface TypeSpec {
  type?: string;
  $ref?: string;
  items?: TypeSpec;
  additionalProperties?: TypeSpec;
  oneOf?: TypeSpec[];
  description?: string;
}

export interface ObjectSpec {
  type: "object";
  description?: string;
  properties: Record<string, TypeSpec>;
  required?: string[];
}

const ANY = { $ref: "pulumi.json#/Any" };

/** Turns zod schemas into the types of a Pulumi package, where every object needs a name. */
export class TypeTable {
  readonly types: Record<string, ObjectSpec> = {};

  readonly #notation: Notation<TypeSpec> = {
    scalar: (type) => (type ? { type } : ANY),
    union: (oneOf) => ({ oneOf }),
    list: (items) => ({ type: "array", items }),
    map: (additionalProperties) => ({ type: "object", additionalProperties }),
    object: (schema, { name }, fieldsUnder) => {
      const token = `kubearmor:index:${name}`;
      if (token in this.types) throw new Error(`Two types would be named ${name}.`);
      this.types[token] = objectSpec(schema, fieldsUnder(name));
      return { $ref: `#/types/${token}` };
    },
  };

  /** The fields of `schema`. The objects inside it join `types`, under names that begin with `name`. */
  fieldsOf(schema: z.ZodType, name: string): ObjectSpec {
    const json = jsonSchemaOf(schema);
    const merged = json.oneOf?.reduce(merge) ?? json;
    return objectSpec(merged, walkFields(merged, this.#notation, { name }));
  }
}

function objectSpec({ description, required }: JsonSchema, fields: Field<TypeSpec>[]): ObjectSpec {
  const properties = fields.map(({ key, type, schema }) => [key, { ...type, description: describe(schema) }] as const);
  return { type: "object", description, properties: Object.fromEntries(properties), required };
}

/** A Pulumi resource has one set of arguments, so `SecurityPolicy`'s kinds become one shape that admits them all. */
function merge(a: JsonSchema, b: JsonSchema): JsonSchema {
  const choices = [a, b].map(choicesOf);
  const fields = Map.groupBy(
    Object.entries(a.properties ?? {}).concat(Object.entries(b.properties ?? {})),
    ([key]) => key,
  );
  const properties = [...fields].map(([key, both]) => [
    key,
    both.map(([, field]) => field as JsonSchema).reduce(merge),
  ]);
  return {
    ...b,
    ...a,
    enum: choices[0] && choices[1] && [...new Set([...choices[0], ...choices[1]])],
    items: a.items && b.items && merge(a.items as JsonSchema, b.items as JsonSchema),
    properties: a.properties && (Object.fromEntries(properties) as Record<string, JsonSchema>),
    required: a.required?.filter((key) => b.required?.includes(key)),
  };
}

/** Choices and defaults go into the description only. The components check and apply them, alike for every language. */
function describe({ description, enum: choices, default: fallback }: JsonSchema): string {
  const code = (value: unknown): string => `\`${JSON.stringify(value)}\``;
  const showsDefault =
    fallback !== undefined && (typeof fallback !== "object" || Object.keys(fallback ?? {}).length > 0);
  return [
    description,
    choices && `One of ${choices.map(code).join(", ")}.`,
    showsDefault && `Default: ${code(fallback)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}
