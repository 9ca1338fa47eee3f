import { InputError, pathName } from "../model/errors.ts";
import { UNKNOWN_VALUE } from "../model/unknown.ts";
import { isKnown, type Maybe, Unknown } from "./truth.ts";

export type Path = readonly (string | number)[];

/** What Pulumi puts in place of a string, boolean, number, list, object, asset or archive that a preview lacks. */
const PLACEHOLDERS = new Set<unknown>([
  UNKNOWN_VALUE,
  "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
  "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
  "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
  "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
  "030794c1-ac77-496b-92df-f27374a8bd58",
  "e48ece36-62e2-4504-bad9-02848725956a",
]);

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A field has a shape that the API server would refuse, so no verdict on its object can be trusted. */
export class MalformedError extends InputError {
  readonly field: Field;

  constructor(field: Field, expected: string) {
    super(`${field.owner}: ${pathName(field.path)}: expected ${expected}`);
    this.field = field;
  }
}

/** What `read` gives, or nothing if it meets a malformed field. For callers that leave the report to another rule. */
export function unlessMalformed<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch (error) {
    if (error instanceof MalformedError) return [];
    throw error;
  }
}

/**
 * A place in somebody else's object, which may be absent, unresolved or of the wrong type. Rules read through this and
 * not through a schema, so that only what a verdict rests on can make it unknown, and an audit starts without zod.
 */
export class Field {
  readonly owner: string;
  readonly path: Path;
  readonly raw: unknown;
  /** The whole object. */
  readonly root: Field;

  constructor(owner: string, raw: unknown, path: Path = [], root?: Field) {
    this.root = root ?? this;
    this.owner = owner;
    this.raw = raw ?? undefined;
    this.path = path;
  }

  get given(): boolean {
    return this.raw !== undefined;
  }

  get unknown(): Unknown | undefined {
    if (!PLACEHOLDERS.has(this.raw)) return undefined;
    return new Unknown(`the value of ${pathName(this.path)} in ${this.owner} is unknown here`);
  }

  /** What lies under an unresolved value is unresolved too. */
  at(...keys: string[]): Field {
    return keys.reduce<Field>((parent, key) => {
      if (!parent.given || PLACEHOLDERS.has(parent.raw)) return parent.#child(key, parent.raw);
      if (!isRecord(parent.raw)) throw new MalformedError(parent, "a mapping");
      return parent.#child(key, Object.hasOwn(parent.raw, key) ? parent.raw[key] : undefined);
    }, this);
  }

  /** An unresolved list has one unresolved item. */
  items(): Field[] {
    if (!this.given) return [];
    if (PLACEHOLDERS.has(this.raw)) return [this];
    if (!Array.isArray(this.raw)) throw new MalformedError(this, "a list");
    return this.raw.map((item, index) => this.#child(index, item));
  }

  text(): Maybe<string> | undefined {
    const { raw } = this;
    if (typeof raw === "string") return this.unknown ?? raw;
    if (typeof raw === "number" || typeof raw === "boolean") return String(raw);
    if (this.given) throw new MalformedError(this, "a string");
    return undefined;
  }

  knownText(): string | undefined {
    const text = this.text();
    return isKnown(text) ? text : undefined;
  }

  /** A null item is the empty string, as it is to the API server. */
  texts(): Maybe<string>[] {
    return this.items().map((item) => item.text() ?? "");
  }

  oneOf<const Choice extends string>(...choices: Choice[]): Maybe<Choice> | undefined {
    const choice = this.unknown ?? choices.find((choice) => choice === this.raw);
    if (choice === undefined && this.given) throw new MalformedError(this, `one of ${choices.join(", ")}`);
    return choice;
  }

  integer(): Maybe<number> | undefined {
    if (typeof this.raw === "number" && Number.isInteger(this.raw)) return this.raw;
    if (this.given && !this.unknown) throw new MalformedError(this, "a whole number");
    return this.unknown;
  }

  /** A map of strings, such as labels. An unresolved map has no entries. */
  entries(): Map<string, Maybe<string>> {
    if (!this.given || this.unknown) return new Map();
    if (!isRecord(this.raw)) throw new MalformedError(this, "a mapping");
    return new Map(Object.keys(this.raw).map((key) => [key, this.at(key).text() ?? ""]));
  }

  required(expected: string): this {
    if (!this.given) throw new MalformedError(this, expected);
    return this;
  }

  #child(key: string | number, raw: unknown): Field {
    return new Field(this.owner, raw, [...this.path, key], this.root);
  }
}
