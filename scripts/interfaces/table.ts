import type { z } from "zod";
import {
  jsonSchemaOf,
  walkFields,
  type Field,
  type JsonSchema,
  type Notation,
  type Place,
} from "../../components/settings/schema-walk.ts";
import { KUBERNETES_SHAPES, NAMES } from "./names.ts";

/** An interface that the package exports by name. */
export interface Root {
  name: string;
  description: string;
  io: "input" | "output";
  /** Whether the value at a path cannot be an Output. */
  isPlain(path: string): boolean;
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

  add(schema: z.ZodType, root: Root): void {
    const { name, description, io } = root;
    const json = jsonSchemaOf(schema, io);
    // A field whose type is given needs no interfaces for what is inside it.
    for (const key in root.fields)
      json.properties![key] = { description: (json.properties![key] as JsonSchema).description };
    // The walk declares the inner interfaces, and this one is to stand before them.
    const at = this.#declarations.length;
    const fields = walkFields(json, this.#notation(root), { name: name.replace(/Args$/, "") });
    this.#declarations.splice(at, 0, {
      name,
      description,
      code: `export interface ${name} ${body(fields, root, root.fields)}`,
    });
  }

  addUnion(name: string, description: string, members: string[]): void {
    this.#declarations.push({ name, description, code: `export type ${name} = ${members.join(" | ")};` });
  }

  #notation(root: Root): Notation<string> {
    return {
      scalar,
      union: (members) => members.join(" | "),
      list: (element, place) => `(${asInput(element, place, root)})[]`,
      map: (value, place) => `Record<string, ${asInput(value, place, root)}>`,
      object: (_, place, fieldsUnder) => this.#declare(place, root, fieldsUnder),
    };
  }

  /** Gives the name of an inner object's interface, which it declares unless an equal one exists. */
  #declare(place: Place, root: Root, fieldsUnder: (name: string) => Field<string>[]): string {
    const rule = NAMES.find(([pattern]) => pattern.test(place.name));
    const name = rule ? place.name.replace(...rule) : place.name;
    const at = this.#declarations.length;
    const base = root.io === "input" && root.isPlain(place.path) ? "extends NotAnOutput " : "";
    const code = base + body(fieldsUnder(name), root);
    const known = this.#namesByBody.get(code);
    if (known) return known;
    if ([...this.#namesByBody.values()].includes(name)) {
      throw new Error(`Two interfaces would be named ${name}. Give ${place.name} another in names.ts.`);
    }
    this.#namesByBody.set(code, name);
    const shape = KUBERNETES_SHAPES[name];
    const description = shape && `As in Kubernetes. A \`k8s.types.input.${shape}\` fits too.`;
    this.#declarations.splice(at, 0, { name, description, code: `export interface ${name} ${code}` });
    return name;
  }
}

function scalar(type: string | undefined, choices: unknown[] | undefined, { within }: Place): string {
  if (!choices || choices.length > MOST_CHOICES) return type === "integer" ? "number" : (type ?? "unknown");
  // Pulumi's own types for Kubernetes have `string` for every choice, and they must fit.
  const anyString = within.some((name) => name in KUBERNETES_SHAPES) ? ["(string & {})"] : [];
  return [...choices.map((choice) => JSON.stringify(choice)), ...anyString].join(" | ");
}

function asInput(type: string, { path }: Place, root: Root, isOptional = false): string {
  if (type === "unknown" || root.isPlain(path)) return type;
  return `Input<${type}${isOptional ? " | undefined" : ""}>`;
}

function body(fields: Field<string>[], root: Root, given: Root["fields"] = {}): string {
  const lines = fields.map(({ key, type, isOptional, schema, place }) => {
    const written = given[key] ?? asInput(type, place, root, isOptional);
    return `${comment(schema.description, schema.default)}${key}${isOptional ? "?" : ""}: ${written};`;
  });
  return `{\n${lines.join("\n")}\n}`;
}

function comment(description?: string, fallback?: unknown): string {
  const shown = JSON.stringify(fallback);
  const lines = [description, shown && shown !== "{}" && `@default ${shown}`].filter(Boolean);
  const text = lines.map((line) => String(line).replaceAll("*/", "*\\/"));
  if (text.length === 0) return "";
  return text.length === 1 ? `/** ${text[0]} */\n` : `/**\n${text.map((line) => ` * ${line}\n`).join("")} */\n`;
}
