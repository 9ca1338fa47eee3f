import {
  type Document as YamlDocument,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
  parseDocument,
} from "yaml";
import { InputError, messageOf } from "../model/errors.ts";
import type { Path } from "../rules/field.ts";
import { jsonLines } from "./json-lines.ts";
import { displayName, MEBIBYTE, readText } from "./text-file.ts";
import type { Syntax } from "./text-edits.ts";
import { findHazard } from "./yaml-hazards.ts";
import { isTooDense, MOST_VALUES } from "./yaml-size.ts";

export interface Document {
  file: string;
  value: unknown;
  /** The line of the value at `path`, or of its nearest parent. */
  lineOf(path: Path): number;
  /** Undefined for JSON that is large, or one value of several. */
  syntax(): Syntax | undefined;
}

// Repeated keys and aliases are left to findHazard, which takes linear time.
const OPTIONS = { merge: true, uniqueKeys: false, prettyErrors: false, logLevel: "silent" } as const;

/** Parsing YAML takes some 80 times its size in memory. */
const LARGEST_YAML = 16 * MEBIBYTE;

const HINTS: [RegExp, string][] = [
  [/^```/m, "remove the Markdown fences"],
  [/^[ \t]*\/[/*]/m, "JSON has no comments, and YAML's start with #"],
  [/\u00a0/, "look for no-break spaces, which pasting leaves"],
  [/\{\{/, "if this is a template, render it first"],
];

function hintFor(text: string): string {
  const hint = HINTS.find(([sign]) => sign.test(text))?.[1];
  return hint ? `; ${hint}` : "";
}

/** A field begins at its key, and an item of a list at its value. */
function memberOf(node: unknown, key: string | number): { start?: unknown; value?: unknown } {
  if (isSeq(node)) return { start: node.items[Number(key)], value: node.items[Number(key)] };
  const pair = isMap(node) ? node.items.findLast((pair) => isScalar(pair.key) && pair.key.value === key) : undefined;
  return { start: pair?.key, value: pair?.value };
}

function offsetOf(document: YamlDocument, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const key of path) {
    const { start, value } = memberOf(isAlias(node) ? node.resolve(document) : node, key);
    if (!isNode(start)) break;
    offset = start.range?.[0] ?? offset;
    node = value;
  }
  return offset;
}

function parseYaml(file: string, text: string): Document[] {
  if (text.length > LARGEST_YAML) {
    throw new InputError(
      `${file}: is larger than ${LARGEST_YAML / MEBIBYTE} MiB and not JSON; split it into several files`,
    );
  }
  if (isTooDense(text)) {
    throw new InputError(
      `${file}: has over ${MOST_VALUES.toLocaleString("en-US")} values or lines; split it into several files`,
    );
  }
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line;
  const broken = (offset: number, problem: string): InputError =>
    new InputError(`${file}:${lineAt(offset)}: ${problem}`);
  const documents = parseAllDocuments(text, { ...OPTIONS, lineCounter });
  const zero = text.indexOf("\0");
  if (zero >= 0) throw broken(zero, "is not text in UTF-8 or UTF-16");
  return documents.map((document) => {
    const [error] = document.errors;
    // The parser's messages can quote the file, and a manifest may hold a Secret.
    if (error)
      throw broken(error.pos[0], `is not valid YAML or JSON: ${error.message.replace(/:.*/s, "")}${hintFor(text)}`);
    try {
      const hazard = findHazard(document.contents);
      if (hazard) throw broken(hazard.offset, hazard.problem);
      const value: unknown = document.toJS({ maxAliasCount: -1 });
      return {
        file,
        value,
        lineOf: (path) => lineAt(offsetOf(document, path)),
        syntax: () => ({ text, root: document.contents }),
      };
    } catch (error) {
      throw error instanceof InputError ? error : broken(document.range[0], `is not valid YAML: ${messageOf(error)}`);
    }
  });
}

/** Far quicker than YAML on an exported stack. `jq` prints several values in a row, each from the start of a line. */
function parseJson(file: string, text: string): Document[] | undefined {
  if (!/^\s*[[{]/.test(text)) return undefined;
  let linesBefore = 0;
  let whole: Syntax | undefined;
  try {
    return text.split(/(?<=\}\r?\n)(?=\{)/).map((chunk) => {
      const before = linesBefore;
      linesBefore += chunk.split("\n").length - 1;
      const lineIn = jsonLines(chunk);
      const syntax = (): Syntax | undefined =>
        chunk === text && text.length <= MEBIBYTE
          ? (whole ??= { text, root: parseDocument(text, OPTIONS).contents })
          : undefined;
      return { file, value: JSON.parse(chunk) as unknown, lineOf: (path) => before + lineIn(path), syntax };
    });
  } catch {
    // It may be YAML in flow style. If not, that parser names the line.
    return undefined;
  }
}

/** The documents of a YAML or JSON text, less the empty ones. */
export function parseDocuments(file: string, text: string): Document[] {
  // Joining files leaves a byte order mark at the start of each, and old editors leave a lone CR.
  const plain = text.replace(/\r(?!\n)/g, "\n").replace(/^\uFEFF+/gm, "");
  return (parseJson(file, plain) ?? parseYaml(file, plain)).filter(
    ({ value }) => value !== null && value !== undefined,
  );
}

/**
 * Reads a file, or standard input for "-".
 *
 * @throws InputError that names the file and the line.
 */
export async function readDocuments(file: string): Promise<Document[]> {
  return parseDocuments(displayName(file), await readText(file));
}
