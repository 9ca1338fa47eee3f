/**
 * What a suspended policy must go on permitting. The Allow rules of all of a pod's policies make one list, and can be
 * exceptions to another policy's Block rules, so to drop them could make the pod stricter. Where that is so they stay,
 * beside a rule that allows all else of their kind, which keeps them from being a list.
 */
import type { Original, SuspensionRecord } from "../../kubearmor/suspensions.ts";
import { canBlock } from "../../model/security-policy/effects.ts";
import {
  flatten,
  type FlatRule,
  type PolicyObject,
  type PolicySpec,
  sectionsOf,
} from "../../model/security-policy/flatten.ts";
import { EVERY_CAPABILITY, NO_FILE } from "../../model/suspension.ts";
import { refOf } from "./hold.ts";
import { mayOverlap } from "./overlap.ts";

/** With AppArmor, files and programs are one list. */
export type ListKind = "file" | "network" | "dns" | "capabilities";

type Rule = Pick<FlatRule, "section" | "by" | "target" | "action" | "recursive" | "source">;

export function listKindOf({ section, by }: Rule): ListKind | undefined {
  if (section === "process" || section === "file") return "file";
  if (section === "network") return by === "domain" ? "dns" : "network";
  return section === "capabilities" ? section : undefined;
}

export const allowRules = <R extends Rule>(rules: R[]): R[] =>
  rules.filter((rule) => rule.action === "Allow" && listKindOf(rule));

/** No rule matches every name that is looked up. */
const ALL_ELSE: Record<ListKind, Rule[]> = {
  file: (["process", "file"] as const).map((section) => ({
    section,
    by: "dir",
    target: "/",
    recursive: true,
    action: "Allow",
  })),
  network: [{ section: "network", by: "protocol", target: "all", action: "Allow" }],
  capabilities: [{ section: "capabilities", by: "capability", target: EVERY_CAPABILITY.join(","), action: "Allow" }],
  dns: [],
};

/** The text that every path of a rule begins with. */
const stemOf = ({ by, target }: Rule): string => (by === "execname" ? "" : target.replace(/^"|[*?[{\\].*/gs, ""));

/** An Allow rule outranks a Block rule if it is as close or closer, or with a source whenever they meet. */
function excepts(allow: Rule, block: Rule): boolean {
  if (listKindOf(allow) !== listKindOf(block)) return false;
  if (listKindOf(allow) !== "file") return true;
  const name = ({ target }: Rule): string | undefined => target.split("/").at(-1);
  if (block.by === "execname" && allow.source === undefined) return name(allow) === block.target;
  const [own, other] = [stemOf(allow), stemOf(block)];
  return own.startsWith(other) || ((allow.source !== undefined || allow.by === "execname") && other.startsWith(own));
}

/** Those of a policy's rules that its pods need beside the rules of `others`, and what keeps those from being a list. */
function rulesToGrant(own: FlatRule[], others: FlatRule[]): Rule[] {
  const [allowed, listed, blocking] = [allowRules(own), allowRules(others), others.filter(canBlock)];
  const exceptions = allowed.filter((rule) => blocking.some((block) => excepts(rule, block)));
  const shared = [...listed, ...exceptions];
  // On AppArmor, a program that is the source of an Allow rule has a list of its own. BPF-LSM knows only one.
  const kept = allowed.filter((rule) =>
    shared.some(
      (other) =>
        listKindOf(other) === listKindOf(rule) &&
        (rule.source === undefined || rule.source === other.source || rule.by === "domain"),
    ),
  );
  const kinds = new Set(shared.map(listKindOf));
  const opened = [...new Set(allowed.flatMap((rule) => listKindOf(rule) ?? []))].filter((kind) => kinds.has(kind));
  // Such a program is outside the lists of all other programs, for as long as some rule has it as its source.
  const sources = own.flatMap((rule) => (rule.action !== "Audit" && listKindOf(rule) && rule.source) || []);
  const outside = listed.some((rule) => listKindOf(rule) !== "dns") ? [...new Set(sources)] : [];
  return [
    // A program's rule on the root takes the place of the one that allows all else.
    ...kept.map((rule) => (rule.section === "file" && rule.target === "/" ? { ...rule, recursive: true } : rule)),
    ...opened.flatMap((kind) => ALL_ELSE[kind]),
    ...outside.map((source): Rule => ({ section: "file", by: "path", target: NO_FILE, action: "Block", source })),
  ];
}

/** The rules in AppArmor's own language, less those that deny. Of a text that has profiles in it, none can be told. */
function nativeGrants(text = ""): string | undefined {
  const bare = text.replace(/(?:^|\s)#(?!include).*$/gm, "").replace(/\r/g, "");
  if (/(?:^|\s)[{}](?:\s|$)/.test(bare)) return undefined;
  const statements = bare.split(/(?<=,)[ \t]*\n/).map((statement) => statement.trim());
  return statements.filter((statement) => statement && !/(?:^|[\s,])deny\s/.test(statement)).join("\n") || undefined;
}

/** Without the qualifiers, by which an Allow rule denies on BPF-LSM. */
function entryOf({ by, target, action, recursive, source }: Rule, kind: PolicyObject["kind"]): object {
  const needsSources = kind === "KubeArmorHostPolicy" && (by === "protocol" || by === "capability");
  const fromSource = source === undefined ? needsSources && [] : [{ path: source }];
  return { [by]: target, ...(recursive && { recursive }), ...(fromSource && { fromSource }), action };
}

const specOf = (rules: Rule[], kind: PolicyObject["kind"]): PolicySpec =>
  sectionsOf(rules.map((rule) => ({ section: rule.section, by: rule.by, entry: entryOf(rule, kind) })));

export const policyOf = ({ policy }: SuspensionRecord, { kind, name, spec }: Original): PolicyObject => ({
  kind,
  metadata: { ...refOf(policy), name },
  spec,
});

/** The records, with the least grants that they need beside `inForce`, the policies that are not suspended. */
export function withGrants(records: readonly SuspensionRecord[], inForce: readonly PolicyObject[]): SuspensionRecord[] {
  const suspended = records.flatMap((record) =>
    record.originals.map((original) => {
      const policy = policyOf(record, original);
      const others = inForce.filter((other) => mayOverlap(policy, other)).flatMap(({ spec }) => flatten(spec));
      return { original, policy, own: flatten(policy.spec), others, granted: [] as Rule[] };
    }),
  );
  // What one is granted is a list to the next. Grants only grow, so this ends.
  for (let isGrowing = true; isGrowing;) {
    isGrowing = false;
    for (const each of suspended) {
      const neighbours = suspended.filter((other) => other !== each && mayOverlap(each.policy, other.policy));
      const theirs = neighbours.flatMap(({ granted }) => allowRules(granted).map((rule) => ({ ...rule, field: "" })));
      const granted = rulesToGrant(each.own, [...each.others, ...theirs]);
      isGrowing ||= granted.length > each.granted.length;
      each.granted = granted;
    }
  }
  const granted = new Map(suspended.map((each) => [each.original, each.granted]));
  const complete = (original: Original): Original => {
    const { kind, name, spec } = original;
    const apparmor = nativeGrants(spec.apparmor);
    const grants = { ...specOf(granted.get(original) ?? [], kind), ...(apparmor && { apparmor }) };
    return { kind, name, spec, ...(Object.keys(grants).length > 0 && { grants }) };
  };
  return records.map((record) => ({ ...record, originals: record.originals.map(complete) }));
}
