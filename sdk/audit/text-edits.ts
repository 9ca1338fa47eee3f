import { isCollection, isMap, isNode, isScalar, isSeq, type Node, type Pair, type YAMLMap, type YAMLSeq } from "yaml";
import type { PatchOperation } from "../model/finding.ts";
import type { Path } from "../rules/field.ts";
import { keysOf } from "../rules/fixes/patch.ts";

/** Puts `text` in place of the characters from `start` up to `end`. */
export interface TextEdit {
  start: number;
  end: number;
  text: string;
}

/** A document as it is written. */
export interface Syntax {
  /** The text of the whole file. */
  text: string;
  root: unknown;
}

export const pairAt = (map: YAMLMap, key: string | number): Pair | undefined =>
  map.items.findLast((pair) => isScalar(pair.key) && pair.key.value === key);

/** The collection at `keys`. Undefined past an alias or an anchor, where an edit would reach other places too. */
function descend(root: unknown, keys: readonly string[]): Node | undefined {
  const own = (node: unknown): Node | undefined => (isCollection(node) && !node.anchor ? node : undefined);
  return keys.reduce<Node | undefined>(
    (node, key) => own(isMap(node) ? pairAt(node, key)?.value : isSeq(node) && node.items[Number(key)]),
    own(root),
  );
}

const startOf = (node: unknown): number => (isNode(node) ? (node.range?.[0] ?? 0) : 0);

/** Where a node's last value ends. The parser's own range also covers the comments and line breaks after a block. */
function endOf(node: unknown, text: string): number {
  if (isCollection(node) && !node.flow) {
    const last = node.items.at(-1);
    return endOf(isMap(node) ? ((last as Pair).value ?? (last as Pair).key) : last, text);
  }
  let end = isNode(node) ? (node.range?.[1] ?? 0) : 0;
  while (/\s/.test(text[end - 1] ?? "")) end--;
  return end;
}

/** A line break and the indentation that bring the next line to the column of `offset`. */
function newLineAt(offset: number, text: string): string {
  const start = text.lastIndexOf("\n", offset) + 1;
  return `${text[start - 2] === "\r" ? "\r\n" : "\n"}${" ".repeat(offset - start)}`;
}

const insert = (at: number, text: string): TextEdit => ({ start: at, end: at, text });

function inMap(map: YAMLMap, key: string, json: string, text: string): TextEdit | undefined {
  const pair = pairAt(map, key);
  if (pair) {
    const start = endOf(pair.key, text);
    const end = Math.max(endOf(pair.value, text), text.indexOf(":", start) + 1);
    return isNode(pair.value) && pair.value.anchor ? undefined : { start, end, text: `: ${json}` };
  }
  if (map.flow) return insert(startOf(map) + 1, `"${key}": ${json}${map.items.length > 0 ? ", " : ""}`);
  const first = startOf(map.items[0]?.key);
  return insert(first, `${key}: ${json}${newLineAt(first, text)}`);
}

function appended(list: YAMLSeq, values: unknown[], text: string): TextEdit {
  const items = values.map((value) => JSON.stringify(value));
  if (list.items.length === 0) return insert(startOf(list) + 1, items.join(", "));
  const separator = list.flow ? ", " : `${newLineAt(startOf(list), text)}- `;
  return insert(endOf(list.items.at(-1), text), items.map((item) => separator + item).join(""));
}

/** The edit of one field, or of the operations that append to one list. */
function editOf(path: string, operations: PatchOperation[], { text, root }: Syntax, base: Path): TextEdit | undefined {
  const keys = [...base.map(String), ...keysOf(path)];
  const key = keys.pop() ?? "";
  const parent = descend(root, keys);
  const values = operations.map(({ value }) => value);
  if (isSeq(parent) && key === "-") return appended(parent, values, text);
  return isMap(parent) ? inMap(parent, key, JSON.stringify(values[0]), text) : undefined;
}

/**
 * A patch of the object at `base`, as edits that leave the rest of the text as it is. New values are written as JSON,
 * which YAML reads too. Undefined where that cannot be done: at an anchor, or to remove an item.
 */
export function textEdits(syntax: Syntax, base: Path, patch: readonly PatchOperation[]): TextEdit[] | undefined {
  const byPath = Map.groupBy(
    patch.filter(({ op }) => op !== "test"),
    ({ path }) => path,
  );
  const edits = [...byPath].map(([path, operations]) => editOf(path, operations, syntax, base));
  return edits.every((edit) => edit !== undefined) ? edits.sort((a, b) => a.start - b.start) : undefined;
}
