import { z } from "zod";
import { KUBERNETES_SHAPES, NAMES } from "./names.ts";

type Json = z.core.JSONSchema.JSONSchema;

/** Where a value stands. */
interface Place {
  /** The name of its interface, if it needs one. */
  name: string;
  /** Its dotted path from the component's arguments. */
  path: string;
  io: "input" | "output";
  /** Whether the value at a path cannot be an Output. */
  isPlain(path: string): boolean;
  /** Inside one of Kubernetes' shapes, where Pulumi's types have `string` for every choice. */
  loose?: boolean;
}

export interface Root {
  name: string;
  description: string;
  isPlain: Place["isPlain"];
  /** The types of the fields that the schema cannot tell. */
  fields?: Record<string, string>;
}

interface Declaration {
  name: string;
  description?: string;
  code: string;
}

/** More choices than these would bury the rest of the file. */
const MOST_CHOICES = 30;

const capital = (word: string): string => word.charAt(0).toUpperCase() + word.slice(1);
const singular = (name: string): string => name.replace(/ies$/, "y").replace(/(?<!s)s$/, "");

/** Turns zod schemas into the source of interfaces. Objects with the same fields and descriptions share one. */
export class InterfaceTable {
  readonly #declarations: Declaration[] = [];
  readonly #namesByBody = new Map<string, string>();

  get source(): string {
    return this.#declarations.map((each) => comment(this.#describe(each)) + each.code).join("\n\n");
  }

  /** What an inner object means is said at the fields that hold it, so its interface points to those. */
  #describe({ name, description }: Declaration): string {
    if (description) return description;
    const field = new RegExp(`^(\\w+)\\??: .*\\b${name}\\b`, "gm");
    const uses = this.#declarations.flatMap((holder) =>
      [...holder.code.matchAll(field)].map(([, key]) => `{@link ${holder.name}.${key}}`),
    );
    return `See ${uses.slice(0, 2).join(" and ")}${uses.length > 2 ? ", among others" : ""}.`;
  }

  add(schema: z.ZodType, io: Place["io"], { name, description, isPlain, fields }: Root): void {
    const json = z.toJSONSchema(schema, { io, unrepresentable: "any" });
    // Before the interfaces that it is made of.
    const at = this.#declarations.length;
    const body = this.#body(json, { name: name.replace(/Args$/, ""), path: "", io, isPlain }, fields);
    this.#declarations.splice(at, 0, { name, description, code: `export interface ${name} ${body}` });
  }

  addUnion(name: string, description: string, members: string[]): void {
    this.#declarations.push({ name, description, code: `export type ${name} = ${members.join(" | ")};` });
  }

  #body({ properties = {}, required = [] }: Json, place: Place, given: Root["fields"] = {}): string {
    const fields = Object.entries(properties as Record<string, Json>).map(([key, field]) => {
      const isOptional = !required.includes(key);
      const inner = { ...place, name: place.name + capital(key), path: `${place.path}${key}.` };
      const type = given[key] ?? this.#input(field, inner, isOptional);
      return `${comment(field.description, field.default)}${key}${isOptional ? "?" : ""}: ${type};`;
    });
    return `{\n${fields.join("\n")}\n}`;
  }

  #input(schema: Json, place: Place, isOptional = false): string {
    const type = this.#type(schema, place);
    if (type === "unknown" || place.isPlain(place.path)) return type;
    return `Input<${type}${isOptional ? " | undefined" : ""}>`;
  }

  #type(schema: Json, place: Place): string {
    const { type, anyOf, items, properties, additionalProperties } = schema;
    const choices = schema.const === undefined ? schema.enum : [schema.const];
    if (choices && choices.length <= MOST_CHOICES) {
      return [...choices.map((one) => JSON.stringify(one)), ...(place.loose ? ["(string & {})"] : [])].join(" | ");
    }
    const alternatives = anyOf ?? (Array.isArray(type) ? type.map((one) => ({ type: one })) : undefined);
    if (alternatives) return alternatives.map((one) => this.#type(one, place)).join(" | ");
    if (properties) return this.#named(schema, place);
    const element = { ...place, name: singular(place.name), path: `${place.path}0.` };
    if (type === "array") return `(${this.#input((items ?? {}) as Json, element)})[]`;
    if (type === "object") return `Record<string, ${this.#input(additionalProperties as Json, element)}>`;
    return type === "integer" ? "number" : String(type ?? "unknown");
  }

  #named(schema: Json, place: Place): string {
    const rule = NAMES.find(([pattern]) => pattern.test(place.name));
    const name = rule ? place.name.replace(...rule) : place.name;
    const at = this.#declarations.length;
    const fields = this.#body(schema, { ...place, name, loose: place.loose || name in KUBERNETES_SHAPES });
    const body = place.io === "input" && place.isPlain(place.path) ? `extends NotAnOutput ${fields}` : fields;
    const known = this.#namesByBody.get(body);
    if (known) return known;
    if ([...this.#namesByBody.values()].includes(name)) {
      throw new Error(`Two interfaces would be named ${name}. Give ${place.name} another in names.ts.`);
    }
    this.#namesByBody.set(body, name);
    const shape = KUBERNETES_SHAPES[name];
    const description = shape && `As in Kubernetes. A \`k8s.types.input.${shape}\` fits too.`;
    this.#declarations.splice(at, 0, { name, description, code: `export interface ${name} ${body}` });
    return name;
  }
}

function comment(description?: string, fallback?: unknown): string {
  const shown = JSON.stringify(fallback);
  const lines = [description, shown && shown !== "{}" && `@default ${shown}`].filter(Boolean);
  const text = lines.map((line) => String(line).replaceAll("*/", "*\\/"));
  if (text.length === 0) return "";
  return text.length === 1 ? `/** ${text[0]} */\n` : `/**\n${text.map((line) => ` * ${line}\n`).join("")} */\n`;
}
