/** One connection to the kernel's feed, which components/agent-scripts/feed.py serves as lines of JSON. */
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Alert, KernelFacts } from "../../model/alert.ts";
import { SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import type { Labels } from "../../model/kubernetes.ts";
import type { Handlers } from "./events.ts";
import type { Link } from "./stream.ts";
import { handshake } from "./tls.ts";

/** The sidecar sends a line each second. */
const SILENCE = 30 * SECOND;

/** What the kernel is to audit for as long as the connection lasts. It permits nothing more. Denials come regardless. */
export interface KernelAudit {
  /** Globs of policies' names, whose Audit rules on programs, files and capabilities are audited. By default, all. */
  policies?: string[];
  /** Whatever the pods of a namespace, or those of them with these labels, do of these kinds. `write` is part of `file`. */
  everything?: { namespace: string; labels?: Labels; kinds: ("process" | "file" | "write" | "capabilities")[] }[];
}

interface KernelEvent extends KernelFacts {
  namespace: string;
  container?: string;
  policy?: string;
  operation: keyof typeof OPERATIONS;
  resource: string;
  command: string;
  denied: boolean;
}

interface Batch {
  /** In seconds, by the node's clock. */
  at: number;
  events: KernelEvent[];
  /** Whether the profiles audit what was asked for. */
  ready: boolean;
  lost: boolean;
  /** Each pod is named once. */
  unaudited: { namespace: string; pod: string }[];
}

/** In the agent's words, so that one reader serves both feeds. */
const OPERATIONS = {
  exec: { operation: "Process", data: "" },
  read: { operation: "File", data: "flags=O_RDONLY" },
  write: { operation: "File", data: "flags=O_WRONLY" },
  network: { operation: "Network", data: "" },
  capability: { operation: "Capabilities", data: "" },
};

const PROTOCOLS: Record<string, string> = { 0: "HOPOPT", 1: "ICMP", 6: "TCP", 17: "UDP", 58: "IPv6-ICMP", 132: "SCTP" };

/** From "inet stream 6". */
function describeSocket(resource: string): string {
  const [family, type, protocol = ""] = resource.toUpperCase().split(" ");
  return `domain=AF_${family} type=SOCK_${type} protocol=${PROTOCOLS[protocol] ?? protocol}`;
}

function toAlert(event: KernelEvent, time: string, node: string): Alert {
  const { namespace, container, policy, operation, resource, command, denied, ...kernel } = event;
  const target = operation === "network" ? describeSocket(resource) : resource;
  return {
    ...{ time, node, namespace, ...(container && { container }), ...(policy && { policy }) },
    ...(kernel.pods.length === 1 && { pod: kernel.pods[0] }),
    ...(denied ? { action: "Block", result: "Permission denied" } : { action: "Audit", result: "Passed" }),
    ...{ ...OPERATIONS[operation], program: command, target, resource: target, kernel },
  };
}

function deliver({ at, events, lost, unaudited }: Batch, { id, node = "" }: Link["source"], handlers: Handlers): void {
  const from = { source: id, feed: "kernel" } as const;
  const time = new Date(at * SECOND).toISOString();
  for (const event of events) handlers.onAlert(toAlert(event, time, node));
  if (lost) {
    const detail = `The kernel of ${id} audited faster than was read, so records may be lost.`;
    handlers.onMissed({ ...from, reason: "lost", detail });
  }
  for (const { namespace, pod } of unaudited) {
    const detail = `The profile of pod ${namespace}/${pod} cannot be made to audit; the log of its node's labeller says why.`;
    handlers.onMissed({ ...from, reason: "unaudited", detail, namespace, pod });
  }
}

interface KernelLink extends Link {
  audit: KernelAudit;
  handlers: Handlers;
}

async function read(socket: Socket, { source, audit, handlers, onOpen }: KernelLink): Promise<string> {
  // It repeats the socket's errors, even once nothing reads it.
  const lines = createInterface({ input: socket }).on("error", () => undefined);
  socket.on("close", () => lines.close());
  socket.write(`${JSON.stringify({ key: source.kernel?.key, policies: ["*"], everything: [], ...audit })}\n`);
  let isOpen = false;
  for await (const line of lines) {
    const batch = JSON.parse(line) as Batch | { refusal: string };
    if ("refusal" in batch) return batch.refusal;
    deliver(batch, source, handlers);
    if (!batch.ready) continue;
    if (!isOpen) onOpen();
    isOpen = true;
    handlers.onHeard?.(source.id);
  }
  return "it ended the stream";
}

/** Resolves with why it ended. */
export async function streamKernel(link: KernelLink): Promise<string> {
  const { forward, source, tls, signal } = link;
  if (!source.kernel) return "its sidecar offers no such feed, which takes AppArmor and the kernel's audit log";
  const tunnel = await forward({ ...source, port: source.kernel.port }, SILENCE);
  const socket = connect({ host: "127.0.0.1", port: tunnel.port, signal }).on("error", () => undefined);
  try {
    await once(socket, "connect");
    const cause = await read(tls ? await handshake(socket, tls) : socket, link);
    return tunnel.failure() ?? cause;
  } catch (error) {
    return tunnel.failure() ?? messageOf(error);
  } finally {
    socket.destroy();
    tunnel.close();
  }
}
