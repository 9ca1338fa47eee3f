import { z } from "zod";

type JsonSchema = z.core.JSONSchema.JSONSchema;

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

  /** The fields of `schema`. An object inside it is named after its path from `name`, as in StagedRestartStage. */
  fieldsOf(schema: z.ZodType, name: string): ObjectSpec {
    const json = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
    return this.#object(json.oneOf?.reduce(merge) ?? json, name);
  }

  #object({ properties = {}, required, description }: JsonSchema, name: string): ObjectSpec {
    const fields = Object.entries(properties as Record<string, JsonSchema>).map(([key, field]): [string, TypeSpec] => [
      key,
      { ...this.#type(field, name + key.charAt(0).toUpperCase() + key.slice(1)), description: describe(field) },
    ]);
    return { type: "object", description, properties: Object.fromEntries(fields), required };
  }

  #type(schema: JsonSchema, name: string): TypeSpec {
    const { type, properties, additionalProperties, items } = schema;
    const alternatives = schema.anyOf ?? (Array.isArray(type) ? type.map((one) => ({ type: one })) : []);
    if (alternatives.length > 0) return { oneOf: alternatives.map((alternative) => this.#type(alternative, name)) };
    if (type === "array") return { type, items: this.#type((items ?? {}) as JsonSchema, singular(name)) };
    if (type !== "object") return typeof type === "string" ? { type } : ANY;
    if (!properties) return { type, additionalProperties: this.#type(additionalProperties as JsonSchema, name) };
    const token = `kubearmor:index:${name}`;
    if (token in this.types) throw new Error(`Two types would be named ${name}.`);
    this.types[token] = this.#object(schema, name);
    return { $ref: `#/types/${token}` };
  }
}

function singular(name: string): string {
  return name.replace(/ies$/, "y").replace(/(?<!s)s$/, "");
}

/** A resource has one set of arguments, so a choice of shapes becomes the one shape that admits them all. */
function merge(a: JsonSchema, b: JsonSchema): JsonSchema {
  const choices = [a, b].map((schema) => schema.enum ?? (schema.const === undefined ? undefined : [schema.const]));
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

/** Choices and defaults are told, not enforced: the package validates, the same way for every language. */
function describe({ description, enum: choices, default: fallback }: JsonSchema): string {
  const code = (value: unknown): string => `\`${JSON.stringify(value)}\``;
  const isTelling = fallback !== undefined && (typeof fallback !== "object" || Object.keys(fallback ?? {}).length > 0);
  return [description, choices && `One of ${choices.map(code).join(", ")}.`, isTelling && `Default: ${code(fallback)}.`]
    .filter(Boolean)
    .join(" ");
}
