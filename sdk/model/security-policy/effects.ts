/** What a single rule can do: whether it can block, and whether an agent can report what it is about. */
import { flatten, type FlatRule, type PolicyObject } from "./flatten.ts";

const RAW = ["raw", "icmp", "icmpv6", "packet"];

/** The agent gives a socket one name, where the kernel also knows it by its type. */
const ALSO_BLOCKED: Record<string, string[]> = {
  stream: ["stream", "tcp", "sctp"],
  seqpacket: ["seqpacket", "sctp"],
  dgram: ["dgram", "udp", "icmp", "icmpv6"],
  raw: RAW,
  packet: RAW,
  icmpv6: ["icmpv6", "icmp"],
};

/** The sockets, by the agent's names, that a rule can block. */
export function socketsOf({ by, target }: FlatRule): string[] {
  if (by === "capability") return target === "net_raw" ? RAW : [];
  return by === "protocol" ? (ALSO_BLOCKED[target] ?? [target]) : [];
}

/** With BPF-LSM, an Allow rule that has a qualifier denies what the qualifier leaves out, whatever the posture. */
export function canBlock({ action, readOnly, ownerOnly, allowedArgs, pts }: FlatRule): boolean {
  const qualified = readOnly === true || ownerOnly === true || allowedArgs !== undefined || pts === false;
  return action === "Block" || (action === "Allow" && qualified);
}

/** Whether the agent's monitor reports what the rule is about. It passes over /proc and /sys. */
export function canBeAudited(rule: FlatRule): boolean {
  if (socketsOf(rule).length > 0) return true;
  return ["path", "execname", "dir"].includes(rule.by) && !/^\/(?:proc|sys)\//.test(rule.target);
}

/** Whether a policy puts rules into pods' AppArmor profiles. The agent matches an Audit rule itself, pod by pod. */
export const changesProfiles = ({ kind, spec }: Pick<PolicyObject, "kind" | "spec">): boolean =>
  (kind === "KubeArmorPolicy" || kind === "KubeArmorClusterPolicy") &&
  flatten(spec).some(({ action, section }) => action !== "Audit" && section !== "presets");

/** Of two policies with one name: the agent keeps pod and cluster policies in one list, and finds the latter by name alone. */
export const displaces = (...pair: [Pick<PolicyObject, "kind">, Pick<PolicyObject, "kind">]): boolean =>
  ["KubeArmorPolicy", "KubeArmorClusterPolicy"].every((kind) => pair.some((each) => each.kind === kind));
