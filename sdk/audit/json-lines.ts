import { createRequire } from "node:module";
import type * as jsonc from "jsonc-parser";
import { LineCounter } from "yaml";
import { InputError } from "../model/errors.ts";
import type { Path } from "../rules/field.ts";

const require = createRequire(import.meta.url);

/** Whether an object in valid JSON has a key twice, which `JSON.parse` hides. Every file is asked, so it builds no tree. */
export function hasRepeatedKey(text: string): boolean {
  const open: Set<string>[] = [];
  for (const [token, quoted, colon] of text.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]/g)) {
    if (token === "{") open.push(new Set());
    else if (token === "}") open.pop();
    else if (quoted && colon) {
      const key = quoted.includes("\\") ? (JSON.parse(quoted) as string) : quoted.slice(1, -1);
      if (open.at(-1)?.has(key)) return true;
      open.at(-1)?.add(key);
    }
  }
  return false;
}

export function countLines(text: string): LineCounter {
  const lines = new LineCounter();
  for (const { index } of `\n${text}`.matchAll(/\n/g)) lines.addNewLine(index);
  return lines;
}

/**
 * Finds the line of the value at a path in valid JSON, or of its nearest parent. A YAML parser would take far more
 * memory.
 */
export function jsonLines(file: string, text: string): (path: Path) => number {
  let lines: LineCounter | undefined;
  let root: jsonc.Node | undefined;
  return (path) => {
    // Most files have no finding, and are spared both the library and the tree.
    const { parseTree, findNodeAtLocation } = require("jsonc-parser") as typeof jsonc;
    lines ??= countLines(text);
    try {
      root ??= parseTree(text);
    } catch {
      throw new InputError(`${file}: is nested too deeply`);
    }
    let node = root as jsonc.Node;
    for (const key of path) {
      const child = findNodeAtLocation(node, [node.type === "array" ? Number(key) : String(key)]);
      if (!child) break;
      node = child;
    }
    // A field begins at its key.
    return lines.linePos((node.parent?.type === "property" ? node.parent : node).offset).line;
  };
}
