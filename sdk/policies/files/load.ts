/** The one loader of KubeArmor's policies from files. It is synchronous, so that a component's constructor can call it. */
import { isDeepStrictEqual } from "node:util";
import { displayName } from "../../audit/text-file.ts";
import { InputError } from "../../model/errors.ts";
import { displaces } from "../../model/security-policy/effects.ts";
import { listSome, plural, printable } from "../../model/wording.ts";
import { isRecord } from "../../rules/field.ts";
import { POD_POLICY } from "../../rules/policies/kinds.ts";
import { type FilePolicy, movedTo, policyOf, violationsOf } from "./check.ts";
import { readPolicyFiles, type Written } from "./read.ts";

export interface LoadOptions {
  /** Each KubeArmorPolicy is made once for each of these, in place of its own namespace. */
  namespaces?: readonly string[];
  /** For a KubeArmorPolicy that names none. Without it, that is an error. */
  defaultNamespace?: string;
  /** The text of the file "-". */
  standardInput?: string;
}

export interface LoadedPolicy {
  policy: FilePolicy;
  /** "FILE:LINE". */
  place: string;
}

export interface LoadedPolicies {
  policies: LoadedPolicy[];
  /** What was passed over, and the like. */
  notes: string[];
  /** What the rules on policies warn of, each once. */
  warnings: string[];
}

/** Counting one for each namespace. */
export const MOST_POLICIES = 10_000;
const MOST_PROBLEMS = 200;

/** Undefined stands for a kind that has no namespace, and for a policy that lacks one. */
function namespacesOf({ subject }: Written, { namespaces, defaultNamespace }: LoadOptions): (string | undefined)[] {
  if (subject.type !== POD_POLICY) return [undefined];
  if (namespaces?.length) return [...new Set(namespaces)];
  const { metadata } = subject.body.raw as Record<string, unknown>;
  // A value of another type is left for the schema to refuse.
  return [((isRecord(metadata) && metadata.namespace) as string) || defaultNamespace];
}

function refuse(problems: string[]): never {
  const shown = problems.slice(0, MOST_PROBLEMS).map((problem) => `  ${printable(problem)}`);
  const more =
    problems.length > MOST_PROBLEMS ? [`  and ${plural(problems.length - MOST_PROBLEMS, "more problem")}`] : [];
  throw new InputError([`The policy files have ${plural(problems.length, "problem")}:`, ...shown, ...more].join("\n"));
}

/** A cluster keeps one policy of each name. To give the same one twice loses nothing. */
function distinct(loaded: LoadedPolicy[]): { policies: LoadedPolicy[]; clashes: string[] } {
  const byName = Map.groupBy(
    loaded,
    ({ policy: { kind, metadata } }) => `${kind}/${metadata.namespace}/${metadata.name}`,
  );
  const groups = [...byName.values()] as [LoadedPolicy, ...LoadedPolicy[]][];
  const clashes = groups.flatMap(([first, ...others]) =>
    others
      .filter(({ policy }) => !isDeepStrictEqual(policy.spec, first.policy.spec))
      .map(
        ({ policy, place }) =>
          `${place}: the ${policy.kind} at ${first.place} is named ${policy.metadata.name} too, so one would replace ` +
          "the other. Rename one, or leave it out.",
      ),
  );
  return { policies: groups.map(([first]) => first), clashes: [...new Set(clashes)] };
}

function namesakes(policies: LoadedPolicy[]): string[] {
  return [...Map.groupBy(policies, ({ policy }) => policy.metadata.name).values()].flatMap((group) => {
    const wide = group.find(({ policy }) => policy.kind === "KubeArmorClusterPolicy");
    const other = wide && group.find(({ policy }) => displaces(policy, wide.policy));
    if (!other) return [];
    return `${wide.place}: the KubeArmorPolicy at ${other.place} has the same name, so the agent would keep only one. Rename one.`;
  });
}

function notesOn(policies: LoadedPolicy[], otherKinds: string[], { namespaces }: LoadOptions): string[] {
  const wider = namespaces?.length ? policies.filter(({ policy }) => !policy.metadata.namespace) : [];
  return [
    otherKinds.length > 0 &&
      `Passed over, as no policy of KubeArmor's: ${plural(otherKinds.length, "object")} (${listSome([...new Set(otherKinds)])}).`,
    wider.length > 0 &&
      "A cluster, host or network policy goes by its own selector, whichever namespaces are named: " +
        `${listSome(wider.map(({ place }) => place))}.`,
  ].filter((note) => note !== false);
}

/**
 * The policies in these files, folders and globs, in the order in which they stand there.
 *
 * @throws InputError that has every problem, each with its file and line.
 */
export function loadPolicies(files: readonly string[], options: LoadOptions = {}): LoadedPolicies {
  const { written, otherKinds, problems } = readPolicyFiles(files, options.standardInput);
  const named = listSome(files.map(displayName));
  if (written.reduce((count, each) => count + namespacesOf(each, options).length, 0) > MOST_POLICIES) {
    throw new InputError(
      `${named}: comes to over ${MOST_POLICIES.toLocaleString("en-US")} policies, counting one for each namespace. ` +
        "Split the set, or use a KubeArmorClusterPolicy for what many namespaces share.",
    );
  }
  const warned: { message: string; place: string }[] = [];
  const loaded = written.flatMap((each): LoadedPolicy[] => {
    const subjects = namespacesOf(each, options).map((namespace) => movedTo(namespace, each.subject));
    const violations = subjects.slice(0, 1).flatMap(violationsOf);
    for (const { severity, path, message } of violations) {
      if (severity === "block") problems.push(`${each.placeOf(path)}: ${message}`);
      else warned.push({ message, place: each.placeOf(path) });
    }
    if (violations.some(({ severity }) => severity === "block")) return [];
    return subjects.map((subject) => ({ policy: policyOf(subject), place: each.placeOf() }));
  });
  const { policies, clashes } = distinct(loaded);
  const all = [...problems, ...clashes, ...namesakes(policies)];
  if (all.length > 0) refuse(all);
  // A renderer that failed leaves an empty folder, and an empty set would delete every policy.
  if (policies.length === 0) {
    throw new InputError(
      `${named}: holds no KubeArmor policy. In a folder, only .yaml, .yml and .json files are read.`,
    );
  }
  const warnings = [...Map.groupBy(warned, ({ message }) => message)].map(([message, group]) =>
    printable(`${listSome(group.map(({ place }) => place))}: ${message}`),
  );
  return { policies, notes: notesOn(policies, otherKinds, options), warnings };
}
