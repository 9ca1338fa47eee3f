/** `agent.startupTaint`: which nodes it still keeps workloads off, and why. */
import { enforcerState, isEnforcing } from "../../model/enforcer.ts";
import type { Labels, Node } from "../../model/kubernetes.ts";
import { listSome, printable } from "../../model/wording.ts";
import { JOINING } from "./fitness.ts";

/** On the agents' pods: the key of the taint that their sidecars remove. */
export const STARTUP_TAINT_ANNOTATION = "pulumi-kubearmor/startup-taint";

/** Of an agent's pod, or of the template for one. */
export function startupTaintOf({ metadata }: { metadata?: { annotations?: Labels } }): string | undefined {
  return metadata?.annotations?.[STARTUP_TAINT_ANNOTATION];
}

/** The one of `keys` that keeps pods off the node. */
export function holdingTaint({ spec }: Node, keys: ReadonlySet<string>): string | undefined {
  return spec?.taints?.find(({ key, effect }) => keys.has(key) && effect !== "PreferNoSchedule")?.key;
}

/** Why a node still has the taint, each with the way out. */
const CAUSES = {
  starting: "The agent is starting there.",
  "no-agent":
    "No agent runs there. Have agent.nodeSelector and agent.tolerations admit such nodes, or take the taint out of " +
    "their group.",
  "no-enforcer":
    "The agent has no enforcer there. Boot such nodes with BPF-LSM or AppArmor, or take the taint out of their group.",
  "agent-down": "The agent has not come up there. The events and the log of its pod say why.",
  "not-removed": "The agent enforces there, and the log of its container `labeller` says why the taint stays.",
};

export interface Hold {
  node: string;
  taint: string;
  reason: keyof typeof CAUSES;
}

export interface AgentReadiness {
  isReady: boolean;
  /** When its pod was created, or last changed between Ready and not. */
  since?: number;
}

export function holdOf(
  node: Node,
  keys: ReadonlySet<string>,
  agent: AgentReadiness | undefined,
  now: number,
): Hold | undefined {
  const taint = holdingTaint(node, keys);
  return taint === undefined ? undefined : { node: node.metadata.name, taint, reason: causeOf(node, agent, now) };
}

function causeOf(node: Node, agent: AgentReadiness | undefined, now: number): Hold["reason"] {
  const joined = Date.parse(node.metadata.creationTimestamp ?? "") || 0;
  if (!agent) return now - joined < JOINING ? "starting" : "no-agent";
  const { enforcer, pending } = enforcerState(node) ?? {};
  if (enforcer !== undefined && !isEnforcing(enforcer)) return "no-enforcer";
  if (now - Math.max(joined, agent.since ?? 0) < JOINING) return "starting";
  return agent.isReady && !pending ? "not-removed" : "agent-down";
}

/** Waiting is not likely to open the node. */
export const isStranded = ({ reason }: Hold): boolean => reason !== "starting";

export function describeHolds(holds: readonly Hold[]): string[] {
  const groups = Map.groupBy(holds, ({ taint, reason }) => `${taint} ${reason}`);
  return [...groups.values()].map((alike) => {
    const { taint, reason } = alike[0] as Hold;
    const nodes = listSome(alike.map(({ node }) => node).sort());
    return `The startup taint ${printable(taint)} keeps workloads off ${nodes}. ${CAUSES[reason]}`;
  });
}
