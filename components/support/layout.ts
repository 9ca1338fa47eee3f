/** What `Agent` reads of a cluster before it changes anything, and the pools and warnings that follow from it. */
import type * as pulumi from "@pulumi/pulumi";
import { withCluster } from "../../sdk/cluster/index.ts";
import { AGENT_CONFIG_MAP, findAgents } from "../../sdk/kubearmor/agents.ts";
import { hasTls } from "../../sdk/kubearmor/feeds/sources.ts";
import { readEarlierAgents, type EarlierAgents } from "../../sdk/kubearmor/install/earlier-agents.ts";
import { isOurs } from "../../sdk/kubearmor/install/existing.ts";
import { isOpenShift } from "../../sdk/kubearmor/install/platform.ts";
import { RESOURCES, type Connection } from "../../sdk/model/cluster.ts";
import { messageOf } from "../../sdk/model/errors.ts";
import type { ConfigMap, Controller, Labels, Node } from "../../sdk/model/kubernetes.ts";
import { daemonSet, installedPools, unloadsProfiles } from "../objects/agent.ts";
import { replacedBy } from "../objects/agent-updates.ts";
import { HOSTNAME_LABEL, planPools, type Pool } from "../objects/pools.ts";
import type { AgentSettings } from "../settings/agent.ts";
import {
  bpfGapWarning,
  closingFeedsWarning,
  lastGapWarning,
  looseProfilesWarning,
  misdeclaredWarning,
  unloadingWarning,
} from "./agent-warnings.ts";
import { warn } from "./log.ts";
import { taintChangeWarnings } from "./startup-taint.ts";
import { listNodes } from "./survey.ts";
import { liveSettingsWarning, poolMoves, poolMovesWarning, refuseUntriedMoves } from "./unstaged.ts";
import { userError } from "./user-error.ts";

export interface Layout {
  nodes: Node[];
  agents: Controller[];
  earlier: EarlierAgents;
  /** The data of our agents' ConfigMap. */
  config?: Labels;
  /** Some agent of ours is installed that unloads AppArmor profiles. */
  unloading: boolean;
  /** Some agent is installed whose feed has no TLS. */
  plainFeeds: boolean;
  openShift: boolean;
}

export function readLayout(connection: Connection): Promise<Layout> {
  return withCluster(connection, async (cluster) => {
    const [nodes, agents, configMaps, openShift] = await Promise.all([
      listNodes(cluster),
      findAgents(cluster),
      cluster.list<ConfigMap>(RESOURCES.ConfigMap, AGENT_CONFIG_MAP),
      isOpenShift(cluster),
    ]);
    return {
      nodes,
      openShift,
      agents,
      earlier: await readEarlierAgents(cluster, agents),
      config: configMaps.find(isOurs)?.data,
      unloading: agents.filter(isOurs).some(unloadsProfiles),
      plainFeeds: agents.some(({ spec }) => !spec.template.spec.containers.some(hasTls)),
    };
  });
}

export const isOnOpenShift = ({ environment }: AgentSettings, layout?: Layout): boolean =>
  environment === "openshift" || layout?.openShift === true;

/** Warns on the component's row of what the update will do, and throws if it must not be made. */
export function checkedPools(component: pulumi.Resource, settings: AgentSettings, layout?: Layout): Pool[] {
  try {
    const pools = planPools(settings, layout?.nodes ?? [], installedPools(layout?.agents ?? []));
    const warnings = [
      ...(layout ? reviewChange(settings, pools, layout) : []),
      unloadingWarning(settings, layout),
      listedByNameWarning(pools),
    ];
    for (const warning of warnings) {
      if (warning) void warn(warning, component);
    }
    return pools;
  } catch (error) {
    throw userError(messageOf(error), component);
  }
}

function reviewChange(settings: AgentSettings, pools: Pool[], layout: Layout): (string | undefined)[] {
  const { nodes, agents } = layout;
  const openShift = isOnOpenShift(settings, layout);
  const wanted = pools.map((pool) => daemonSet(settings, pool, { openShift }) as Controller);
  const isStaged = settings.rollout !== false;
  const moves = poolMoves(wanted, agents.filter(isOurs), nodes);
  if (isStaged) refuseUntriedMoves(moves);
  return [
    lastGapWarning(settings, layout),
    looseProfilesWarning(layout),
    // The plan of the stages names these nodes itself.
    isStaged ? undefined : bpfGapWarning(replacedBy(wanted, agents), nodes),
    poolMovesWarning(moves),
    liveSettingsWarning(settings, layout.config),
    closingFeedsWarning(settings, layout),
    misdeclaredWarning(settings, nodes),
    ...taintChangeWarnings(settings.startupTaint, layout),
  ];
}

function listedByNameWarning(pools: Pool[]): string | undefined {
  const pool = pools.find(({ name, terms }) => name.startsWith("auto-") && terms[0]?.at(-1)?.key === HOSTNAME_LABEL);
  if (!pool) return undefined;
  return (
    `No label sets the nodes of the detected pool ${pool.name} apart, so it lists them by name, and a node of ` +
    "that kind that joins later needs another update. Give them a label, and a pool in nodePools."
  );
}
