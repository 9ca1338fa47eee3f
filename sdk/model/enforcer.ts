/** What the agent's sidecar writes on its Node: a label that names the enforcer, and a report of what the kernel says. */
import { z } from "zod";
import type { Labels } from "./kubernetes.ts";
import { ENFORCER_LABEL } from "./names.ts";
import { parseJson } from "./text.ts";

interface NodeLike {
  metadata: { labels?: Labels; annotations?: Labels };
}

/** `selinux` is written only by upstream's operator. In a cluster it enforces nothing on pods, like `none`. */
export type Enforcer = "apparmor" | "bpf" | "selinux" | "none";

/** Whether a policy can block anything in a pod under this enforcer. */
export const isEnforcing = (enforcer: string | undefined): enforcer is "apparmor" | "bpf" =>
  enforcer === "apparmor" || enforcer === "bpf";

export interface EnforcerState {
  /** What the node enforces with, or did when its agent was last up. Absent if that is not known. */
  enforcer?: Enforcer;
  /** The agent is starting, stopped or crashed. */
  pending: boolean;
}

/**
 * An agent that starts on a node whose label does not contain an enforcer's name only audits host policies. So the
 * label of a node whose agent is down keeps the last enforcer's name, and is a bare `pending` only if there was none.
 */
const STATES = {
  apparmor: { enforcer: "apparmor", pending: false },
  bpf: { enforcer: "bpf", pending: false },
  selinux: { enforcer: "selinux", pending: false },
  none: { enforcer: "none", pending: false },
  "apparmor-pending": { enforcer: "apparmor", pending: true },
  "bpf-pending": { enforcer: "bpf", pending: true },
  pending: { pending: true },
} as const satisfies Record<string, EnforcerState>;

export type EnforcerLabel = keyof typeof STATES;
export const ENFORCER_LABELS = Object.keys(STATES) as EnforcerLabel[];

/**
 * Undefined for a node with no label, or with a value that no agent writes. Karpenter gives a random one to each node
 * that it makes for a pod with our affinity.
 */
export function enforcerState(node: NodeLike | undefined): EnforcerState | undefined {
  const label = node?.metadata.labels?.[ENFORCER_LABEL] ?? "";
  return Object.hasOwn(STATES, label) ? STATES[label as EnforcerLabel] : undefined;
}

/**
 * On a Node while its agent is down, with a new random value each time. A pod whose affinity excludes one value is kept
 * off the node until the agent is back, and still meets that affinity in every later outage.
 */
export const OUTAGE_LABEL = "kubearmor.io/outage";

/**
 * On a Node of Karpenter's, with a new random value each time that its agent comes up. If the sidecar dies and leaves
 * no outage label, a pod's affinity excludes this value, since Karpenter accepts no node's name there.
 */
export const AGENT_RUN_LABEL = "kubearmor.io/agent-run";

/** `nodePools`, as far as it tells what a node will enforce with. */
export const declaredPools = z.array(
  z.object({
    nodeSelector: z.record(z.string(), z.string()).describe("The labels of its nodes."),
    enforcer: z
      .enum(["apparmor", "bpf"])
      .optional()
      .describe("What its nodes will use. It lets a pool that scales from zero confine its first pods."),
  }),
);

export type DeclaredPool = z.output<typeof declaredPools>[number];

/** On a Node, while a sidecar runs there: a `KernelReport` as JSON. It is rewritten only when it changes. */
export const KERNEL_ANNOTATION = "pulumi-kubearmor/kernel";

/** On a pod. The sidecar writes it to make the agent look at the pod again; its value means nothing to anyone else. */
export const RESYNC_ANNOTATION = "pulumi-kubearmor/resync";

/** Why a node whose agent chose AppArmor is labelled `none`, each with the way out. */
const NODE_FAULTS = {
  "no-tunables":
    "its kernel has AppArmor, but its /etc/apparmor.d lacks tunables/global or abstractions/base, so no profile can " +
    "load (usual where nodes are containers: kind, k3d, minikube). Install the apparmor package there, or enable BPF-LSM",
  "no-signal-rule":
    "the rule that lets the container runtime stop a confined pod could not be written under its " +
    "/etc/apparmor.d/abstractions. Make that folder writable, or enable BPF-LSM",
  "cannot-load":
    "no AppArmor profile can be loaded there, for the reason in the log of the agent's container `labeller`. That " +
    "container needs MAC_ADMIN, and the image's apparmor_parser. Mend that, or enable BPF-LSM",
} as const;

const reportSchema = z.object({
  /** The `podKey` of each pod with a running container that should have a KubeArmor profile and does not. */
  lost: z.array(z.string()),
  /** There were too many to list, so the kernel vouches for no pod of this node. */
  overflow: z.boolean().optional(),
  /** A key of `NODE_FAULTS`, unless the sidecar is newer than this reader. */
  fault: z.string().optional(),
});

export type KernelReport = z.infer<typeof reportSchema>;

/** The end of a pod's UID: 48 random bits, which tell the pods of one node apart. */
export const podKey = (uid: string): string => uid.slice(-12);

/** Undefined where no sidecar reports. `{"lost":[]}` is a sidecar that found nothing wrong. */
export function kernelReport(node: NodeLike | undefined): KernelReport | undefined {
  const text = node?.metadata.annotations?.[KERNEL_ANNOTATION];
  return text === undefined ? undefined : reportSchema.safeParse(parseJson(text)).data;
}

/** `kept` means only that the kernel does not contradict the pod's spec, which may name no profile at all. */
export type KernelWord = "kept" | "lost" | "unreported";

export function kernelWord(report: KernelReport | undefined, podUid: string): KernelWord {
  if (!report) return "unreported";
  return report.overflow || report.lost.includes(podKey(podUid)) ? "lost" : "kept";
}

/** Why the node is not labelled `apparmor` although its agent chose AppArmor, as a clause about "it". */
export function nodeFault(node: NodeLike | undefined): string | undefined {
  const fault = kernelReport(node)?.fault;
  if (fault === undefined) return undefined;
  return Object.hasOwn(NODE_FAULTS, fault)
    ? NODE_FAULTS[fault as keyof typeof NODE_FAULTS]
    : "its agent's sidecar found a fault, which the log of the container `labeller` describes";
}
