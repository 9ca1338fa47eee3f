/** How the KubeArmor in a cluster is set up, whoever installed it. */
import type { Fleet } from "../../fleet/fleet.ts";
import { isTerminating } from "../../fleet/pod.ts";
import { readKinds } from "../../fleet/snapshot.ts";
import { RESOURCES, type Cluster, type Query, type ResourceType } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import { WEBHOOK_NAME, type PolicyKind, isBuiltIn } from "../../model/installation.ts";
import type { ConfigMap, KubeObject, LabelSelector } from "../../model/kubernetes.ts";
import { SYSTEM_NAMESPACES } from "../../model/names.ts";
import { reachesNamespace } from "../../model/provider-namespaces.ts";
import { type PolicyObject, policyType } from "../../model/security-policy/flatten.ts";
import type { Registration } from "../../restart/injectors/registration.ts";
import { AGENT_CONFIG_MAP, AGENTS } from "../agents.ts";
import { AgentNodes } from "../injection/nodes.ts";

export type StoredPolicy = KubeObject & PolicyObject;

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
  const list = <T extends KubeObject>(type: ResourceType, query?: Query): Promise<T[] | undefined> =>
    cluster.list<T>(type, query).catch(onApiError([403], () => void forbidden.push(type.kind)));
  const [configurations = [], [settings] = []] = await Promise.all([
    list<Registration>(RESOURCES.MutatingWebhookConfiguration),
    list<ConfigMap>(RESOURCES.ConfigMap, AGENT_CONFIG_MAP),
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

export const maySeeWebhooks = ({ forbidden }: Installed): boolean =>
  !forbidden.includes(RESOURCES.MutatingWebhookConfiguration.kind);

/** Whether the install means to confine a namespace. With no webhook, that is all but the system's and the provider's. */
export function isMeantToBeConfined({ namespaceSelector = {} }: Installed, namespace: KubeObject | undefined): boolean {
  if (!namespace || SYSTEM_NAMESPACES.includes(namespace.metadata.name)) return false;
  return reachesNamespace(namespaceSelector, namespace.metadata);
}

/** The namespaces in which to try a pod. `default` is first: it is no application's, and most callers may use it. */
export function probeNamespaces(all: Iterable<KubeObject>, isFit: (namespace: KubeObject) => boolean): string[] {
  return [...all]
    .filter((namespace) => !isTerminating(namespace) && isFit(namespace))
    .map(({ metadata }) => metadata.name)
    .sort((a, b) => Number(b === "default") - Number(a === "default"));
}

/** Reads just the namespaces, the nodes and the agents. */
export async function readAgentNodes(cluster: Cluster): Promise<AgentNodes> {
  return new AgentNodes(await readKinds(cluster, { Namespace: {}, Node: {}, Pod: AGENTS, DaemonSet: AGENTS }));
}

/** Adds to the fleet what decides whether a pod can get its profile only at its creation. */
export async function noteInjectionPath(cluster: Cluster, fleet: Fleet, { webhook }: Installed): Promise<void> {
  if (!webhook || !isBuiltIn(webhook)) return;
  fleet.registrations.push(webhook);
  fleet.serverVersion = await cluster.serverVersion();
}

/** The policies of these kinds, or else of the two that select pods. A cluster that lacks a kind's CRD has none of it. */
export async function listPolicies(
  cluster: Cluster,
  query: Query = {},
  kinds: readonly PolicyKind[] = ["KubeArmorPolicy", "KubeArmorClusterPolicy"],
): Promise<StoredPolicy[]> {
  const list = async (kind: PolicyKind): Promise<StoredPolicy[]> => {
    const items = await cluster.list<StoredPolicy>(policyType(kind), query).catch(onApiError([404], () => []));
    return items.map((item) => ({ ...item, kind, spec: item.spec ?? {} }));
  };
  return (await Promise.all(kinds.map(list))).flat();
}
