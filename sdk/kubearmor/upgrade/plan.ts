/** Which node is in which stage, and how many go at once. The run and its preview both go by this. */
import { finalBake } from "../../engine/pace.ts";
import { splitIntoStages } from "../../engine/split.ts";
import { isLeaving, isNodeUp } from "../../fleet/node-states.ts";
import { controllerOf, isReady } from "../../fleet/pod.ts";
import { resolveCount } from "../../fleet/workload.ts";
import { laterStages, type UpgradeStage } from "../../model/agent-rollout.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { SYSTEM_NAMESPACES } from "../../model/names.ts";
import { CANARY, type Pace, paceSchema } from "../../model/pace.ts";
import { matchesSelector } from "../../model/selector.ts";
import { type Agents, isOld } from "./agents.ts";
import type { PoolRelease, UpgradeRequest } from "./request.ts";

/** A node whose agent is to be replaced. */
export interface Target {
  node: string;
  pool: PoolRelease;
  /** Its pool, enforcer and kernel. A canary stands for the nodes that share these. */
  group: string;
}

/** Each node that has passed lets this many more of its pool go at once. */
const WIDENING = 10;

export const keyOf = (namespace: string, node: string): string => `${namespace}/Node/${node}`;

export function paceOf({ rollout }: UpgradeRequest): Pace {
  const later = laterStages(rollout.stages).map(({ name, soak, bake }) => ({ name, soak, bake }));
  const pace = paceSchema.parse({ ...rollout, stages: later });
  // With a bake of its own, the stage bakes each time that it comes round: once for each canary.
  const canary = { name: CANARY.name, soak: later.find(isCanary)?.soak, bake: `${finalBake(pace, CANARY.name)}ms` };
  return { ...pace, stages: [canary, ...later.filter((stage) => !isCanary(stage))] };
}

const isCanary = ({ name }: UpgradeStage): boolean => name === CANARY.name;

/** The most agents of a pool of `size` that may be away at once. */
export function mostAway({ maxUnavailable }: Pick<UpgradeRequest, "maxUnavailable">, size: number): number {
  const most = maxUnavailable === undefined ? Math.floor(size / 10) : resolveCount(maxUnavailable, size, Math.ceil);
  return Math.max(1, most);
}

export const atOnce = (most: number, passed: number): number => Math.max(1, Math.min(most, WIDENING * passed));

export function targetOn(agents: Agents, pool: PoolRelease, node: string): Target {
  const kernel = agents.fleet.node(node)?.status?.nodeInfo?.kernelVersion;
  return { node, pool, group: [pool.name, agents.enforcerOf(node), kernel].filter(Boolean).join(", ") };
}

/** The nodes with an old agent, those with the fewest pods first. */
export function targetsOf(agents: Agents, pools: PoolRelease[]): Target[] {
  const { fleet } = agents;
  return pools
    .flatMap((pool) =>
      agents
        .of(pool.name)
        .filter(([node, agent]) => isOld(agent, pool) && fleet.node(node))
        .map(([node]) => ({ target: targetOn(agents, pool, node), pods: fleet.podsOn(node).length })),
    )
    .sort((a, b) => a.pods - b.pods || (a.target.node < b.target.node ? -1 : 1))
    .map(({ target }) => target);
}

/** `taken` is how many of a pool a stage has begun in earlier parts of the run. */
export function splitTargets<T extends Target>(
  agents: Agents,
  targets: readonly T[],
  { stages }: UpgradeRequest["rollout"],
  taken: (pool: string, stage: string) => number = () => 0,
): [UpgradeStage, T[]][] {
  const later = laterStages(stages);
  const picks = ({ nodeSelector }: UpgradeStage, { node }: T): boolean =>
    matchesSelector({ matchLabels: nodeSelector }, agents.fleet.node(node)?.metadata.labels);
  const byPool = [...Map.groupBy(targets, ({ pool }) => pool.name)].map(
    ([pool, own]) => new Map(splitIntoStages(own, later, picks, (stage) => taken(pool, stage)).stages),
  );
  return later.map((stage) => [stage, byPool.flatMap((split) => split.get(stage) ?? [])]);
}

/**
 * The best canary among the nodes of one group, which come by stage. Only a sound node can pass, and one that runs
 * applications shows the most. A node that is down is never chosen.
 */
export function chooseCanary<T extends Target>(agents: Agents, all: T[], now: number): T | undefined {
  const { fleet } = agents;
  const isSteady = ({ node }: T): boolean => !isLeaving(fleet, node);
  const isSound = (target: T): boolean => isSteady(target) && agents.works(target.node, now);
  const hasApplications = ({ node }: T): boolean => fleet.podsOn(node).some(isServingUsers);
  const isUp = ({ node }: T): boolean => isNodeUp(fleet, node);
  return (
    all.find((each) => isSound(each) && hasApplications(each)) ??
    all.find(isSound) ??
    all.find(isSteady) ??
    all.find(isUp)
  );
}

function isServingUsers(pod: Pod): boolean {
  const { namespace = "" } = pod.metadata;
  return isReady(pod) && !SYSTEM_NAMESPACES.includes(namespace) && controllerOf(pod)?.kind !== "DaemonSet";
}
