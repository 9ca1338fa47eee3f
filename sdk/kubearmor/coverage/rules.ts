/** What a policy's rules do under one enforcer, and what those that have reached a container come to. */
import type { Level } from "../../model/coverage.ts";
import { canBeAudited, canBlock, socketsOf } from "../../model/security-policy/effects.ts";
import { flatten, type FlatRule, visibilityFor } from "../../model/security-policy/flatten.ts";
import type { Postures } from "../../model/security-policy/namespace-settings.ts";
import { EVERY_CAPABILITY, NO_FILE } from "../../model/suspension.ts";
import type { StoredPolicy } from "../install/installed.ts";
import { asEnforced } from "../unenforced.ts";

export type Enforcer = "apparmor" | "bpf";

/** The posture that decides what becomes of all that an Allow list leaves out. */
export function postureFor({ section }: FlatRule): keyof Postures | undefined {
  if (section === "process" || section === "file") return "file";
  return section === "network" || section === "capabilities" ? section : undefined;
}

const NATIVE_DENIAL = /(?:^|,)\s*(?:audit\s+)?deny\s/m;
/** AppArmor's own text can allow every program, beside an Allow list that does not. */
const NATIVE_ANY_PROGRAM = /(?:^|,)\s*(?:(?:audit|allow)\s+)*(?:file\s*,|(?:file\s+)?"?\/\*\*"?\s+\w*x)/m;

/** Whether the rule denies something by itself, whatever the posture. `native` is its policy's `apparmor` text. */
function denies(rule: FlatRule, enforcer: Enforcer, native = ""): boolean {
  if (rule.section === "apparmor") return NATIVE_DENIAL.test(native);
  return enforcer === "bpf" ? canBlock(rule) : rule.action === "Block";
}

export interface Effects {
  policy: StoredPolicy;
  /** The Block and Allow rules that the enforcer takes, and those that it ignores. */
  enforced: FlatRule[];
  ignored: FlatRule[];
  audits: FlatRule[];
  /** The entries of Allow lists. */
  listed: FlatRule[];
  /** The rules that deny something by themselves. */
  denials: FlatRule[];
  anyProgram: boolean;
}

export function effectsOf(policy: StoredPolicy, enforcer: Enforcer, version?: string): Effects {
  const all = flatten(policy.spec).filter(({ target }) => target !== NO_FILE);
  const taken = all.flatMap((rule) => asEnforced(rule, enforcer, version) ?? []);
  const enforced = taken.filter(({ action }) => action !== "Audit");
  const native = enforcer === "apparmor" ? policy.spec.apparmor : undefined;
  return {
    policy,
    enforced,
    ignored: all.filter((rule) => !asEnforced(rule, enforcer, version)),
    audits: taken.filter(({ action }) => action === "Audit"),
    listed: enforced.filter((rule) => rule.action === "Allow" && postureFor(rule) !== undefined),
    denials: enforced.filter((rule) => denies(rule, enforcer, native)),
    anyProgram: NATIVE_ANY_PROGRAM.test(native ?? ""),
  };
}

function allowsEverything({ by, target, recursive, source, readOnly, ownerOnly }: FlatRule): boolean {
  if (source !== undefined || readOnly || ownerOnly) return false;
  if (by === "dir") return target === "/" && recursive === true;
  return (by === "pattern" && target === "/**") || (by === "protocol" && target === "all");
}

const leavesNothingOut = (list: FlatRule[]): boolean =>
  list.some(allowsEverything) || EVERY_CAPABILITY.every((name) => list.some(({ target }) => target === name));

export interface InForce {
  enforcer: Enforcer;
  /** Some rule denies by itself. */
  denies: boolean;
  /** The Allow rules whose posture denies the rest. */
  listed: FlatRule[];
  anyProgram: boolean;
}

/** Undefined if they block nothing. */
export function blockingLevel({ enforcer, denies, listed, anyProgram }: InForce): Level | undefined {
  const lists = Map.groupBy(listed, ({ section, by }) => (by === "domain" ? "dns" : section));
  const isOpen = (kind: "process" | "file"): boolean => lists.get(kind)?.some(allowsEverything) ?? false;
  const runsAnything = anyProgram || isOpen("process");
  if (lists.has("process") && !runsAnything) return "least-privilege";
  lists.delete("process");
  // With AppArmor, files and programs are one list: allowing either leaves out the rest of both.
  const isJoined = enforcer === "apparmor" && listed.some((rule) => postureFor(rule) === "file");
  const leavesOut = isJoined && !anyProgram && !(runsAnything && isOpen("file"));
  if (anyProgram) lists.delete("file");
  return denies || leavesOut || !lists.values().every(leavesNothingOut) ? "blocking" : undefined;
}

/** The agent's monitor files these system calls under `capabilities`, and the others that a rule can name under `file`. */
const PRIVILEGED_CALLS = ["setuid", "setgid", "ptrace", "mount", "umount"];

/** Whether the agent would raise an alert for what the rule is about, where it has this visibility. */
export function isHeard(rule: FlatRule, visibility: readonly string[]): boolean {
  const { section, by, target } = rule;
  if (section === "presets") return true;
  if (section === "syscalls") {
    return target
      .split(",")
      .some((call) => visibility.includes(PRIVILEGED_CALLS.includes(call) ? "capabilities" : "file"));
  }
  const kind = socketsOf(rule).length > 0 ? "network" : visibilityFor(rule);
  return (canBeAudited(rule) || by === "pattern" || by === "domain") && visibility.includes(kind ?? "");
}
