/** The rules that an agent takes in silence, and then ignores. */
import { type AgentConfig, isBefore } from "./agent-config.ts";
import type { FlatRule, PolicyObject } from "../model/security-policy/flatten.ts";
import { listSome } from "../model/wording.ts";

interface Feature {
  name: string;
  isUsedBy: (rule: FlatRule) => boolean;
  /** The one enforcer that has it. */
  only?: "apparmor" | "bpf";
  since?: string;
  /** It is a field of a rule, and the rule holds without it. */
  qualifies?: true;
}

const FEATURES: Feature[] = [
  { name: "matchPatterns", isUsedBy: ({ by }) => by === "pattern", only: "apparmor" },
  { name: "apparmor", isUsedBy: ({ section }) => section === "apparmor", only: "apparmor" },
  { name: "matchDNSQueries", isUsedBy: ({ by }) => by === "domain", only: "bpf", since: "1.7.0" },
  {
    name: "allowedArgs",
    isUsedBy: ({ allowedArgs }) => allowedArgs !== undefined,
    only: "bpf",
    since: "1.6.0",
    qualifies: true,
  },
  { name: "presets", isUsedBy: ({ section }) => section === "presets", only: "bpf", since: "1.5.4" },
  { name: "device", isUsedBy: ({ section }) => section === "device", since: "1.6.4" },
  { name: "pts", isUsedBy: ({ pts }) => pts !== undefined, only: "bpf", since: "1.6.18", qualifies: true },
];

/** The agent matches an Audit rule itself, whatever the enforcer. Only presets audit in the kernel. */
const needsEnforcer = ({ action, section }: FlatRule): boolean => action !== "Audit" || section === "presets";

/** A pod's rule as this enforcer and this version of the agent take it. Undefined if they ignore all of it. */
export function asEnforced(rule: FlatRule, enforcer: Feature["only"], version?: string): FlatRule | undefined {
  const lacking = FEATURES.filter(({ isUsedBy }) => isUsedBy(rule)).filter(
    ({ only = enforcer, since }) => (only !== enforcer && needsEnforcer(rule)) || (since && isBefore(version, since)),
  );
  // Only a host policy can restrict devices.
  if (rule.section === "device" || lacking.some(({ qualifies }) => !qualifies)) return undefined;
  return { ...rule, ...Object.fromEntries(lacking.map(({ name }) => [name, undefined])) };
}

const ENFORCER_NAMES = { apparmor: "AppArmor", bpf: "BPF-LSM" };

/** The size of the BPF map that holds the rules of one container. */
export const BPF_MAP_ENTRIES = 256;

/** The nodes of what a policy selects, by their enforcer. */
export type NodesByEnforcer = (enforcer: keyof typeof ENFORCER_NAMES) => string[];

export const fieldsOf = (rules: FlatRule[]): string => listSome([...new Set(rules.map(({ field }) => field))]);
const named = (nodes: string[]): string => `${nodes.length === 1 ? "node" : "nodes"} ${listSome(nodes)}`;

export function unenforcedOn(nodes: NodesByEnforcer, rules: FlatRule[]): string[] {
  const enforced = rules.filter(needsEnforcer);
  const ignored = FEATURES.flatMap(({ name, isUsedBy, only }) => {
    const other = only === "bpf" ? "apparmor" : "bpf";
    const using = enforced.filter(isUsedBy);
    if (!only || using.length === 0 || nodes(other).length === 0) return [];
    return (
      `In ${fieldsOf(using)}, ${name} is ignored on the ${ENFORCER_NAMES[other]} ${named(nodes(other))}: ` +
      `only ${ENFORCER_NAMES[only]} enforces it.`
    );
  });
  const entries = bpfEntries(enforced);
  if (entries <= BPF_MAP_ENTRIES || nodes("bpf").length === 0) return ignored;
  return [
    ...ignored,
    `Its rules take ${entries} entries of a map that holds ${BPF_MAP_ENTRIES} for all of a container's policies, so on ` +
      `the BPF-LSM ${named(nodes("bpf"))} some are dropped, at random. Use directories in place of paths.`,
  ];
}

/** A directory takes an entry for itself, with and without its slash, and one for each directory above it. */
export function bpfEntries(rules: FlatRule[]): number {
  const keys = rules.flatMap(({ by, target, source = "" }) => {
    const entries = by === "dir" ? [target.slice(0, -1), ...directoriesDownTo(target)] : [target];
    const mapped = ["path", "execname", "dir", "protocol", "domain", "capability"].includes(by);
    return mapped ? entries.map((entry) => `${entry}\0${source}`) : [];
  });
  return new Set(keys).size;
}

export function directoriesDownTo(directory: string): string[] {
  return [...directory.matchAll(/\//g)].map(({ index }) => directory.slice(0, index + 1));
}

export function unknownTo({ version, usbDevices }: AgentConfig, policy: PolicyObject, rules: FlatRule[]): string[] {
  const needs = (what: string, since: string | undefined): string[] =>
    since && isBefore(version, since)
      ? [`${what} is ignored: it came with v${since}, and the agents are ${version}.`]
      : [];
  const devices = rules.filter(({ section }) => section === "device");
  const traffic = [policy.spec.ingress, policy.spec.egress].flat() as ({ limit?: string } | undefined)[];
  return [
    ...FEATURES.flatMap(({ name, isUsedBy, since }) => {
      const using = rules.filter(isUsedBy);
      return using.length > 0 ? needs(`In ${fieldsOf(using)}, ${name}`, since) : [];
    }),
    ...(policy.kind === "KubeArmorNetworkPolicy" ? needs("A KubeArmorNetworkPolicy", "1.6.14") : []),
    ...(traffic.some((rule) => rule?.limit) ? needs("Its limit", "1.7.4") : []),
    ...(devices.length > 0 && !usbDevices
      ? [`Its ${fieldsOf(devices)} is ignored unless the agent's extraArgs have -enableUSBDeviceHandler.`]
      : []),
  ];
}

export const usesExpressions = ({ kind, spec }: Pick<PolicyObject, "kind" | "spec">): boolean =>
  kind === "KubeArmorPolicy" && Boolean(spec.selector?.matchExpressions?.length);

/** The one case in which an old agent does more than was asked, not less. */
export function whyRefused(policy: Pick<PolicyObject, "kind" | "spec">, version?: string): string | undefined {
  if (!usesExpressions(policy) || !isBefore(version, "1.5.7")) return undefined;
  return (
    `KubeArmor ${version} ignores spec.selector.matchExpressions, so this policy would apply to more pods than it ` +
    "selects, up to its whole namespace. Use matchLabels alone, or a version from v1.5.7."
  );
}
