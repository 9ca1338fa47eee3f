/** Reads a cluster, and says what is blocked and who is protected. It changes nothing. */
import { CONTROLLER_KINDS } from "../../fleet/fleet.ts";
import { readKinds } from "../../fleet/snapshot.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { Coverage, NodeCoverage } from "../../model/coverage.ts";
import { onApiError } from "../../model/errors.ts";
import { suspensionNote } from "../../model/suspension.ts";
import { AGENT_DEFAULTS, type AgentConfig, readAgentConfig } from "../agent-config.ts";
import { AgentNodes } from "../injection/nodes.ts";
import { caveatsOf, reportsKernel } from "../injection/protection.ts";
import { describeHolds, type Hold } from "../injection/startup-taint.ts";
import {
  noteInjectionPath,
  readInstalled,
  type Installed,
  listPolicies,
  maySeeWebhooks,
  type StoredPolicy,
} from "../install/installed.ts";
import { Receipts } from "../receipts.ts";
import { readSuspensionsIfAllowed, summaryOf } from "../suspensions.ts";
import { judgeNewPods } from "./new-pods.ts";
import { notesOnLevels, summarise } from "./summary.ts";
import { type CoverageFacts, coverWorkloads, enforcerName } from "./workloads.ts";

/** Less than a plan reads, so that an auditor needs fewer rights. */
const KINDS = ["Namespace", "Node", "Pod", ...CONTROLLER_KINDS];

/** Without the agents' ConfigMap, only what a namespace says of itself is known to be blocked or heard. */
const UNREAD_CONFIG: AgentConfig = { ...AGENT_DEFAULTS, visibility: [] };

export interface Reading {
  now: number;
  facts: CoverageFacts;
  /** Absent if they may not be read. */
  policies?: StoredPolicy[];
}

export async function readFacts(cluster: Cluster): Promise<Reading> {
  const [now, fleet, installed, policies, config = UNREAD_CONFIG] = await Promise.all([
    cluster.serverTime(),
    readKinds(cluster, Object.fromEntries(KINDS.map((kind) => [kind, {}]))),
    readInstalled(cluster),
    listPolicies(cluster).catch(onApiError([403], () => undefined)),
    readAgentConfig(cluster).catch(onApiError([403], () => undefined)),
  ]);
  await noteInjectionPath(cluster, fleet, installed);
  const nodes = new AgentNodes(fleet);
  return { now, policies, facts: { nodes, installed, config, receipts: new Receipts(nodes, () => now) } };
}

export async function readCoverage(cluster: Cluster): Promise<Coverage> {
  const [{ now, facts, policies }, records] = await Promise.all([
    readFacts(cluster),
    readSuspensionsIfAllowed(cluster),
  ]);
  const suspensions = records?.map(summaryOf);
  const { nodes, installed } = facts;
  const workloads = coverWorkloads(facts, policies);
  const counted = workloads.filter(({ inScope }) => inScope);
  const holds = nodes.holds(now);
  const { clusterName } = installed;
  return {
    ...summarise(counted, suspensions),
    takenAt: new Date(now).toISOString().replace(/\.\d+/, ""),
    cluster: {
      uid: nodes.fleet.namespace("kube-system")?.metadata.uid ?? "",
      ...(clusterName && { name: clusterName }),
    },
    newPods: await judgeNewPods(cluster, facts),
    nodes: coverNodes(facts, holds),
    workloads,
    ...(suspensions && { suspensions }),
    notes: [
      ...(suspensions?.map(suspensionNote) ?? []),
      ...describeHolds(holds),
      ...notesOnLevels(counted),
      ...caveatsOf(nodes, facts.receipts),
      ...notesOnRights(installed, policies !== undefined),
    ],
  };
}

function coverNodes({ nodes, receipts }: CoverageFacts, holds: Hold[]): NodeCoverage[] {
  const reasons = new Map(holds.map(({ node, reason }) => [node, { held: reason }]));
  return [...nodes.fleet.all("Node")]
    .map(({ metadata: { name } }) => {
      const kernelReports = reportsKernel(name, nodes, receipts);
      return {
        name,
        enforcer: enforcerName(nodes, name),
        agent: nodes.agentState(name),
        kernelReports,
        ...reasons.get(name),
      };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

function notesOnRights(installed: Installed, maySeePolicies: boolean): string[] {
  const notes = [
    !maySeeWebhooks(installed) &&
      "The caller may not list webhooks, so every namespace but the system's and the provider's counts as in scope.",
    installed.forbidden.includes(RESOURCES.ConfigMap.kind) &&
      "The caller may not list ConfigMaps, so suspensions may be missing, the untracked namespaces are taken from the agents' flags, and postures and visibility from the namespaces alone.",
    !maySeePolicies &&
      "The caller may not list KubeArmor's policies, so none is shown, and no level is above `confined`.",
  ];
  return notes.filter((note) => note !== false);
}
