import { readFleet } from "../../fleet/snapshot.ts";
import { allWorkloads, type Workload } from "../../fleet/workload.ts";
import { type AgentConfig, readAgentConfig } from "../../kubearmor/agent-config.ts";
import { KEEPS_VISIBILITY_ANNOTATION } from "../../kubearmor/audit-visibility.ts";
import type { Facts } from "../../kubearmor/coverage/gaps.ts";
import { AgentNodes } from "../../kubearmor/injection/nodes.ts";
import { readInstalled } from "../../kubearmor/install/installed.ts";
import type { Cluster } from "../../model/cluster.ts";

/** One read of a cluster, by which any number of policies are judged. */
export interface ClusterSnapshot extends Facts {
  /** By namespace. */
  workloads: Map<string, Workload[]>;
  /** Absent where KubeArmor is not installed. */
  config?: AgentConfig;
}

export async function readSnapshot(cluster: Cluster): Promise<ClusterSnapshot> {
  const [fleet, installed, config] = await Promise.all([
    readFleet(cluster),
    readInstalled(cluster),
    readAgentConfig(cluster),
  ]);
  const workloads = Map.groupBy(allWorkloads(fleet), ({ namespace }) => namespace);
  const keepsVisibility = [...fleet.all("Deployment")].some(
    ({ metadata }) => metadata.annotations?.[KEEPS_VISIBILITY_ANNOTATION],
  );
  return { nodes: new AgentNodes(fleet), installed, workloads, config: config && { ...config, keepsVisibility } };
}
