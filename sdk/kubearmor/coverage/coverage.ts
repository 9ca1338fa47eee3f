/** Reads a cluster, and says who is protected. It changes nothing. */
import { CONTROLLER_KINDS } from "../../fleet/fleet.ts";
import { readKinds } from "../../fleet/snapshot.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { Coverage, NodeCoverage, WorkloadCoverage } from "../../model/coverage.ts";
import { kernelReport } from "../../model/enforcer.ts";
import { onApiError } from "../../model/errors.ts";
import { AgentNodes } from "../injection/nodes.ts";
import {
  noteInjectionPath,
  readInstalled,
  type Installed,
  listPolicies,
  maySeeWebhooks,
} from "../install/installed.ts";
import { judgeNewPods } from "./new-pods.ts";
import { coverWorkloads, enforcerName } from "./workloads.ts";

/** Less than a plan reads, so that an auditor needs fewer rights. */
const KINDS = ["Namespace", "Node", "Pod", ...CONTROLLER_KINDS];

export async function readCoverage(cluster: Cluster): Promise<Coverage> {
  const [now, fleet, installed, policies] = await Promise.all([
    cluster.serverTime(),
    readKinds(cluster, Object.fromEntries(KINDS.map((kind) => [kind, {}]))),
    readInstalled(cluster),
    listPolicies(cluster).catch(onApiError([403], () => undefined)),
  ]);
  await noteInjectionPath(cluster, fleet, installed);
  const facts = { nodes: new AgentNodes(fleet), installed };
  const workloads = coverWorkloads(facts, policies);
  const { clusterName } = installed;
  return {
    takenAt: new Date(now).toISOString().replace(/\.\d+/, ""),
    cluster: { uid: fleet.namespace("kube-system")?.metadata.uid ?? "", ...(clusterName && { name: clusterName }) },
    summary: summarise(workloads),
    newPods: await judgeNewPods(cluster, facts),
    nodes: coverNodes(facts.nodes),
    workloads,
    notes: [...facts.nodes.caveats(), ...notesOnRights(installed, policies !== undefined)],
  };
}

function summarise(workloads: WorkloadCoverage[]): Coverage["summary"] {
  const counted = workloads.filter(({ inScope }) => inScope);
  const covered = counted.filter((workload) => workload.protected).length;
  const percent = Math.floor((100 * covered) / counted.length);
  return { inScope: counted.length, protected: covered, ...(counted.length > 0 && { percent }) };
}

function coverNodes(nodes: AgentNodes): NodeCoverage[] {
  return [...nodes.fleet.all("Node")]
    .map((node) => {
      const { name } = node.metadata;
      const kernelReports = kernelReport(node) !== undefined;
      return { name, enforcer: enforcerName(nodes, name), agent: nodes.agentState(name), kernelReports };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

function notesOnRights(installed: Installed, maySeePolicies: boolean): string[] {
  const notes = [
    !maySeeWebhooks(installed) &&
      "The caller may not list webhooks, so every namespace but the system's and the provider's counts as in scope.",
    installed.forbidden.includes(RESOURCES.ConfigMap.kind) &&
      "The caller may not list ConfigMaps, so the untracked namespaces are taken from the agents' flags.",
    !maySeePolicies && "The caller may not list KubeArmor's policies, so none is shown.",
  ];
  return notes.filter((note) => note !== false);
}
