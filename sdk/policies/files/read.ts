/** Finds KubeArmor's policies among the objects of files, folders and globs. */
import { existsSync, globSync } from "node:fs";
import { parseDocuments } from "../../audit/documents.ts";
import { membersOf } from "../../audit/files.ts";
import { type Source, sourcesOf } from "../../audit/sources.ts";
import { displayName, MEBIBYTE, readFileText, STANDARD_INPUT } from "../../audit/text-file.ts";
import { InputError } from "../../model/errors.ts";
import { plural } from "../../model/wording.ts";
import type { Path } from "../../rules/field.ts";
import { MISNAMED_POLICY, POLICY_TYPES, type PolicySubject } from "../../rules/policies/kinds.ts";

export const MOST_FILES = 10_000;
export const MOST_TEXT = 32 * MEBIBYTE;

export interface Written {
  subject: PolicySubject;
  /** "FILE:LINE" of the policy, or of a field in it. */
  placeOf: (path?: Path) => string;
}

export interface Contents {
  written: Written[];
  /** The kind of each other object. */
  otherKinds: string[];
  problems: string[];
}

/** What a glob matches is taken as a folder's files are, so that `policies/*` may match a README. */
function expand(file: string): Source[] {
  const matches = /[*?[{]/.test(file) && !existsSync(file) ? globSync(file).sort() : [];
  return matches.length > 0 ? matches.map((match) => ({ file: match, found: true })) : [{ file, found: false }];
}

/** What `read` gives, or nothing, with its complaint added to `problems`. */
function attempt<Item>(file: string, problems: string[], read: () => Item[]): Item[] {
  try {
    return read();
  } catch (error) {
    if (error instanceof RangeError) problems.push(`${displayName(file)}: is nested too deeply to be a policy`);
    else if (error instanceof InputError) problems.push(error.message);
    else throw error;
    return [];
  }
}

function contentsOf(source: Source, text: string): Contents {
  const contents: Contents = { written: [], otherKinds: [], problems: [] };
  const { written, otherKinds, problems } = contents;
  for (const document of attempt(source.file, problems, () => parseDocuments(source.file, text, "manifest"))) {
    if (document instanceof InputError) {
      problems.push(document.message);
      continue;
    }
    for (const { subject } of attempt(source.file, problems, () => membersOf(document, source))) {
      const placeOf = (path: Path = []): string => `${document.file}:${document.lineOf([...subject.path, ...path])}`;
      if ([...POLICY_TYPES, MISNAMED_POLICY].includes(subject.type)) written.push({ subject, placeOf });
      else otherKinds.push(subject.id.replace(/\/.*/s, ""));
    }
  }
  // A chart's template or an editor's settings may lie beside the policies, and need not be valid YAML.
  const isUnrelated = source.found && !/kubearmor/i.test(text.replaceAll("\0", ""));
  return isUnrelated ? { ...contents, problems: [] } : contents;
}

const tooMuch = (files: readonly string[], what: string): InputError =>
  new InputError(`${files.map(displayName).join(", ")}: holds over ${what}; name only the folders that hold policies`);

/** The limits are checked before anything is parsed. */
export function readPolicyFiles(files: readonly string[], standardInput = ""): Contents {
  const sources = [...sourcesOf(files.flatMap(expand)).take(MOST_FILES + 1)];
  if (sources.length > MOST_FILES) throw tooMuch(files, plural(MOST_FILES, "file"));
  const unread: string[] = [];
  const texts = new Map<Source, string>();
  let size = 0;
  for (const source of sources) {
    if (source instanceof InputError) {
      unread.push(source.message);
      continue;
    }
    const { file } = source;
    for (const text of attempt(file, unread, () => [file === STANDARD_INPUT ? standardInput : readFileText(file)])) {
      if ((size += text.length) > MOST_TEXT) throw tooMuch(files, `${MOST_TEXT / MEBIBYTE} MiB of YAML and JSON`);
      texts.set(source, text);
    }
  }
  const all = [...texts].map(([source, text]) => contentsOf(source, text));
  return {
    written: all.flatMap(({ written }) => written),
    otherKinds: all.flatMap(({ otherKinds }) => otherKinds),
    problems: [...unread, ...all.flatMap(({ problems }) => problems)],
  };
}
