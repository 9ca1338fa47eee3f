import type { Alert } from "../../model/alert.ts";
import type { KernelDenial } from "../../model/receipt.ts";

const OPERATIONS = { exec: "Process", read: "File", write: "File", network: "Network", capability: "Capabilities" };

/** The agent's names for protocol numbers. It calls a socket's default protocol HOPOPT. */
const PROTOCOLS: Record<string, string> = { 0: "HOPOPT", 1: "ICMP", 6: "TCP", 17: "UDP", 58: "IPv6-ICMP", 132: "SCTP" };

function socketOf(resource: string): string {
  const [family = "", type = "", protocol = ""] = resource.split(" ");
  const name = family.startsWith("inet") ? PROTOCOLS[protocol] : undefined;
  return `type=SOCK_${type.toUpperCase()} protocol=${name ?? protocol}`;
}

/** A receipt's denial as the agent would have reported it, so that rules are matched against both in one way. */
export function alertOf({ operation, resource, source, at }: KernelDenial, node: string): Alert {
  const target = operation === "network" ? socketOf(resource) : resource;
  return {
    ...{ time: new Date(at * 1000).toISOString(), node, operation: OPERATIONS[operation] },
    ...{ program: source ?? "", target, resource: target },
    ...{ data: operation === "read" ? "O_RDONLY" : "", result: "Permission denied" },
  };
}
