/** The one walk from a zod schema to types. TypeScript's interfaces and the plugin's schema each bring a `Notation`. */
import { z } from "zod";

export type JsonSchema = z.core.JSONSchema.JSONSchema;

/** Where a value stands. */
export interface Place {
  /** The name for its type: that of the object that holds it, then its key, as in StagedRestartStage. */
  name: string;
  /** The keys that lead to it, each with a dot after it. An element of a list or a map has the key 0. */
  path: string;
  /** The names of the objects around it. */
  within: string[];
}

export interface Field<Type> {
  key: string;
  type: Type;
  isOptional: boolean;
  /** For its description, default and choices. */
  schema: JsonSchema;
  place: Place;
}

/** How one language writes each kind of type. */
export interface Notation<Type> {
  /** `type` is absent where any value will do. */
  scalar(type: string | undefined, choices: unknown[] | undefined, place: Place): Type;
  union(members: Type[]): Type;
  list(element: Type, elementPlace: Place): Type;
  map(value: Type, valuePlace: Place): Type;
  /** `fieldsUnder` walks the object's fields, and names their types after the name that it is given. */
  object(schema: JsonSchema, place: Place, fieldsUnder: (name: string) => Field<Type>[]): Type;
}

export function jsonSchemaOf(schema: z.ZodType, io: "input" | "output" = "input"): JsonSchema {
  return z.toJSONSchema(schema, { io, unrepresentable: "any" });
}

export function choicesOf(schema: JsonSchema): JsonSchema["enum"] {
  return schema.enum ?? (schema.const === undefined ? undefined : [schema.const]);
}

/** The fields of an object called `name`. */
export function walkFields<Type>(
  { properties = {}, required = [] }: JsonSchema,
  notation: Notation<Type>,
  { name, path = "", within = [] }: Partial<Place> & Pick<Place, "name">,
): Field<Type>[] {
  return Object.entries(properties as Record<string, JsonSchema>).map(([key, schema]) => {
    const place = { name: name + capital(key), path: `${path}${key}.`, within: [...within, name] };
    return { key, type: walk(schema, notation, place), isOptional: !required.includes(key), schema, place };
  });
}

function walk<Type>(schema: JsonSchema, notation: Notation<Type>, place: Place): Type {
  const { type, anyOf, items = {}, properties, additionalProperties } = schema;
  const members = anyOf ?? (Array.isArray(type) ? type.map((one) => ({ type: one })) : undefined);
  if (members) return notation.union(members.map((member) => walk(member, notation, place)));
  if (properties) return notation.object(schema, place, (name) => walkFields(schema, notation, { ...place, name }));
  const value = { ...place, path: `${place.path}0.` };
  const element = { ...value, name: singular(place.name) };
  if (type === "array") return notation.list(walk(items as JsonSchema, notation, element), element);
  if (type === "object") return notation.map(walk(additionalProperties as JsonSchema, notation, value), value);
  return notation.scalar(type as string | undefined, choicesOf(schema), place);
}

const capital = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);
const singular = (name: string): string => name.replace(/ies$/, "y").replace(/(?<!s)s$/, "");
