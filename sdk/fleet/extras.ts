/** What a plan reads beyond the fleet itself. A caller may lack the right to each, and is told what went unchecked. */
import { argument } from "../model/argument-names.ts";
import { mapFew } from "../model/async.ts";
import { RESOURCES, type Cluster, type ResourceType } from "../model/cluster.ts";
import { isApiError } from "../model/errors.ts";
import { isBuiltIn } from "../model/installation.ts";
import type { KubeObject, LabelSelector, Labels } from "../model/kubernetes.ts";
import type { Fleet } from "./fleet.ts";
import { controllerOf } from "./pod.ts";
import type { WebhookBackend } from "./webhook-backends.ts";

export const EXTRA_KINDS = ["PersistentVolume", "Rollout", "Service"] as const;
export type ExtraKind = (typeof EXTRA_KINDS)[number];

const ROLLOUTS: ResourceType = { apiVersion: "argoproj.io/v1alpha1", kind: "Rollout", plural: "rollouts" };
const AUTOSCALER_STATUS = { namespace: "kube-system", name: "cluster-autoscaler-status" };

const uncheckedNotes = () => ({
  PersistentVolume:
    "Which nodes a volume is tied to is unchecked: that takes permission to list and watch persistentvolumes.",
  Rollout: "Whether an Argo Rollout is paused is unchecked: that takes permission to list and watch rollouts.",
  Service: `Which workloads are behind a Service is unchecked, so each that lacks a readiness probe gets ${argument("warmUp")}: that takes permission to list and watch services.`,
  webhooks:
    "Which workloads serve a webhook is unchecked, so none is restarted alone, and so is whether mixed nodes leave a pod without its profile: that takes permission to list webhook configurations and get services.",
});

/** `follow` puts one kind into the fleet. A kind that nothing in the fleet refers to is not asked for. */
export async function readExtras(
  cluster: Cluster,
  fleet: Fleet,
  follow: (kind: ExtraKind, type: ResourceType) => Promise<void>,
): Promise<void> {
  const hasClaims = !fleet.all("PersistentVolumeClaim").next().done;
  const hasRollouts = fleet.all("ReplicaSet").some((each) => controllerOf(each)?.apiVersion === ROLLOUTS.apiVersion);
  const reads: [subject: keyof ReturnType<typeof uncheckedNotes>, Promise<unknown> | false][] = [
    ["PersistentVolume", hasClaims && follow("PersistentVolume", RESOURCES.PersistentVolume)],
    ["Rollout", hasRollouts && follow("Rollout", ROLLOUTS)],
    ["Service", follow("Service", RESOURCES.Service)],
    ["webhooks", readWebhooks(cluster, fleet)],
  ];
  const [autoscaler, ...results] = await Promise.allSettled([
    findAutoscaler(cluster, fleet),
    ...reads.map(async ([, read]) => read),
  ]);
  if (autoscaler.status === "fulfilled") fleet.autoscaler = autoscaler.value;
  for (const [index, [subject]] of reads.entries()) {
    const result = results[index];
    if (result?.status !== "rejected" || isApiError(result.reason, 404)) continue;
    if (!isApiError(result.reason, 403)) throw result.reason;
    fleet.unchecked.push(uncheckedNotes()[subject]);
    if (subject === "Service") fleet.servicesUnread = true;
  }
}

async function findAutoscaler(cluster: Cluster, fleet: Fleet): Promise<string | undefined> {
  if (fleet.all("Node").some(({ metadata }) => metadata.labels?.["karpenter.sh/nodepool"])) return "Karpenter";
  return (await cluster.get(RESOURCES.ConfigMap, AUTOSCALER_STATUS)) && "the cluster autoscaler";
}

interface Webhook {
  name: string;
  clientConfig?: { service?: { namespace: string; name: string } };
  failurePolicy?: string;
  rules?: { operations?: string[]; resources?: string[]; apiGroups?: string[] }[];
  namespaceSelector?: LabelSelector;
  objectSelector?: LabelSelector;
}

async function readWebhooks(cluster: Cluster, fleet: Fleet): Promise<void> {
  const configurations = await Promise.all(
    [RESOURCES.MutatingWebhookConfiguration, RESOURCES.ValidatingWebhookConfiguration].map((type) =>
      cluster.list<KubeObject & { webhooks?: Webhook[] }>(type),
    ),
  );
  fleet.registrations.push(...(configurations[0] ?? []).filter(isBuiltIn));
  if (fleet.registrations.length > 0) fleet.serverVersion = await cluster.serverVersion();
  const served = configurations
    .flat()
    .flatMap(({ webhooks = [] }) => webhooks)
    .flatMap((webhook) => (webhook.clientConfig?.service ? [{ webhook, service: webhook.clientConfig.service }] : []));
  const byService = Map.groupBy(served, ({ service }) => `${service.namespace}/${service.name}`);
  const found = await mapFew([...byService.values()], async (group) => {
    const { namespace = "", name = "" } = group[0]?.service ?? {};
    const service = await cluster.get<{ spec?: { selector?: Labels } }>(RESOURCES.Service, { namespace, name });
    const selector = service?.spec?.selector ?? {};
    if (Object.keys(selector).length === 0) return [];
    return group.map(({ webhook }) => ({ webhook: webhook.name, namespace, selector, blocks: blockedPods(webhook) }));
  });
  fleet.webhookBackends.push(...found.flat());
}

function blockedPods(webhook: Webhook): WebhookBackend["blocks"] {
  const { failurePolicy, rules = [], namespaceSelector = {}, objectSelector = {} } = webhook;
  const has = (values: string[] | undefined, wanted: string): boolean =>
    values?.some((value) => [wanted, "*", "*/*"].includes(value)) ?? false;
  const seesNewPods = rules.some(
    ({ operations, apiGroups, resources }) => has(operations, "CREATE") && has(apiGroups, "") && has(resources, "pods"),
  );
  return failurePolicy !== "Ignore" && seesNewPods ? { namespaceSelector, objectSelector } : undefined;
}
