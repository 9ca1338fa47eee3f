/** Whether a node could load an AppArmor profile, going by its label and its agent's pod. */
import { MINUTE, SECOND } from "../../model/duration.ts";
import { enforcerState } from "../../model/enforcer.ts";
import { AGENT_APP } from "../../model/installation.ts";
import type { KubeObject, Node, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { conditionOf, isReady } from "../../plan/pod.ts";

/**
 * - `loads`: it enforces with AppArmor, and its agent is up.
 * - `joining`: its first agent is starting, so its kind is not known yet.
 * - `down`: its agent is broken or restarting.
 * - `other`: it has another enforcer, or none, or no agent.
 */
export type Fitness = "loads" | "joining" | "down" | "other";

export interface Agent {
  /** Absent while it is Ready. */
  unreadySince?: number;
}

/** Time enough to pull the agent's image. */
const JOINING = 5 * MINUTE;
/** A pod turns Ready some seconds after its sidecar has labelled the node. Any longer, and the label is not believed. */
const READINESS_LAG = 30 * SECOND;

export function fitnessOf(node: Node, agent: Agent | undefined, now: number): Fitness {
  if (!agent) return "other";
  const { enforcer, pending } = enforcerState(node) ?? {};
  const unreadyFor = now - (agent.unreadySince ?? now);
  if (enforcer === undefined) return unreadyFor < JOINING ? "joining" : "down";
  if (enforcer !== "apparmor") return "other";
  return pending || unreadyFor >= READINESS_LAG ? "down" : "loads";
}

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
