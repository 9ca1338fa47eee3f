/** What an enforcer cannot be given. */
import { flatten } from "../../model/security-policy/flatten.ts";
import { BPF_MAP_ENTRIES, bpfEntries } from "../../kubearmor/unenforced.ts";
import { excerpt } from "../../model/wording.ts";
import { type ProgramList, toPolicy } from "./list.ts";

const LONGEST_PATH = 199;
/** AppArmor would read these as a pattern, or as the end of the path. */
const NOT_LITERAL = /["\\[\]{}*+?$|^\p{Cc}]/u;
/** BPF-LSM marks a list of programs and one of files with an entry each. */
const MARKS = 2;

const BY_FOLDER = "allow its folder under process.matchDirectories, with recursive: true, in its place";

/** Each is a sentence with the way out. */
export function pastLimits(list: ProgramList): string[] {
  const problems = [...list.programs.keys()].flatMap((path) => {
    const shown = excerpt(path, 80);
    if (NOT_LITERAL.test(path)) return [`AppArmor cannot be given the path ${shown}; ${BY_FOLDER}.`];
    return Buffer.byteLength(path) > LONGEST_PATH
      ? [`${shown} is longer than ${LONGEST_PATH} bytes; ${BY_FOLDER}.`]
      : [];
  });
  const entries = MARKS + bpfEntries(flatten(toPolicy({ ...list, facts: { ...list.facts, whole: true } }).spec));
  if (entries <= BPF_MAP_ENTRIES) return problems;
  const wayOut = "allow folders under process.matchDirectories in place of their programs, or split the container";
  return [...problems, `It takes ${entries} entries, and a container may have ${BPF_MAP_ENTRIES}; ${wayOut}.`];
}
