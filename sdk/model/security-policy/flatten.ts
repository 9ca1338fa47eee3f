/** A policy as the flat list of rules that the agent makes of it. Nothing here loads zod. */
import type { ResourceType } from "../cluster.ts";
import { POLICY_GROUP, POLICY_KINDS, type PolicyKind } from "../installation.ts";
import type { Labels } from "../kubernetes.ts";
import type { SelectingPolicy } from "./selects.ts";

export type Action = "Allow" | "Audit" | "Block";

/** What holds when neither a rule, nor its section, nor its policy has an action. */
export const DEFAULT_ACTION: Action = "Block";

/** Each list of rules, by its section and name, with the fields of which one says what an entry is about. */
export const RULE_LISTS = [
  ["process", "matchPaths", ["execname", "path"]],
  ["process", "matchDirectories", ["dir"]],
  ["process", "matchPatterns", ["pattern"]],
  ["file", "matchPaths", ["path"]],
  ["file", "matchDirectories", ["dir"]],
  ["file", "matchPatterns", ["pattern"]],
  ["network", "matchProtocols", ["protocol"]],
  ["network", "matchDNSQueries", ["domain"]],
  ["capabilities", "matchCapabilities", ["capability"]],
  ["syscalls", "matchSyscalls", ["syscall"]],
  ["syscalls", "matchPaths", ["syscall"]],
  ["device", "matchDevice", ["class"]],
] as const;

type RuleList = (typeof RULE_LISTS)[number];

interface Qualifiers {
  recursive?: boolean;
  readOnly?: boolean;
  ownerOnly?: boolean;
  pts?: boolean;
  allowedArgs?: string[];
}

export interface FlatRule extends Qualifiers {
  /** Where it stands in the spec: "process.matchPaths[0]". */
  field: string;
  section: RuleList[0] | "presets" | "apparmor";
  by: RuleList[2][number] | "name" | "text";
  /** The path, directory, protocol or whatever else `by` names. */
  target: string;
  action: Action;
  /** The one program that it is limited to. An entry with several is as many rules. */
  source?: string;
  /** For the field `apparmor`: its rules, in AppArmor's own language. */
  text?: string;
}

export type PolicySpec = NonNullable<SelectingPolicy["spec"]> & {
  nodeSelector?: { matchLabels?: Record<string, string> };
  action?: Action;
  apparmor?: string;
  presets?: { name?: string; action?: Action }[];
  [section: string]: unknown;
};

/** A policy of any kind that has passed validation. Only a KubeArmorPolicy has a namespace. */
export interface PolicyObject {
  kind: PolicyKind;
  metadata: { name: string; namespace?: string; labels?: Labels; annotations?: Labels };
  spec: PolicySpec;
}

export function policyType(kind: PolicyKind): ResourceType {
  return { apiVersion: `${POLICY_GROUP}/v1`, kind, plural: POLICY_KINDS[kind].plural };
}

type Entry = Qualifiers & { action?: Action; fromSource?: { path?: string }[] } & {
  [By in RuleList[2][number]]?: string | string[];
};
type Section = { action?: Action } & { [List in RuleList[1]]?: Entry[] };

export function flatten(spec: PolicySpec): FlatRule[] {
  const fallback = spec.action ?? DEFAULT_ACTION;
  const presets = (spec.presets ?? []).map(({ name = "", action = fallback }, index): FlatRule => {
    return { field: `presets[${index}]`, section: "presets", by: "name", target: name, action };
  });
  const native: FlatRule = {
    field: "apparmor",
    section: "apparmor",
    by: "text",
    target: "apparmor",
    action: "Block",
    text: spec.apparmor,
  };
  return [...RULE_LISTS.flatMap((list) => flattenList(spec, list)), ...presets, ...(spec.apparmor ? [native] : [])];
}

function flattenList(spec: PolicySpec, [section, list, keys]: RuleList): FlatRule[] {
  const holder = spec[section] as Section | undefined;
  const inherited = section === "syscalls" ? "Audit" : (holder?.action ?? spec.action ?? DEFAULT_ACTION);
  return (holder?.[list] ?? []).flatMap((entry, index) => {
    const by = keys.find((key) => entry[key] !== undefined);
    if (!by) return [];
    const { action = inherited, fromSource, recursive, readOnly, ownerOnly, pts, allowedArgs } = entry;
    const rule = { field: `${section}.${list}[${index}]`, section, by, action };
    const qualifiers = { recursive, readOnly, ownerOnly, pts, allowedArgs };
    const sources = fromSource?.length ? fromSource.map(({ path }) => path) : [undefined];
    return targetsOf(by, String(entry[by])).flatMap((target) =>
      sources.map((source): FlatRule => ({ ...rule, ...qualifiers, target, source })),
    );
  });
}

/** The sections of a spec that has each of these entries once, in the list for its section and its `by`. */
export function sectionsOf(entries: { section: string; by: string; entry: object }[]): PolicySpec {
  const sections: Record<string, Record<string, object[]>> = {};
  for (const { section, by, entry } of new Map(entries.map((each) => [JSON.stringify(each), each])).values()) {
    const [, list] = RULE_LISTS.find(([name, , keys]) => name === section && keys.some((key) => key === by)) ?? [];
    if (list) ((sections[section] ??= {})[list] ??= []).push(entry);
  }
  return sections;
}

/** The agent reads a protocol, a domain or a capability as a comma-separated list. */
function targetsOf(by: FlatRule["by"], text: string): string[] {
  if (by !== "protocol" && by !== "domain" && by !== "capability") return [text];
  return text.split(",").map((target) => target.trim().toLowerCase());
}

/** The word of `visibility` without which the agent does not see what the rule is about. */
export function visibilityFor({ section, by }: FlatRule): string | undefined {
  if (by === "domain") return "dns";
  return ["process", "file", "network", "capabilities"].includes(section) ? section : undefined;
}
