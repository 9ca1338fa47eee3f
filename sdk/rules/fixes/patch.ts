import type { PatchOperation } from "../../model/finding.ts";
import type { Field, Path } from "../field.ts";

/** Our paths hold only Kubernetes' own field names and indexes, so no key needs escaping. */
export const pointerTo = (path: Path): string => path.map((key) => `/${key}`).join("");
export const keysOf = (pointer: string): string[] => pointer.split("/").slice(1);

export function set(field: Field, value: unknown): PatchOperation {
  return { op: field.given ? "replace" : "add", path: pointerTo(field.path), value };
}

export function remove(field: Field): PatchOperation {
  return { op: "remove", path: pointerTo(field.path) };
}

/** Adds `items` to the list at `keys` under `parent`, making whatever is absent on the way. */
export function append(parent: Field, keys: readonly string[], items: readonly unknown[]): PatchOperation[] {
  const [key, ...rest] = keys;
  const nested = (): unknown => keys.reduceRight<unknown>((value, name) => ({ [name]: value }), items);
  if (!parent.given) return [set(parent, nested())];
  if (key !== undefined) return append(parent.at(key), rest, items);
  return items.map((value) => ({ op: "add", path: pointerTo([...parent.path, "-"]), value }));
}

/** The same patch, for a value that holds its object at `path`. */
export function under(path: Path, patch: readonly PatchOperation[]): PatchOperation[] {
  return patch.map((operation) => ({ ...operation, path: pointerTo(path) + operation.path }));
}

/** Looks inside a wrapper, such as that of a secret, and wraps the result again. */
export type Through = (value: unknown, edit: (content: unknown) => unknown) => unknown;

const directly: Through = (value, edit) => edit(value);

function edited(container: unknown, key: string, { op, value }: PatchOperation): unknown {
  if (Array.isArray(container)) {
    const index = key === "-" ? container.length : Number(key);
    return container.toSpliced(index, op === "add" ? 0 : 1, ...(op === "remove" ? [] : [value]));
  }
  return { ...(container as object), [key]: value };
}

/**
 * Applies a patch that a rule made for this very value, so its tests hold and it removes only items of lists. Only the
 * containers on an edit's path are copied: all else, unknown values and secrets included, stays the same object.
 */
export function applyPatch<T>(value: T, patch: readonly PatchOperation[], through = directly): T {
  const descend = (node: unknown, [key = "", ...rest]: string[], operation: PatchOperation): unknown =>
    through(node, (container) => {
      const child = (container as Record<string, unknown>)[key];
      if (rest.length > 0)
        return edited(container, key, { ...operation, op: "replace", value: descend(child, rest, operation) });
      const value = operation.op === "replace" ? through(child, () => operation.value) : operation.value;
      return edited(container, key, { ...operation, value });
    });
  return patch
    .filter(({ op }) => op !== "test")
    .reduce<unknown>((node, operation) => descend(node, keysOf(operation.path), operation), value) as T;
}
