/** Reads a cluster, and says who is protected. It changes nothing. */
import { AgentNodes } from "../injection/nodes.ts";
import { caveats } from "../injection/protection.ts";
import { noteInjectionPath, readInstalled, type Installed } from "../install/installed.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { Coverage, NodeCoverage, WorkloadCoverage } from "../../model/coverage.ts";
import { kernelReport } from "../../model/enforcer.ts";
import { isApiError } from "../../model/errors.ts";
import { POLICY_GROUP, POLICY_KINDS } from "../../model/installation.ts";
import { CONTROLLER_KINDS, Fleet, type FleetKind, type FleetObjects } from "../../fleet/fleet.ts";
import { slimNode, slimObject, slimPod, slimReplicaSet } from "../../fleet/slim.ts";
import { judgeNewPods } from "./new-pods.ts";
import { coverWorkloads, enforcerName, type Facts, type Policy } from "./workloads.ts";

export async function readCoverage(cluster: Cluster): Promise<Coverage> {
  const [now, fleet, installed, policies] = await Promise.all([
    cluster.serverTime(),
    readWorkloads(cluster),
    readInstalled(cluster),
    readPolicies(cluster),
  ]);
  await noteInjectionPath(cluster, fleet, installed);
  const facts = { fleet, nodes: new AgentNodes(fleet), installed, policies };
  const workloads = coverWorkloads(facts);
  const { clusterName } = installed;
  return {
    takenAt: new Date(now).toISOString().replace(/\.\d+/, ""),
    cluster: { uid: fleet.namespace("kube-system")?.metadata.uid ?? "", ...(clusterName && { name: clusterName }) },
    summary: summarise(workloads),
    newPods: await judgeNewPods(cluster, facts),
    nodes: coverNodes(facts),
    workloads,
    notes: [...caveats(facts.nodes), ...notesOnRights(installed, policies)],
  };
}

/** Less than a plan reads, so that an auditor needs fewer rights. */
async function readWorkloads(cluster: Cluster): Promise<Fleet> {
  const fleet = new Fleet();
  const read = async <Kind extends FleetKind & keyof typeof RESOURCES>(
    kind: Kind,
    slim: (object: FleetObjects[Kind]) => FleetObjects[Kind],
  ): Promise<void> => {
    for (const object of await cluster.list(RESOURCES[kind], {}, slim)) fleet.set(kind, object);
  };
  await Promise.all([
    read("Namespace", slimObject),
    read("Node", slimNode),
    read("Pod", slimPod),
    ...CONTROLLER_KINDS.map((kind) => read(kind, kind === "ReplicaSet" ? slimReplicaSet : slimObject)),
  ]);
  return fleet;
}

/** Undefined without the right to. A cluster that lacks the CRDs has none. */
async function readPolicies(cluster: Cluster): Promise<Policy[] | undefined> {
  const list = (kind: "KubeArmorPolicy" | "KubeArmorClusterPolicy"): Promise<Policy[]> =>
    cluster
      .list<Policy>({ apiVersion: `${POLICY_GROUP}/v1`, kind, plural: POLICY_KINDS[kind].plural })
      .catch((error: unknown) => (isApiError(error, 404) ? [] : Promise.reject(error as Error)));
  try {
    return (await Promise.all([list("KubeArmorPolicy"), list("KubeArmorClusterPolicy")])).flat();
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    return undefined;
  }
}

function summarise(workloads: WorkloadCoverage[]): Coverage["summary"] {
  const counted = workloads.filter(({ inScope }) => inScope);
  const covered = counted.filter((workload) => workload.protected).length;
  const percent = Math.floor((100 * covered) / counted.length);
  return { inScope: counted.length, protected: covered, ...(counted.length > 0 && { percent }) };
}

function coverNodes({ fleet, nodes }: Facts): NodeCoverage[] {
  return [...fleet.all("Node")]
    .map((node) => {
      const { name } = node.metadata;
      const kernelReports = kernelReport(node) !== undefined;
      return { name, enforcer: enforcerName(nodes, name), agent: nodes.agentState(name), kernelReports };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

function notesOnRights({ forbidden }: Installed, policies: Policy[] | undefined): string[] {
  const notes = [
    forbidden.includes(RESOURCES.MutatingWebhookConfiguration.kind) &&
      "The caller may not list webhooks, so every namespace but the system's and the provider's counts as in scope.",
    forbidden.includes(RESOURCES.ConfigMap.kind) &&
      "The caller may not list ConfigMaps, so the untracked namespaces are taken from the agents' flags.",
    !policies && "The caller may not list KubeArmor's policies, so none is shown.",
  ];
  return notes.filter((note) => note !== false);
}
