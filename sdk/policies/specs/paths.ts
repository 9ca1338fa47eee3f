/** The files that a name in a spec may stand for. Only the image knows which, so the rules at hand are among the guesses. */
import { posix } from "node:path";
import type { FlatRule } from "../../model/security-policy/flatten.ts";
import { linkedProgramsOf, throughFolderLink } from "../../model/security-policy/links.ts";

/** What a runtime sets where the image does not. */
const DEFAULT_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
const SYSTEM_PATH = ["/usr/bin", "/bin"];

/** Every image that has one of these keeps it in /bin or /usr/bin. In Alpine each is a link to busybox. */
const UTILITIES = new Set(
  (
    "[ ash awk basename cat chmod chown cp cut date dirname echo env expr false find grep head hostname id kill ln ls " +
    "mkdir mktemp mv nc nice nohup pgrep pkill printf ps readlink rm sed seq sh sleep sort stat tail tar tee test " +
    "timeout touch tr true uname wc wget xargs"
  ).split(" "),
);

export interface Surroundings {
  /** What the spec adds to PATH. */
  searchPath: string[];
  rules: FlatRule[];
}

const withLinks = (paths: string[]): string[] => [
  ...new Set(paths.flatMap((path) => [path, throughFolderLink(path) ?? path])),
];

const namedByRules = (rules: FlatRule[], fits: (path: string) => boolean): string[] =>
  rules.flatMap(({ by, target, source }) => [by === "path" ? target : "", source ?? ""]).filter(fits);

/** Where it may be, under its own name. */
function placesOf(name: string, { searchPath, rules }: Surroundings): string[] {
  if (name.startsWith("/")) return withLinks([name]);
  const tail = `/${posix.normalize(name).replace(/^(?:\.\.\/)+/, "")}`;
  const named = namedByRules(rules, (path) => path.endsWith(tail));
  if (name.includes("/")) return [...named, tail];
  const folders = [...searchPath, ...(UTILITIES.has(name) || name === "bash" ? SYSTEM_PATH : DEFAULT_PATH)];
  return withLinks([...named, ...folders.map((folder) => posix.join(folder, name))]);
}

const inSystem = (names: string[]): string[] =>
  names.flatMap((name) => SYSTEM_PATH.map((folder) => `${folder}/${name}`));

/** python is a link to python3.12, and php-fpm to php-fpm8.2. */
const VERSIONED = /^(?:python|pip|php(?:-fpm)?|perl|ruby|lua|node)[\d.]*$/;

const linkNamesOf = (base: string): string[] => [
  ...linkedProgramsOf(base),
  ...(UTILITIES.has(base) ? ["busybox", "coreutils"] : []),
];

function linkTargetsOf(name: string, places: string[], rules: FlatRule[]): string[] {
  const base = posix.basename(name);
  const isInSystem = places.some((path) => SYSTEM_PATH.includes(posix.dirname(path)));
  const isVersion = (path: string): boolean => {
    const other = posix.basename(path);
    return other.startsWith(base) && /^\.?\d[\d.]*$/.test(other.slice(base.length));
  };
  return [
    ...inSystem(isInSystem ? linkNamesOf(base) : []),
    ...(VERSIONED.test(base) ? namedByRules(rules, isVersion) : []),
  ];
}

/** A quick test that clears most of a large set: false only of a rule that is about none of the name's paths. */
export function mayConcern(name: string): (rule: FlatRule) => boolean {
  const base = posix.basename(name);
  const names = [base, ...linkNamesOf(base)].map((each) => `/${each}`);
  const places = name.startsWith("/") ? [...withLinks([name]), ...inSystem([base])] : undefined;
  return ({ by, target }) => {
    if (by === "path") return names.some((each) => target.includes(each));
    return by !== "dir" || !places || places.some((path) => path.startsWith(target));
  };
}

/** A rule that blocks any of these may stop it. Few images link sh to bash, and many policies block bash, so that is left out. */
export function pathsAtRisk(name: string, surroundings: Surroundings): string[] {
  const places = placesOf(name, surroundings);
  return [...places, ...linkTargetsOf(name, places, surroundings.rules).filter((path) => !path.endsWith("/bash"))];
}

/** An Allow list that has any of these may let it run. An image's PATH can have any folder of programs. */
export function pathsPossible(name: string, surroundings: Surroundings): string[] {
  const places = placesOf(name, surroundings);
  const mayHoldIt = ({ by, target }: FlatRule): boolean =>
    by === "dir" &&
    !name.startsWith("/") &&
    (name.includes("/") || (!UTILITIES.has(name) && /\/\.?s?bin\/$/.test(target)));
  const inFolders = surroundings.rules.filter(mayHoldIt).map(({ target }) => target + posix.basename(name));
  return [...places, ...inFolders, ...linkTargetsOf(name, places, surroundings.rules)];
}
