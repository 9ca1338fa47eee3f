/** Whether a node could load an AppArmor profile, going by its label and its agent's pod. */
import { conditionOf, isReady } from "../../fleet/pod.ts";
import { MINUTE, SECOND } from "../../model/duration.ts";
import { enforcerState } from "../../model/enforcer.ts";
import { AGENT_APP } from "../../model/installation.ts";
import type { KubeObject, Node, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { declaredEnforcer, type Pools } from "./pools.ts";

/**
 * - `loads`: it enforces with AppArmor, and its agent is up.
 * - `expected`: its first agent is starting, and its pool is declared to use AppArmor.
 * - `joining`: its first agent is starting, so its kind is not known yet.
 * - `down`: its agent is broken or restarting.
 * - `unserved`: it has no agent, or one that enforces nothing.
 * - `other`: it enforces with BPF-LSM, or its pool is declared to.
 */
export const FITNESSES = ["loads", "expected", "joining", "down", "unserved", "other"] as const;
export type Fitness = (typeof FITNESSES)[number];

export interface Agent {
  /** Absent while the agent's pod is Ready. */
  unreadySince?: number;
}

/** How long a node's first agent may take to start, which includes pulling its image. */
export const JOINING = 5 * MINUTE;
/** An agent turns Ready some seconds after its sidecar has labelled the node. One that takes longer than this is down. */
const READINESS_LAG = 30 * SECOND;

/** What the node's own agent says outranks what its pool is declared to use. */
export function fitnessOf(node: Node, agent: Agent | undefined, now: number, pools: Pools): Fitness {
  const { enforcer, pending } = enforcerState(node) ?? {};
  const kind = enforcer ?? declaredEnforcer(pools, node.metadata.labels);
  if (kind === "bpf") return "other";
  if (!agent) return "unserved";
  const unreadyFor = now - (agent.unreadySince ?? now);
  if (enforcer === undefined) return starting(unreadyFor, kind === "apparmor");
  if (enforcer !== "apparmor") return "unserved";
  return pending || unreadyFor >= READINESS_LAG ? "down" : "loads";
}

function starting(unreadyFor: number, isDeclared: boolean): Fitness {
  if (unreadyFor >= JOINING) return "down";
  return isDeclared ? "expected" : "joining";
}

/**
 * What a node with the startup taint is to a pod that does not tolerate it. The pod gets there only once the agent
 * enforces, so all that counts is with what.
 */
export function fitnessOnceOpen(node: Node, pools: Pools): Fitness {
  const kind = enforcerState(node)?.enforcer ?? declaredEnforcer(pools, node.metadata.labels);
  if (kind === "bpf") return "other";
  return kind === "apparmor" ? "expected" : "joining";
}

/** Whether a pod with a profile is known to start there, at once or as soon as the first agent has. */
export const takesProfiles = ({ fitness }: { fitness: Fitness }): boolean =>
  fitness === "loads" || fitness === "expected";

export const isAgent = (pod: KubeObject): boolean => pod.metadata.labels?.[KUBEARMOR_APP_LABEL] === AGENT_APP;

export function agentOf(pod: Pod): Agent {
  if (isReady(pod)) return {};
  const since = conditionOf(pod, "Ready")?.lastTransitionTime ?? pod.metadata.creationTimestamp;
  return { unreadySince: Date.parse(since ?? "") || 0 };
}

/** Until it is bound, a DaemonSet's pod names its node in its affinity. */
export function nodeMeantFor({ spec }: Pod): string | undefined {
  const [term] = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  return spec.nodeName ?? term?.matchFields?.find(({ operator }) => operator === "In")?.values?.[0];
}
