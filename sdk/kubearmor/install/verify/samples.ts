/** Which nodes the proof is made on: one for each pool and enforcer. */
import { isEnforcing } from "../../../model/enforcer.ts";
import type { Controller, Node, Taint } from "../../../model/kubernetes.ts";
import type { Proof } from "../../../model/verification.ts";
import { listSome } from "../../../model/wording.ts";
import type { AgentNodes } from "../../injection/nodes.ts";
import { describeHolds, isStranded } from "../../injection/startup-taint.ts";

export interface Sample extends Pick<Proof, "node" | "enforcer" | "pool"> {
  daemonSet?: Controller;
  /** The image of the node's agent, which is therefore there already. */
  image: string;
  taints: Taint[];
}

/** Kubernetes' own taints, and those of autoscalers, mark a node that is unwell or leaving. */
const UNFIT = /^(?:node\.kubernetes\.io\/|ToBeDeletedByClusterAutoscaler|karpenter\.sh\/disrupt)/;

export function chooseSamples(nodes: AgentNodes): { samples: Sample[]; notes: string[] } {
  const enforcing = [...nodes.fleet.all("Node")].flatMap((node) => sampleOf(node, nodes) ?? []);
  const isFit = ({ node, taints }: Sample): boolean =>
    nodes.agentState(node) === "up" &&
    !nodes.node(node)?.spec?.unschedulable &&
    !taints.some(({ key }) => UNFIT.test(key));
  const samples: Sample[] = [];
  const notes: string[] = [];
  for (const group of Map.groupBy(enforcing, ({ pool, enforcer }) => `${pool} ${enforcer}`).values()) {
    // A tainted node is kept for something else, so it is the last resort.
    const [best] = group.filter(isFit).sort((a, b) => a.taints.length - b.taints.length || (a.node < b.node ? -1 : 1));
    if (best) samples.push(best);
    else
      notes.push(
        `Nothing was tried on ${listSome(group.map(({ node }) => node))}: cordoned, unwell, or with the agent down.`,
      );
  }
  if (enforcing.length === 0) notes.push("No node has an agent that is known to enforce with AppArmor or BPF-LSM.");
  return { samples, notes: [...notes, ...describeHolds(nodes.holds(Date.now()).filter(isStranded))] };
}

export function sampleOf({ metadata: { name }, spec }: Node, nodes: AgentNodes): Sample | undefined {
  const enforcer = nodes.enforcerOf(name);
  const containers = nodes.agentOn(name)?.spec.containers ?? [];
  const image = (containers.find((container) => container.name === "kubearmor") ?? containers[0])?.image;
  if (!image || !isEnforcing(enforcer)) return undefined;
  const daemonSet = nodes.poolOf(name);
  return { node: name, enforcer, pool: daemonSet?.metadata.name ?? "", daemonSet, image, taints: spec?.taints ?? [] };
}
