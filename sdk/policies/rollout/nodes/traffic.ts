/** What a network policy does to a node's new connections, as the agent's nftables rules would. */
import { BlockList, isIPv6 } from "node:net";
import type { Alert } from "../../../model/alert.ts";
import { type Action, DEFAULT_ACTION, type PolicySpec } from "../../../model/security-policy/flatten.ts";

type Peers = { ipBlock: { cidr: string } }[];

interface Entry {
  action?: Action;
  from?: Peers;
  to?: Peers;
  iface?: string[];
  ports?: { port: string; endPort?: number; protocol?: string }[];
  limit?: string;
  duration?: string;
}

export interface TrafficRule extends Entry {
  field: string;
  direction: Packet["direction"];
  action: Action;
}

export interface Packet {
  direction: "ingress" | "egress";
  /** The other side's. */
  address: string;
  protocol: string;
  port: number;
  /** Whether a quota counts as used up. */
  isOverQuota: boolean;
}

export function trafficOf(spec: PolicySpec = {}): TrafficRule[] {
  return (["ingress", "egress"] as const).flatMap((direction) =>
    ((spec[direction] ?? []) as Entry[]).map((entry, index) => ({
      ...entry,
      field: `${direction}[${index}]`,
      direction,
      action: entry.action ?? spec.action ?? DEFAULT_ACTION,
    })),
  );
}

/** The traffic that it is about, whatever it does with it. */
export const subjectOf = ({ direction, from, to, iface, ports, limit, duration }: TrafficRule): string =>
  JSON.stringify([direction, from, to, iface, ports, limit, duration]);

const NAMED_PORTS = new Map(Object.entries({ ssh: 22, dns: 53, http: 80, https: 443 }));

/** The agent makes a rule for each family of addresses, and one that names none of its family matches all of them. */
function coversAddress({ from, to }: TrafficRule, address: string): boolean {
  const family = isIPv6(address) ? "ipv6" : "ipv4";
  const ranges = (from ?? to ?? []).map(({ ipBlock }) => ipBlock.cidr);
  const own = ranges.filter((cidr) => cidr.includes(":") === (family === "ipv6"));
  const covers = (cidr: string): boolean => {
    const [network = "", prefix = family === "ipv6" ? "128" : "32"] = cidr.split("/");
    const list = new BlockList();
    try {
      list.addSubnet(network, Number(prefix), family);
    } catch {
      return false; // nft refuses such a range, and so it blocks nothing.
    }
    return list.check(address, family);
  };
  return own.length === 0 || own.some(covers);
}

function coversPort({ ports = [] }: TrafficRule, packet: Packet): boolean {
  const covers = ({ port, endPort, protocol = "tcp" }: (typeof ports)[number]): boolean => {
    const first = NAMED_PORTS.get(port.toLowerCase()) ?? Number(port);
    return protocol.toLowerCase() === packet.protocol && packet.port >= first && packet.port <= (endPort ?? first);
  };
  return ports.length === 0 || ports.some(covers);
}

/** The interface is not known, so a rule that names one is taken to block, and not to permit. */
function covers(rule: TrafficRule, packet: Packet): boolean {
  if (rule.direction !== packet.direction) return false;
  if (rule.limit && rule.duration) return packet.isOverQuota && rule.action === "Block";
  return (
    (rule.action === "Block" || !rule.iface?.length) && coversAddress(rule, packet.address) && coversPort(rule, packet)
  );
}

/** Within a policy, the first rule that matches decides. */
export function ruleFor(spec: PolicySpec | undefined, packet: Packet): TrafficRule | undefined {
  return trafficOf(spec).find((rule) => covers(rule, packet));
}

export function packetOf({
  operation,
  resource,
  data,
}: Pick<Alert, "operation" | "resource" | "data">): Packet | undefined {
  if (operation !== "NetworkFirewall") return undefined;
  const field = (name: string): string | undefined => new RegExp(`\\b${name}=(\\S+)`).exec(data)?.[1];
  const direction = resource === "EGRESS" ? "egress" : "ingress";
  return {
    direction,
    address: field(direction === "egress" ? "DestinationIP" : "SourceIP") ?? "",
    protocol: field("Protocol")?.toLowerCase() ?? "",
    port: Number(field("DestinationPort") ?? 0),
    isOverQuota: field("QuotaLimit") !== undefined,
  };
}

/** As an `accept` entry names it, such as "egress tcp/443 10.0.0.1". */
export const resourceOfPacket = ({ direction, protocol, port, address }: Packet): string =>
  `${direction} ${protocol}/${port} ${address}`;
