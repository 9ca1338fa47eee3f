/** What the agent's sidecar writes on its own pod, on an AppArmor node: which policies the kernel has taken. */
import { createHash } from "node:crypto";
import { z } from "zod";
import { MINUTE } from "./duration.ts";
import type { Labels } from "./kubernetes.ts";
import { parseJson } from "./text.ts";

/**
 * On an agent's pod, which few watch, and not on its Node, which many do. The pod's template has it empty, so an agent
 * without it is one that writes no receipts.
 */
export const RECEIPT_ANNOTATION = "pulumi-kubearmor/receipt";

/** The sidecar renews its receipt every five minutes, so an older one shows that its writes are refused. */
export const RECEIPT_LIFETIME = 11 * MINUTE;

const keys = z.array(z.string()).default([]);

const denial = z.object({
  /** A `profileKey`. */
  profile: z.string(),
  operation: z.enum(["exec", "read", "write", "network", "capability"]),
  /** A resolved path; a socket's family, type and protocol, as "inet stream 6"; or a capability, as "net_raw". */
  resource: z.string(),
  /** The name of the process that was denied, as the kernel shortens it. */
  command: z.string(),
  /** The program of a `fromSource`, if the process ran under that program's rules. */
  source: z.string().optional(),
  /** When it was first denied, in seconds by the node's clock. */
  at: z.number(),
});

const receiptSchema = z.object({
  /** When it was written, in seconds by the node's clock. */
  at: z.number(),
  /** The `policyKey` of each policy that has reached a profile. */
  policies: keys,
  /** The profiles that the kernel has taken, grouped by what is in them. */
  groups: z
    .array(
      z.object({
        /** A hexadecimal number whose bit N is set if `policies[N]` is in these profiles. */
        policies: z.string().regex(/^[0-9a-f]+$/),
        /** For which of `file` (programs too), `network` and `capabilities` all that is not listed is denied. */
        allowLists: keys,
        /** Each as its `profileKey`. */
        profiles: keys,
      }),
    )
    .default([]),
  /** The `profileKey` of each profile that is loaded as the agent wrote it, so that its policies are not known. */
  passedThrough: keys,
  /** The policies that AppArmor's parser refuses, and that are left out: its message, by `policyKey`. */
  refused: z.record(z.string(), z.string()).default({}),
  /** The `podKey` of each pod whose running containers were all found, each under its KubeArmor profile. */
  seen: keys,
  /** The `podKey` of each pod that shares a profile with another pod, and so has rules other than its own. */
  conflicts: keys,
  /** The `podKey` of each unprivileged pod that keeps the loose profile that an earlier agent gave it. */
  loose: keys,
  /**
   * The first denial by each rule that is in force, and a few by each Allow list. Absent if the kernel's audit log
   * cannot be read.
   */
  denials: z.array(denial).optional(),
  /** The port on the node's loopback of the kernel's feed, and the key by which a listener shows that it read this. */
  feed: z.object({ port: z.number(), key: z.string() }).optional(),
});

export type Receipt = z.output<typeof receiptSchema>;
export type WrittenReceipt = z.input<typeof receiptSchema>;
export type KernelDenial = z.output<typeof denial>;

/** One version of one policy. */
export const policyKey = ({ uid, generation }: { uid: string; generation?: number }): string =>
  `${uid.slice(-12)}.${generation}`;

export const profileKey = (name: string): string => createHash("sha256").update(name).digest("hex").slice(0, 12);

/** Undefined until the sidecar has written one. */
export function receiptOf(agent: { metadata: { annotations?: Labels } } | undefined): Receipt | undefined {
  const text = agent?.metadata.annotations?.[RECEIPT_ANNOTATION];
  return text ? receiptSchema.safeParse(parseJson(text)).data : undefined;
}
