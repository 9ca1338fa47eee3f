import { AgentNodes } from "../../kubearmor/injection/nodes.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { WEBHOOK_NAME } from "../../model/installation.ts";
import type { KubeObject, LabelSelector } from "../../model/kubernetes.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { allWorkloads, type Workload } from "../../fleet/workload.ts";
import { readFleet } from "../../fleet/snapshot.ts";
import { type AgentConfig, readAgentConfig } from "../../kubearmor/agent-config.ts";

/** One read of a cluster, by which any number of policies are judged. */
export interface Landscape {
  fleet: Fleet;
  nodes: AgentNodes;
  /** By namespace. */
  workloads: Map<string, Workload[]>;
  /** Absent where KubeArmor is not installed. */
  config?: AgentConfig;
  /** The namespaces whose pods the webhook is asked about. Absent where there is no webhook. */
  injected?: LabelSelector;
}

type Configuration = KubeObject & { webhooks?: { name: string; namespaceSelector?: LabelSelector }[] };

export async function readLandscape(cluster: Cluster): Promise<Landscape> {
  const [fleet, config, configurations] = await Promise.all([
    readFleet(cluster),
    readAgentConfig(cluster),
    cluster.list<Configuration>(RESOURCES.MutatingWebhookConfiguration),
  ]);
  const webhook = configurations.flatMap(({ webhooks = [] }) => webhooks).find(({ name }) => name === WEBHOOK_NAME);
  return landscapeOf(fleet, config, webhook && (webhook.namespaceSelector ?? {}));
}

export function landscapeOf(fleet: Fleet, config?: AgentConfig, injected?: LabelSelector): Landscape {
  const workloads = Map.groupBy(allWorkloads(fleet), ({ namespace }) => namespace);
  return { fleet, nodes: new AgentNodes(fleet), workloads, config, injected };
}
