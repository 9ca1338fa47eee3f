import { jsonSchemaOf, type Notation, walkFields } from "../../../components/settings/schema-walk.ts";

export interface Field {
  path: string;
  type: string;
  required: boolean;
  fallback?: unknown;
  description?: string;
}

/** A type in words, with the fields inside it. */
interface Described {
  words: string;
  fields: Field[];
}

const IN_WORDS: Notation<Described> = {
  scalar: (type = "any", choices) => ({
    words: choices?.map((one) => JSON.stringify(one)).join(" or ") ?? type,
    fields: [],
  }),
  union: (members) => ({
    words: members.map(({ words }) => words).join(" or "),
    fields: members.flatMap(({ fields }) => fields),
  }),
  list: ({ words, fields }) => ({ words: `list of ${words}`, fields }),
  map: ({ words }) => ({ words: `map of ${words}`, fields: [] }),
  object: (_, { name }, fieldsUnder) => ({ words: "object", fields: fieldsUnder(name).flatMap(withInner) }),
};

function withInner({ type, isOptional, schema, place }): Field[] {
  const path = place.path.replaceAll(".0.", "[].").slice(0, -1);
  const { default: fallback, description } = schema;
  return [{ path, type: type.words, required: !isOptional, fallback, description }, ...type.fields];
}

/** Every field of a zod object at any depth, as a user writes it: `stages[].concurrency.pods`. */
export function fieldsOf(schema): Field[] {
  const json = jsonSchemaOf(schema);
  return (json.oneOf ?? [json]).flatMap((shape) => walkFields(shape, IN_WORDS, { name: "" }).flatMap(withInner));
}
