/** How the KubeArmor in a cluster is set up, whoever installed it. */
import { isBuiltIn } from "../injection/path.ts";
import type { Registration } from "../../restart/injectors/registration.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import { AGENT_APP, WEBHOOK_NAME } from "../../model/installation.ts";
import type { ConfigMap, KubeObject, LabelSelector, Node, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL, SYSTEM_NAMESPACES } from "../../model/names.ts";
import { reachesNamespace } from "../../model/provider-namespaces.ts";
import { Fleet } from "../../fleet/fleet.ts";
import { slimNode, slimObject, slimPod } from "../../fleet/slim.ts";
import { findAgents } from "./existing.ts";

export interface Installed {
  /** Absent if there is none, or it may not be read. */
  webhook?: Registration;
  /** The namespaces that the webhook is registered for. */
  namespaceSelector?: LabelSelector;
  /** `untrackedNs` and `cluster` of the agents' ConfigMap. */
  untracked?: string;
  clusterName?: string;
  /** The kinds that the caller may not list. */
  forbidden: string[];
}

export async function readInstalled(cluster: Cluster): Promise<Installed> {
  const forbidden: string[] = [];
  const tolerating = (kind: string) => (error: unknown) => {
    if (!isApiError(error, 403)) throw error;
    forbidden.push(kind);
    return [];
  };
  const { MutatingWebhookConfiguration: webhooks, ConfigMap: configMaps } = RESOURCES;
  const [configurations, [settings]] = await Promise.all([
    cluster.list<Registration>(webhooks).catch(tolerating(webhooks.kind)),
    cluster
      .list<ConfigMap>(configMaps, { labelSelector: `${KUBEARMOR_APP_LABEL}=kubearmor-configmap` })
      .catch(tolerating(configMaps.kind)),
  ]);
  const hookOf = (configuration?: Registration): { namespaceSelector?: LabelSelector } | undefined =>
    configuration?.webhooks?.find(({ name }) => name === WEBHOOK_NAME);
  const webhook = configurations.find(hookOf);
  return {
    webhook,
    namespaceSelector: hookOf(webhook)?.namespaceSelector,
    untracked: settings?.data?.untrackedNs,
    clusterName: settings?.data?.cluster,
    forbidden: forbidden.sort(),
  };
}

/** Whether the install means to confine this namespace. Where there is no webhook to say, all but the system's and the provider's. */
export function isMeantToBeConfined({ namespaceSelector = {} }: Installed, { metadata }: KubeObject): boolean {
  return !SYSTEM_NAMESPACES.includes(metadata.name) && reachesNamespace(namespaceSelector, metadata);
}

/** A fleet of just the namespaces, the nodes and the agents, which is all that `AgentNodes` looks at. */
export async function readAgentFleet(cluster: Cluster): Promise<Fleet> {
  const [namespaces, nodes, agents, pools] = await Promise.all([
    cluster.list(RESOURCES.Namespace, {}, slimObject),
    cluster.list<Node>(RESOURCES.Node, {}, slimNode),
    cluster.list<Pod>(RESOURCES.Pod, { labelSelector: `${KUBEARMOR_APP_LABEL}=${AGENT_APP}` }, slimPod),
    findAgents(cluster),
  ]);
  const fleet = new Fleet();
  for (const namespace of namespaces) fleet.set("Namespace", namespace);
  for (const node of nodes) fleet.set("Node", node);
  for (const agent of agents) fleet.set("Pod", agent);
  for (const pool of pools) fleet.set("DaemonSet", pool);
  return fleet;
}

/** Adds to the fleet what decides whether a pod gets its profile at creation alone. */
export async function noteInjectionPath(cluster: Cluster, fleet: Fleet, { webhook }: Installed): Promise<void> {
  if (!webhook || !isBuiltIn(webhook)) return;
  fleet.registrations.push(webhook);
  fleet.serverVersion = await cluster.serverVersion();
}
