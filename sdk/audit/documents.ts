import {
  type Document as YamlDocument,
  isAlias,
  isMap,
  isNode,
  isSeq,
  LineCounter,
  parseAllDocuments,
  parseDocument,
  type ScalarTag,
} from "yaml";
import { InputError, messageOf } from "../model/errors.ts";
import type { Path } from "../rules/field.ts";
import type { RepeatedKey } from "../rules/policies/kinds.ts";
import { hasRepeatedKey, jsonLines } from "./json-lines.ts";
import { type Syntax, pairAt } from "./text-edits.ts";
import { displayName, MEBIBYTE, readText } from "./text-file.ts";
import { findHazard } from "./yaml-hazards.ts";
import { repeatsUnder } from "./yaml-repeats.ts";
import { isTooDense, MOST_VALUES } from "./yaml-size.ts";

export interface Document {
  file: string;
  value: unknown;
  /** The line of the value at `path`, or of its nearest parent. */
  lineOf(path: Path): number;
  /** The keys under `path` that are given twice with different values. Their paths begin there. */
  repeatedKeys(path: Path): RepeatedKey[];
  /** Undefined for JSON that is large, or one value of several. */
  syntax(): Syntax | undefined;
}

/** A document, or why it cannot be read. The others of its file still can. */
export type Parsed = Document | InputError;

// Repeated keys and aliases are left to findHazard, which takes linear time.
const OPTIONS = { merge: true, uniqueKeys: false, prettyErrors: false, logLevel: "silent" } as const;

/** Kubernetes reads a manifest as YAML 1.1, in which `yes` and `off` are booleans. Our own files are YAML 1.2. */
export type Dialect = "manifest" | "own";

const OLD_BOOLEANS: ScalarTag = {
  tag: "tag:yaml.org,2002:bool",
  default: true,
  test: /^(?:[yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF)$/,
  resolve: (text) => /^(?:y|on)/i.test(text),
};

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
  const pair = isMap(node) ? pairAt(node, key) : undefined;
  return { start: pair?.key, value: pair?.value };
}

/** The node at `path` and where it begins, or else its nearest parent. */
function placeOf(document: YamlDocument, path: Path): { node: unknown; offset: number } {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const key of path) {
    const { start, value } = memberOf(isAlias(node) ? node.resolve(document) : node, key);
    if (!isNode(start)) break;
    offset = start.range?.[0] ?? offset;
    node = value;
  }
  return { node, offset };
}

function parseYaml(file: string, text: string, dialect: Dialect, linesBefore = 0): Parsed[] {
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
  const lineAt = (offset: number): number => linesBefore + lineCounter.linePos(offset).line;
  const broken = (offset: number, problem: string): InputError =>
    new InputError(`${file}:${lineAt(offset)}: ${problem}`);
  const customTags = dialect === "manifest" ? [OLD_BOOLEANS] : [];
  const documents = parseAllDocuments(text, { ...OPTIONS, customTags, lineCounter });
  const zero = text.indexOf("\0");
  if (zero >= 0) throw broken(zero, "is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8");
  return documents.map((document): Parsed => {
    const [error] = document.errors;
    // The parser's messages can quote the file, and a manifest may hold a Secret.
    if (error)
      return broken(error.pos[0], `is not valid YAML or JSON: ${error.message.replace(/:.*/s, "")}${hintFor(text)}`);
    try {
      const hazard = findHazard(document.contents);
      if (hazard) return broken(hazard.offset, hazard.problem);
      const value: unknown = document.toJS({ maxAliasCount: -1 });
      return {
        file,
        value,
        lineOf: (path) => lineAt(placeOf(document, path).offset),
        repeatedKeys: (under) =>
          repeatsUnder(placeOf(document, under).node, document).map(({ path, offset }) => ({
            path,
            lostLine: lineAt(offset),
          })),
        syntax: () => (linesBefore === 0 ? { text, root: document.contents } : undefined),
      };
    } catch (error) {
      return broken(document.range[0], `is not valid YAML: ${messageOf(error)}`);
    }
  });
}

/** `jq` prints several values in a row, each from the start of a line. Undefined if the text is not JSON. */
function jsonValues(text: string): { chunk: string; value: unknown }[] | undefined {
  if (!/^\s*[[{]/.test(text)) return undefined;
  try {
    return text.split(/(?<=\}\r?\n)(?=\{)/).map((chunk) => ({ chunk, value: JSON.parse(chunk) as unknown }));
  } catch {
    // It may be YAML in flow style. If not, that parser names the line.
    return undefined;
  }
}

/** `JSON.parse` is far quicker than the YAML parser on an exported stack. Undefined if the text is not JSON. */
function parseJson(file: string, text: string): Parsed[] | undefined {
  let linesBefore = 0;
  let whole: Syntax | undefined;
  return jsonValues(text)?.flatMap(({ chunk, value }): Parsed[] => {
    const before = linesBefore;
    linesBefore += chunk.split("\n").length - 1;
    // JSON is YAML too, and only that parser keeps both of two keys.
    if (hasRepeatedKey(chunk)) return parseYaml(file, chunk, "own", before);
    const lineIn = jsonLines(file, chunk);
    const syntax = (): Syntax | undefined =>
      chunk === text && text.length <= MEBIBYTE
        ? (whole ??= { text, root: parseDocument(text, OPTIONS).contents })
        : undefined;
    return [{ file, value, lineOf: (path) => before + lineIn(path), repeatedKeys: () => [], syntax }];
  });
}

/**
 * The documents of a YAML or JSON text, less the empty ones.
 *
 * @throws InputError for a text that is too large, or is none.
 */
export function parseDocuments(file: string, content: string, dialect: Dialect): Parsed[] {
  // Joining files leaves a byte order mark at the start of each, and old editors leave a lone CR.
  const text = content.replace(/\r(?!\n)/g, "\n").replace(/^\uFEFF+/gm, "");
  const parsed = parseJson(displayName(file), text) ?? parseYaml(displayName(file), text, dialect);
  return parsed.filter((each) => each instanceof InputError || (each.value !== null && each.value !== undefined));
}

/**
 * The same of a file. "-" is standard input.
 *
 * @throws InputError that names the file and the line.
 */
export async function readDocuments(file: string, dialect: Dialect = "own"): Promise<Document[]> {
  return parseDocuments(file, await readText(file), dialect).map((each) => {
    if (each instanceof InputError) throw each;
    return each;
  });
}
