/** The one reading of the nodes' receipts. Rollouts, `verify` and `coverage` ask it which rules a container is under. */
import { podKey } from "../model/enforcer.ts";
import type { Container, Pod } from "../model/kubernetes.ts";
import { profileKey, RECEIPT_ANNOTATION, RECEIPT_LIFETIME, receiptOf } from "../model/receipt.ts";
import type { KernelDenial, Receipt } from "../model/receipt.ts";
import { effectiveProfile } from "./injection/confinement.ts";
import type { AgentNodes } from "./injection/nodes.ts";

export type RulesInForce =
  /** The kernel has taken these policies, each as its `policyKey`. */
  | { state: "loaded"; policies: ReadonlySet<string>; allowLists: readonly string[] }
  /** Its profile has the rules of another pod that shares it. */
  | { state: "conflict" }
  /** Its node owes a receipt for it: the pod is new, or the sidecar is down or cannot write. */
  | { state: "awaited" }
  /** No receipt will come: the enforcer is BPF-LSM, or the agent wrote the profile, or the container has none. */
  | { state: "unknowable" };

type Agents = Pick<AgentNodes, "agentOn" | "enforcerOf">;

interface Indexed {
  receipt: Receipt;
  byProfile: Map<string, RulesInForce>;
  seen: Set<string>;
}

const AWAITED = { state: "awaited" } as const;
const UNKNOWABLE = { state: "unknowable" } as const;
const LOCALHOST = "localhost/";

/** By the agent's pod, which is another object after each change. */
const indexes = new WeakMap<Pod, Indexed | undefined>();

function indexOf(receipt: Receipt): Indexed {
  const byProfile = new Map<string, RulesInForce>(receipt.passedThrough.map((key) => [key, UNKNOWABLE]));
  for (const { policies: bits, allowLists, profiles } of receipt.groups) {
    const set = [...BigInt(`0x${bits}`).toString(2)].reverse();
    const policies = new Set(receipt.policies.filter((_, index) => set[index] === "1"));
    const rules = { state: "loaded", policies, allowLists } as const;
    for (const key of profiles) byProfile.set(key, rules);
  }
  return { receipt, byProfile, seen: new Set(receipt.seen) };
}

function keyOf(pod: Pod, container: Container): string | undefined {
  const profile = effectiveProfile(pod, container);
  return profile?.startsWith(`${LOCALHOST}kubearmor-`) ? profileKey(profile.slice(LOCALHOST.length)) : undefined;
}

export class Receipts {
  readonly #nodes: Agents;
  readonly #now: () => number;

  /** `now` is the cluster's time, in milliseconds. */
  constructor(nodes: Agents, now: () => number) {
    this.#nodes = nodes;
    this.#now = now;
  }

  /** Whether the node's sidecar writes receipts. None does on BPF-LSM, beside another tool's agent, or in 0.2.0. */
  writesReceipts(node: string | undefined): boolean {
    const annotations = this.#nodes.agentOn(node)?.metadata.annotations;
    return annotations?.[RECEIPT_ANNOTATION] !== undefined && this.#nodes.enforcerOf(node) === "apparmor";
  }

  /** The node's receipt, if it is recent. It says nothing of whether the agent is up. */
  of(node: string | undefined): Receipt | undefined {
    return this.#indexed(node)?.receipt;
  }

  rulesOf(pod: Pod, container: Container): RulesInForce {
    const key = keyOf(pod, container);
    if (key === undefined || !this.writesReceipts(pod.spec.nodeName)) return UNKNOWABLE;
    const indexed = this.#indexed(pod.spec.nodeName);
    if (indexed?.receipt.conflicts.includes(podKey(pod.metadata.uid))) return { state: "conflict" };
    return indexed?.byProfile.get(key) ?? AWAITED;
  }

  /** Whether the kernel has shown each of the pod's running containers under its profile. */
  isSeen(pod: Pod): boolean {
    return this.#indexed(pod.spec.nodeName)?.seen.has(podKey(pod.metadata.uid)) ?? false;
  }

  /** What the kernel has denied under this container's profile. Undefined where nothing reads its audit log. */
  denialsOf(pod: Pod, container: Container): KernelDenial[] | undefined {
    const key = keyOf(pod, container);
    return this.of(pod.spec.nodeName)?.denials?.filter(({ profile }) => profile === key);
  }

  #indexed(node: string | undefined): Indexed | undefined {
    const agent = this.#nodes.agentOn(node);
    if (!agent) return undefined;
    if (!indexes.has(agent)) {
      const receipt = receiptOf(agent);
      indexes.set(agent, receipt && indexOf(receipt));
    }
    const indexed = indexes.get(agent);
    return indexed && this.#now() - indexed.receipt.at * 1000 < RECEIPT_LIFETIME ? indexed : undefined;
  }
}
