/** Replaces one node's agent, and sees to it that the successor gets the room that the old one leaves. */
import type { Session } from "../../engine/live/context.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { selectsNode, tolerates } from "../../fleet/node-match.ts";
import { isNodeUp } from "../../fleet/node-states.ts";
import { isTerminating } from "../../fleet/pod.ts";
import { addTo, requestsOf } from "../../fleet/resources.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { onApiError } from "../../model/errors.ts";
import type { Node, Pod, PodTemplate } from "../../model/kubernetes.ts";
import { listSome } from "../../model/wording.ts";
import type { Agents } from "./agents.ts";
import { lacking, lacksRoom, latecomerOn } from "./room.ts";

/** The scheduler tries a pod again within ten seconds of room coming free. */
const SCHEDULER_BACK_OFF = 15 * SECOND;

/** Why the new agent could not take the old one's place, as a clause. */
export function whyNoPlace(fleet: Fleet, node: Node, old: Pod, { spec }: PodTemplate): string | undefined {
  if (!old.spec.nodeName) return undefined;
  // A DaemonSet's pods tolerate the taints of Kubernetes itself.
  const taint = node.spec?.taints?.find(
    (each) =>
      each.effect !== "PreferNoSchedule" &&
      !each.key.startsWith("node.kubernetes.io/") &&
      !tolerates(spec.tolerations, each),
  );
  if (taint) return `it does not tolerate the taint ${taint.key}`;
  if (!selectsNode(spec, node)) return "its pool no longer has this node";
  const scarce = lacking(fleet, node, addTo(requestsOf(spec), requestsOf(old.spec), -1));
  return scarce.length > 0 ? `it asks for more ${listSome(scarce)} than the node has left` : undefined;
}

export interface Replacement {
  node: string;
  /** Whether this agent must go. */
  goes: (agent: Pod) => boolean;
  /** When the old agent was first told to stop, by the server's clock. */
  since: number;
  /** Nothing more is waited for from then on, by the run's clock. */
  deadline: number;
  isOver?: () => boolean;
}

/** Resolves once a successor has the node, or the wait is over. A pause does not end it, or the node might stay bare. */
export async function replaceAgent(session: Session, agents: Agents, replacement: Replacement): Promise<void> {
  const { cluster, clock, fleet, progress, waiters } = session;
  const { node, goes, since, deadline, isOver = (): boolean => false } = replacement;
  const hasSucceeded = (agent?: Pod): boolean => agent?.spec.nodeName !== undefined && !goes(agent);
  const deleted = new Set<string>();
  let evictAt = Infinity;
  const next = (): Promise<{ pod: Pod; isAgent?: true } | "done"> =>
    waiters.until((wait) => {
      const agent = agents.agentOn(node);
      if (isOver()) return "done";
      if (agent && goes(agent) && !deleted.has(agent.metadata.uid)) return { pod: agent, isAgent: true };
      if (wait.now >= deadline || !isNodeUp(fleet, node) || hasSucceeded(agent)) return "done";
      const isStuck = lacksRoom(fleet, node, agent) && !fleet.podsOn(node).some(isTerminating);
      evictAt = isStuck ? Math.min(evictAt, wait.now + SCHEDULER_BACK_OFF) : Infinity;
      wait.until(deadline);
      wait.until(evictAt);
      const pod = wait.now >= evictAt ? latecomerOn(fleet, node, since) : undefined;
      return pod && { pod };
    });
  for (let due; (due = await next()) !== "done";) {
    const { namespace, name, uid } = due.pod.metadata;
    if (due.isAgent) {
      deleted.add(uid);
      await cluster.delete(RESOURCES.Pod, { namespace, name }, { uid }).catch(onApiError([409], () => undefined));
      continue;
    }
    progress.say(`Pod ${namespace}/${name} took the room of the agent on node ${node}, and is evicted.`);
    await cluster.evict({ namespace, name, uid }).catch(onApiError([404, 409, 429, 500], () => undefined));
    evictAt = clock.now() + SCHEDULER_BACK_OFF;
  }
}
