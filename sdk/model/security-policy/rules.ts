import { z } from "zod";
import { SYSCALLS } from "./syscalls.ts";

// The patterns are no stricter than upstream's, several of which are open at the start: a policy that is stored today
// must still be valid once these schemas replace upstream's.
const CAPABILITY =
  "chown|dac_override|dac_read_search|fowner|fsetid|kill|setgid|setuid|setpcap|linux_immutable|net_bind_service|" +
  "net_broadcast|net_admin|net_raw|ipc_lock|ipc_owner|sys_module|sys_rawio|sys_chroot|sys_ptrace|sys_pacct|sys_admin|" +
  "sys_boot|sys_nice|sys_resource|sys_time|sys_tty_config|mknod|lease|audit_write|audit_control|setfcap|mac_override|" +
  "mac_admin";
const PROTOCOL = "tcp|udp|raw|icmp|icmpv6|sctp|stream|dgram|rdm|seqpacket|dccp|packet|all";

export function list<Item extends z.ZodType>(item: Item, description: string): z.ZodOptional<z.ZodArray<Item>> {
  return z.array(item).optional().describe(description);
}

const flag = (description: string): z.ZodOptional<z.ZodBoolean> => z.boolean().optional().describe(description);

const alert = {
  severity: z.int().min(1).max(10).optional().describe("How grave a match is, from 1 to 10."),
  tags: list(z.string(), "Added to the alert."),
  message: z.string().optional().describe("Added to the alert."),
};

/** A rule, a section and a policy can each have these. The innermost wins. */
export const verdict = {
  action: z.enum(["Allow", "Audit", "Block"]).optional().describe("Allow makes an allow-list of what matches."),
  ...alert,
};

const path = z
  .string()
  .max(200)
  .regex(/^\/+.*[^/]$/, "expected an absolute path that does not end in /")
  .describe("The absolute path of a file.");
const dir = z
  .string()
  .regex(/^\/(?:.*\/)?$/, "expected an absolute path that ends in /")
  .describe("The absolute path of a directory, ending in /.");

const sources = z.array(z.strictObject({ path: path.optional() })).describe("Only when one of these programs does it.");
const fromSource = sources.optional().describe("Only when one of these programs does it.");
const ownerOnly = flag("With Allow, only for the file's owner.");
const readOnly = flag("Only reading is permitted.");
const recursive = flag("Subdirectories too.");
const pts = flag("Whether the rule covers processes that run in a terminal.");
const pattern = z.string().describe("An AppArmor glob.");

const process = z.strictObject({
  matchPaths: list(
    z.strictObject({
      path: path.optional(),
      execname: z
        .string()
        .regex(/^[^/]+$/, "expected a name with no /")
        .optional()
        .describe("A program's name, at any path."),
      allowedArgs: z.array(z.string()).max(20).optional().describe("The arguments that it may be given."),
      ownerOnly,
      pts,
      fromSource,
      ...verdict,
    }),
    "Programs.",
  ),
  matchDirectories: list(
    z.strictObject({ dir, recursive, ownerOnly, pts, fromSource, ...verdict }),
    "Directories of programs.",
  ),
  matchPatterns: list(z.strictObject({ pattern, ownerOnly, ...verdict }), "Programs, by pattern."),
  ...verdict,
});

const file = z.strictObject({
  matchPaths: list(z.strictObject({ path, readOnly, ownerOnly, pts, fromSource, ...verdict }), "Files."),
  matchDirectories: list(
    z.strictObject({ dir, recursive, readOnly, ownerOnly, pts, fromSource, ...verdict }),
    "Directories.",
  ),
  matchPatterns: list(z.strictObject({ pattern, readOnly, ownerOnly, ...verdict }), "Files, by pattern."),
  ...verdict,
});

const protocol = z
  .string()
  .regex(new RegExp(`(${PROTOCOL}|${PROTOCOL.toUpperCase()})$`), `expected one of ${PROTOCOL.replaceAll("|", ", ")}`)
  .describe("A protocol or socket type, such as tcp or raw.");
const capability = z
  .string()
  .regex(new RegExp(`(${CAPABILITY})$`), 'expected a capability in lower case, such as "net_raw"')
  .describe("A capability in lower case, such as net_raw.");
const matchDNSQueries = list(
  z.strictObject({ domain: z.string().describe("The name that is looked up."), fromSource, ...verdict }),
  "DNS queries.",
);

const network = z.strictObject({
  matchProtocols: list(z.strictObject({ protocol, pts, fromSource, ...verdict }), "Protocols."),
  matchDNSQueries,
  ...verdict,
});
const capabilities = z.strictObject({
  matchCapabilities: list(z.strictObject({ capability, fromSource, ...verdict }), "Capabilities."),
  ...verdict,
});

// On a host, a rule with no source would cut off every process of the node.
const hostNetwork = network.extend({
  matchProtocols: list(z.strictObject({ protocol, fromSource: sources, ...verdict }), "Protocols."),
});
const hostCapabilities = capabilities.extend({
  matchCapabilities: list(z.strictObject({ capability, fromSource: sources, ...verdict }), "Capabilities."),
});

const syscallRule = {
  syscall: list(z.enum(SYSCALLS, 'expected the name of a system call, such as "unlink"'), "The system calls."),
  fromSource: list(
    z.strictObject({
      path: path.optional(),
      dir: z.string().optional().describe("A directory of programs."),
      recursive,
    }),
    "Only when one of these programs makes the call.",
  ),
};
const syscalls = z.strictObject({
  matchSyscalls: list(z.strictObject(syscallRule), "System calls."),
  matchPaths: list(
    z.strictObject({
      path: z
        .string()
        .regex(/^\/.*$/, "expected an absolute path")
        .optional()
        .describe("A file, or a directory ending in /."),
      recursive,
      ...syscallRule,
    }),
    "System calls on a path.",
  ),
  ...alert,
});

const int32 = (description: string): z.ZodOptional<z.ZodInt32> => z.int32().optional().describe(description);
const device = z.strictObject({
  matchDevice: list(
    z.strictObject({
      class: z.string().describe("The USB class, by name or number."),
      subClass: int32("The USB subclass."),
      protocol: int32("The USB protocol."),
      level: z.int32().min(1).optional().describe("How deep in the tree of hubs it is attached."),
      ...verdict,
    }),
    "USB devices.",
  ),
  ...verdict,
});

const common = {
  process: process.optional().describe("Which programs may run."),
  file: file.optional().describe("Which files may be opened."),
  syscalls: syscalls.optional().describe("Which system calls are audited."),
  apparmor: z.string().optional().describe("Rules in AppArmor's own language."),
  ...verdict,
};

export const containerRules = {
  ...common,
  network: network.optional().describe("Which sockets and names may be used."),
  capabilities: capabilities.optional().describe("Which capabilities may be used."),
  presets: list(
    z.strictObject({
      name: z.string().optional().describe("The preset, such as filelessExec."),
      action: verdict.action,
    }),
    "Built-in protections.",
  ),
};

export const hostRules = {
  ...common,
  network: hostNetwork.optional().describe("Which sockets and names may be used."),
  capabilities: hostCapabilities.optional().describe("Which capabilities may be used."),
  device: device.optional().describe("Which devices may be attached."),
};
