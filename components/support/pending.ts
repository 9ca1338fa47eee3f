/** Arguments in which some values are still to come. */
import * as pulumi from "@pulumi/pulumi";
import { problemsOf, type Problem } from "../../sdk/model/errors.ts";
import type { Signature } from "../settings/signatures.ts";

/** Stands for an Output, a promise or a resource while the plain values around it are checked. */
const LATER = Symbol("later");

type Path = readonly PropertyKey[];

export const isPending = (value: unknown): boolean => pulumi.Output.isInstance(value) || value instanceof Promise;

const NOT_PLAIN =
  "decides which resources exist, so it must be a plain value, not an Output, a promise or a secret; " +
  "nor may it stand inside one";

/** What is wrong whatever the pending values turn out to be. */
export function problemsSoFar({ schema, plain }: Signature, args: unknown): Problem[] {
  const masked = mask(args);
  if (masked === LATER) return [{ field: "", reason: "give a plain object; its fields may be Outputs" }];
  const tooLate = plain
    .flatMap((field) => withElements(field, masked))
    .filter((field) => valueAt(masked, field.split(".")) === LATER);
  // An Output in place of a list is one mistake, not one for each element.
  const outermost = tooLate.filter((field) => !tooLate.some((other) => field.startsWith(`${other}.`)));
  const issues = (schema.safeParse(masked).error?.issues ?? []).filter(
    (issue) => issue.code === "unrecognized_keys" || !holdsLater(valueAt(masked, issue.path)),
  );
  return [
    ...outermost.map((field) => ({ field: field.replace(/\.(\d+)/g, "[$1]"), reason: NOT_PLAIN })),
    ...problemsOf(issues),
  ];
}

/** In a path, `list.*` stands for the list and each of its elements. */
function withElements(field: string, args: unknown): string[] {
  const at = field.indexOf(".*");
  if (at < 0) return [field];
  const [list, rest] = [field.slice(0, at), field.slice(at + ".*".length)];
  const elements = valueAt(args, list.split("."));
  const inner = (_: unknown, index: number): string[] => [
    `${list}.${index}`,
    ...withElements(`${list}.${index}${rest}`, args),
  ];
  return [...new Set([list, ...(Array.isArray(elements) ? elements.flatMap(inner) : [])])];
}

/** A copy in which `replace` has had each Output and promise. */
export function mapPending(
  value: unknown,
  replace: (pending: object, path: Path) => unknown,
  path: Path = [],
): unknown {
  if (isPending(value)) return replace(value as object, path);
  if (Array.isArray(value)) return value.map((inner, index) => mapPending(inner, replace, [...path, index]));
  if (!isData(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [key, mapPending(inner, replace, [...path, key])]),
  );
}

/** As Pulumi would send it: without the keys that are undefined, and with null for such an element of a list. */
function mask(value: unknown): unknown {
  if (isPending(value) || (isObject(value) && !isData(value))) return LATER;
  if (Array.isArray(value)) return value.map((inner) => mask(inner) ?? null);
  if (!isObject(value)) return value;
  const given = Object.entries(value).filter(([, inner]) => inner !== undefined);
  return Object.fromEntries(given.map(([key, inner]) => [key, mask(inner)]));
}

function valueAt(root: unknown, path: Path): unknown {
  return path.reduce((value, key) => (isObject(value) ? value[key] : value === LATER ? LATER : undefined), root);
}

function holdsLater(value: unknown): boolean {
  return value === LATER || (isObject(value) && Object.values(value).some(holdsLater));
}

function isObject(value: unknown): value is Record<PropertyKey, unknown> {
  return typeof value === "object" && value !== null;
}

/** Not one of Pulumi's own objects, which a trigger may be. */
export function isData(value: unknown): value is object {
  const { Resource, asset } = pulumi;
  return isObject(value) && ![Resource, asset.Asset, asset.Archive].some((kind) => kind.isInstance(value));
}
