/** Whether a rule is about something that a pod did. Where the two enforcers differ, it errs towards "blocked". */
import type { Alert, KernelFacts } from "../../model/alert.ts";
import { socketsOf } from "../../model/security-policy/effects.ts";
import type { FlatRule } from "../../model/security-policy/flatten.ts";
import { coversPath } from "../../model/security-policy/paths.ts";

/** The part of an alert that rules are matched against. With `kernel`, its `program` is only the process's name. */
export type Activity = Pick<Alert, "operation" | "program" | "target" | "resource" | "data"> & {
  kernel?: Pick<KernelFacts, "owner">;
};

/** The kernel keeps this much of a process's name. */
const COMMAND_LENGTH = 15;

export const commandOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1).slice(0, COMMAND_LENGTH);

/** How the agent names a socket from its description. The first pattern that matches decides. */
const SOCKET_NAMES: [RegExp, string][] = [
  [/protocol=TCP|SOCK_STREAM.*protocol=HOPOPT/, "tcp"],
  [/protocol=UDP|SOCK_DGRAM.*protocol=HOPOPT/, "udp"],
  [/protocol=IPv6-ICMP/, "icmpv6"],
  [/protocol=ICMP/, "icmp"],
  [/protocol=SCTP/, "sctp"],
];

function socketOf({ resource }: Activity): string | undefined {
  const named = SOCKET_NAMES.find(([pattern]) => pattern.test(resource))?.[1];
  return named ?? /SOCK_(RAW|STREAM|DGRAM|RDM|SEQPACKET|DCCP|PACKET)/.exec(resource)?.[1]?.toLowerCase();
}

/** The kubelet keeps a Secret's, ConfigMap's or token's files in a folder like this, which each update replaces. */
const VOLUME_VERSION = /\/\.\.\d{4}(?:_\d\d){5}\.\d+(?=\/|$)/;

/** The alert's resource as an `accept` entry names it: without arguments, addresses or parts that differ between pods. */
export function resourceOf(alert: Activity): string | undefined {
  if (alert.operation === "Capabilities") return alert.target.toLowerCase().replace(/^cap_/, "");
  return alert.operation === "Network" ? socketOf(alert) : alert.target.replace(VOLUME_VERSION, "/*");
}

export const isWrite = ({ operation, data }: Activity): boolean => operation === "File" && !data.includes("O_RDONLY");
const isFrom = ({ source }: FlatRule, { program, kernel }: Activity): boolean =>
  source === undefined || (kernel ? commandOf(source) : source) === program;

export function blocks(rule: FlatRule, alert: Activity): boolean {
  const { operation } = alert;
  if (!isFrom(rule, alert)) return false;
  if (operation === "Network") {
    const socket = socketOf(alert);
    return socket !== undefined && socketsOf(rule).some((name) => name === socket || name === "all");
  }
  if (operation === "Capabilities") return rule.by === "capability" && rule.target === resourceOf(alert);
  return blocksPath(rule, alert);
}

/** Only the kernel tells who owns a file. */
function passesQualifiers({ readOnly, ownerOnly }: FlatRule, alert: Activity): boolean {
  if (!readOnly && !ownerOnly) return false;
  return (!readOnly || !isWrite(alert)) && (!ownerOnly || alert.kernel?.owner === true);
}

function blocksPath(rule: FlatRule, alert: Activity): boolean {
  const { operation, target, resource } = alert;
  if (passesQualifiers(rule, alert)) return false;
  if (operation === "File") return rule.section === "file" && coversPath(rule, target);
  // A program that may not be read cannot run. A script is run by its own path, and shows as its interpreter.
  const paths = [target, resource.split(" ")[0] ?? ""];
  return operation === "Process" && paths.some((path) => coversPath(rule, path));
}

export function allows(rule: FlatRule, alert: Activity): boolean {
  if (rule.action !== "Allow" || !isFrom(rule, alert)) return false;
  if (rule.section !== alert.operation.toLowerCase()) return false;
  if (rule.by === "protocol") return rule.target === "all" || rule.target === socketOf(alert);
  if (rule.by === "capability") return rule.target === resourceOf(alert);
  return coversPath(rule, alert.target) && !(rule.readOnly && isWrite(alert));
}

/** The words of `visibility` that it takes to hear what the rule would block. */
export function kindsFor(rule: FlatRule): string[] {
  if (socketsOf(rule).length > 0) return ["network"];
  if (rule.section === "process") return ["process"];
  return rule.readOnly && !rule.ownerOnly ? ["file"] : ["file", "process"];
}
