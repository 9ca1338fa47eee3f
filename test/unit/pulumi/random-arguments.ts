// Valid arguments drawn from a zod schema, so that a new field is tested with no change here.
import { hash } from "node:crypto";
import * as fc from "fast-check";

export interface Random {
  nextInt(min: number, max: number): number;
  nextBoolean(): boolean;
}

/** Each free text holds one of these, so that it can be found wherever it ends up. */
export const MARK = /zq\d{5}/g;

/** A field gets the first of these that it accepts. If a new one accepts none, add a form. */
const FORMS = [
  (mark) => mark,
  (mark) => `${mark}/web`,
  (mark) => `/opt/${mark}`,
  (mark) => `/opt/${mark}/`,
  (mark) => `-${mark}`,
  (mark) => `app=${mark}`,
  (mark) => `mirror.example/${mark}:v1`,
  (mark) => `https://${mark}.example`,
  (mark) => `-----BEGIN CERTIFICATE-----${mark}`,
  ...["2h", "v1.7.1", "20%", "64Mi", "10MB", "22:00-05:00", "Europe/Berlin", "tcp", "net_raw", "30s"].map(
    (text) => () => text,
  ),
];

const chance = (random: Random, percent: number): boolean => random.nextInt(0, 99) < percent;
export const oneOf = <Item>(random: Random, items: readonly Item[]): Item =>
  items[random.nextInt(0, items.length - 1)]!;

export function draw(schema: any, random: Random): any {
  for (let tries = 0; tries < 200; tries++) {
    const value = candidate(schema, random);
    if (schema.safeParse(value).success) return value;
  }
  throw new Error(`No value was found for this ${schema.def.type}: ${schema.description}`);
}

function candidate(schema: any, random: Random): unknown {
  const { def } = schema;
  const some = <Item>(make: () => Item): Item[] => Array.from({ length: random.nextInt(1, 2) }, make);
  const mark = `zq${random.nextInt(10_000, 99_999)}`;
  if (def.innerType) return draw(def.innerType, random);
  switch (def.type) {
    case "object":
      return object(schema, random);
    case "array":
      return some(() => draw(def.element, random));
    case "record":
      return Object.fromEntries(some(() => [`key${random.nextInt(1, 9)}`, draw(def.valueType, random)]));
    case "union":
      return draw(oneOf(random, def.options), random);
    case "enum":
      return oneOf(random, schema.options);
    case "literal":
      return def.values[0];
    case "boolean":
      return random.nextBoolean();
    case "number":
      return random.nextInt(1, oneOf(random, [9, 599]));
    case "string":
      return FORMS.map((form) => form(mark)).find((text) => schema.safeParse(text).success);
    // The report of another restart.
    case "pipe":
      return { state: "complete" };
    // A trigger.
    case "lazy":
      return { release: mark };
    default:
      throw new Error(`Nothing draws a ${def.type} yet.`);
  }
}

/** Some fields are given, and then those are taken out that a check across fields complains of. */
function object(schema: any, random: Random): object {
  const isOptional = (key): boolean => schema.shape[key]?.safeParse(undefined).success;
  // Some paths are taken only without certain fields, as logTls is without tlsSecret.
  const share = oneOf(random, [20, 85]);
  const keys = Object.keys(schema.shape).filter((key) => !isOptional(key) || chance(random, share));
  const value = Object.fromEntries(keys.map((key) => [key, draw(schema.shape[key], random)]));
  // It names a stage, and no mark may stand in two places.
  if ("through" in value) value.through = (value.stages?.[0] ?? {}).name = "canary";
  // No schema sees whether a pool's environment has AppArmor.
  for (const pool of value.nodePools ?? []) pool.enforcer &&= "bpf";
  for (let issue; (issue = schema.safeParse(value).error?.issues[0]);) {
    const spare = Object.keys(value).filter(isOptional);
    if (spare.length === 0) break;
    const [key, inner] = issue.path;
    if (inner in Object(value[key]) && !Array.isArray(value[key])) delete value[key][inner];
    else delete value[spare.includes(key) ? key : oneOf(random, spare)];
  }
  return value;
}

export interface Wrapping {
  random: Random;
  /** Paths such as `relay.enabled`, which stay plain with all around them. */
  plain: readonly string[];
  /** Gives what stands for the value at a path such as `stages[].name`. */
  wrap(value: unknown, path: string): unknown;
}

/** Wraps values at any depth. Fields that were left out are wrapped too, as `config.getSecret` might give them. */
export function wrapSome(schema: any, value: any, wrapping: Wrapping, path: (string | number)[] = []): unknown {
  const { random, plain, wrap } = wrapping;
  const pattern = path.map((key) => (typeof key === "number" ? "*" : key)).join(".");
  const staysPlain = path.length === 0 || plain.some((field) => `${field}.`.startsWith(`${pattern}.`));
  const name = path.map((key) => (typeof key === "number" ? "[]" : `.${key}`)).join("");
  const isLeaf = typeof value !== "object";
  const inner = isLeaf ? value : wrapWithin(shapeOf(schema, value), value, wrapping, path);
  // An `after` that resolves to nothing is not one that was left out: it is a wave that has yet to report.
  if (value === undefined && path.at(-1) === "after") return value;
  // A posture that may yet resolve to something gets the resources that would stage it.
  if (value === undefined && path.at(-1) === "defaultPosture") return value;
  return !staysPlain && chance(random, isLeaf ? 50 : 20) ? wrap(inner, name.slice(1)) : inner;
}

function wrapWithin(schema: any, value: any, wrapping: Wrapping, path: (string | number)[]): unknown {
  if (Array.isArray(value)) return value.map((each, at) => wrapSome(schema.element, each, wrapping, [...path, at]));
  const entries = Object.keys(schema.shape ?? value).map((key) => [
    key,
    wrapSome(schema.shape?.[key] ?? schema.valueType ?? schema, value[key], wrapping, [...path, key]),
  ]);
  return Object.fromEntries(entries.filter(([, each]) => each !== undefined));
}

function shapeOf(schema: any, value: unknown): any {
  const { innerType, options } = schema.def;
  const inner = innerType ?? options?.find((option) => option.safeParse(value).success);
  return inner ? shapeOf(inner, value) : schema;
}

/** One number decides a whole run, and is what a failure reports. */
export const seeds = fc.noShrink(fc.noBias(fc.nat()));

export function randomFrom(seed: number): Random {
  let counter = 0;
  const nextInt = (min: number, max: number): number =>
    min + (hash("md5", `${seed} ${counter++}`, "buffer").readUInt32BE() % (max - min + 1));
  return { nextInt, nextBoolean: () => nextInt(0, 1) === 1 };
}
