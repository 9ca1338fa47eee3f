import { splitIntoStages } from "../../engine/split.ts";
import { isAgent } from "../../kubearmor/injection/fitness.ts";
import { matchesGlob } from "../../model/glob.ts";
import type { Node } from "../../model/kubernetes.ts";
import { allStages, type Rollout, type RolloutStage } from "../../model/security-policy/rollout.ts";
import { appliesToNode } from "../../model/security-policy/selects.ts";
import { isQuota, type NodeRestrictions } from "./nodes/change.ts";
import { protectedAmong, type Survey } from "./survey.ts";

export interface PlannedStage {
  name: string;
  namespaces: string[];
  nodes: string[];
  bake?: string;
}

/** Divides namespaces, each given with its number of pods, and nodes. What no stage picks comes last; empty stages are left out. */
export function planStages(
  sizes: ReadonlyMap<string, number>,
  stages?: RolloutStage[],
  nodes: string[] = [],
): PlannedStage[] {
  const smallestFirst = [...sizes].sort(([a, aSize], [b, bSize]) => aSize - bSize || (a < b ? -1 : 1));
  const split = splitIntoStages(
    smallestFirst.map(([name]) => name),
    allStages(stages),
    ({ namespaces: globs }, namespace) => globs?.some((glob) => matchesGlob(glob, namespace)) ?? true,
  );
  const byNode = splitIntoStages(nodes, allStages(stages), ({ namespaces }) => namespaces === undefined);
  return split.stages
    .map(([{ name, bake }, namespaces], index) => ({ name, namespaces, nodes: byNode.stages[index]?.[1] ?? [], bake }))
    .filter((stage) => stage.namespaces.length + stage.nodes.length > 0);
}

const CONTROL_PLANE = "node-role.kubernetes.io/control-plane";

/** Nodes with few pods come first, but one with none shows little, and one of the control plane has most to lose. */
function inOrder(nodes: NodeRestrictions): string[] {
  const riskOf = ({ metadata: { name, labels = {} } }: Node): number => {
    const pods = nodes.agents.fleet.podsOn(name).filter((pod) => !isAgent(pod)).length;
    return (CONTROL_PLANE in labels ? 2e6 : 0) + (pods || 1e6);
  };
  const selecting = nodes.changes.flatMap(({ policy, before = {} }) => [policy.spec, before]);
  return nodes
    .restricted()
    .filter((node) => selecting.some((spec) => !isQuota(spec) && appliesToNode(spec, node)))
    .map((node) => ({ name: node.metadata.name, risk: riskOf(node) }))
    .sort((a, b) => a.risk - b.risk || (a.name < b.name ? -1 : 1))
    .map(({ name }) => name);
}

export function stagesFor({ restrictions, nodes }: Survey, { stages }: Rollout): PlannedStage[] {
  const sizes = new Map<string, number>();
  for (const { workload, pods } of protectedAmong(restrictions))
    sizes.set(workload.namespace, (sizes.get(workload.namespace) ?? 0) + pods.length);
  return planStages(sizes, stages, inOrder(nodes));
}
