/** Whether the nodes' receipts show a change of policies in force. Stages, reverts and plain updates all ask here. */
import { isNodeUp } from "../../fleet/node-states.ts";
import { isLive } from "../../fleet/pod.ts";
import type { AgentConfig } from "../../kubearmor/agent-config.ts";
import { hasKubeArmorProfile } from "../../kubearmor/injection/confinement.ts";
import type { AgentNodes } from "../../kubearmor/injection/nodes.ts";
import { gapsWithAgent } from "../../kubearmor/injection/protection.ts";
import { Receipts } from "../../kubearmor/receipts.ts";
import { cached } from "../../model/cached.ts";
import { enforcerState } from "../../model/enforcer.ts";
import type { Container, Metadata, Pod } from "../../model/kubernetes.ts";
import { policyKey } from "../../model/receipt.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { selects } from "../../model/security-policy/selects.ts";
import { excerpt } from "../../model/wording.ts";

/** A `policyKey` stands for one version of a policy, and a `policyId` for any. */
export interface Expectation {
  /** Each must be in the profile of every container that `policy` selects. */
  present: { key: string; policy: PolicyObject }[];
  /** None may be in any. */
  absent: string[];
  /** For a change of postures: whether it is right that this container is confined to its lists of these kinds. */
  fitsLists?: (pod: Pod, container: string, allowLists: readonly string[]) => boolean;
}

export type Standing =
  | "in-force"
  | "awaited"
  /** Its profile has the rules of another pod. */
  | "conflict"
  /** No receipt will come for it. */
  | "no-receipt"
  | "node-down"
  /** No policy blocks anything in it, even while its agent is up. */
  | "unprotected";

/** A pod stands as its worst container does. */
const WORST_FIRST = ["conflict", "awaited", "no-receipt", "in-force"] as const;

export const idOfKey = (key: string): string => key.slice(0, key.indexOf("."));
export const policyId = (metadata: Pick<Metadata, "uid">): string => idOfKey(policyKey(metadata));
const generationOf = (key: string): number => Number(key.slice(key.indexOf(".") + 1));

/** The containers of many profiles share one set. */
const keysAndIds = new WeakMap<ReadonlySet<string>, Set<string>>();

export class Evidence {
  readonly nodes: AgentNodes;
  readonly receipts: Receipts;
  readonly #untracked?: string;

  /** `now` is the cluster's time. */
  constructor(nodes: AgentNodes, { untracked }: Pick<AgentConfig, "untracked">, now: () => number) {
    this.nodes = nodes;
    this.receipts = new Receipts(nodes, now);
    this.#untracked = untracked;
  }

  standingOf(pod: Pod, expectation: Expectation): Standing {
    const { nodeName } = pod.spec;
    const gaps = gapsWithAgent(pod, this.nodes, { untracked: this.#untracked });
    if (!isLive(pod) || gaps.some(({ reason }) => reason !== "partly-confined")) return "unprotected";
    if (!isNodeUp(this.nodes.fleet, nodeName)) return "node-down";
    const needsNoProfile = enforcerState(this.nodes.node(nodeName))?.enforcer === "bpf";
    const standings = pod.spec.containers
      .filter((container) => needsNoProfile || hasKubeArmorProfile(pod, container))
      .map((container) => this.#standingOf(pod, container, expectation));
    return WORST_FIRST.find((standing) => standings.includes(standing)) ?? "unprotected";
  }

  /** Whether the node's receipt has a version of this policy that is earlier than `key`. */
  hasEarlier(node: string, key: string): boolean {
    const id = idOfKey(key);
    const isEarlier = (other: string): boolean => other.startsWith(id) && generationOf(other) < generationOf(key);
    return this.receipts.of(node)?.policies.some(isEarlier) ?? false;
  }

  /** A sentence, if the node's parser has refused one of the policies. */
  refusalOn(node: string, { present }: Expectation): string | undefined {
    for (const [refused, message] of Object.entries(this.receipts.of(node)?.refused ?? {})) {
      const { policy } = present.find(({ key }) => key === refused || key === idOfKey(refused)) ?? {};
      if (policy)
        return `AppArmor on node ${node} refuses the policy ${policy.metadata.name}: ${excerpt(message, 500)}.`;
    }
    return undefined;
  }

  #standingOf(pod: Pod, container: Container, { present, absent, fitsLists }: Expectation): Standing {
    const rules = this.receipts.rulesOf(pod, container);
    if (rules.state !== "loaded") return rules.state === "unknowable" ? "no-receipt" : rules.state;
    const { policies } = rules;
    const loaded = cached(keysAndIds, policies, () => new Set([...policies].flatMap((key) => [key, idOfKey(key)])));
    const { namespace = "", labels } = pod.metadata;
    const subject = { namespace, labels, containers: [container.name] };
    const isBehind =
      fitsLists?.(pod, container.name, rules.allowLists) === false ||
      absent.some((key) => loaded.has(key)) ||
      present.some(({ key, policy }) => !loaded.has(key) && selects(policy, subject));
    return isBehind ? "awaited" : "in-force";
  }
}
