import { RESOURCES, type Cluster, type ObjectRef, type ResourceType, rbacType } from "../../model/cluster.ts";
import { InputError } from "../../model/errors.ts";
import { CRD } from "../../model/installation.ts";
import type { ConfigMap, Controller, KubeObject } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { PULUMI_MANAGER, RECONCILERS } from "../../model/reconcilers.ts";
import { command } from "../../model/wording.ts";
import { describeExisting, isOurs, isUpstreamChart, type Existing } from "./existing.ts";
import type { OldSettings } from "./lost-settings.ts";
import { listed, waitUntilClear } from "./obstacles.ts";

const SERVICE_ACCOUNT: ResourceType = { apiVersion: "v1", kind: "ServiceAccount", plural: "serviceaccounts" };
const PARTS = ["kubearmor", "kubearmor-controller", "kubearmor-relay", "kubearmor-operator"];

/** The names of our accounts, cluster roles and bindings. The provider cannot create an object whose name is taken. */
const OUR_ACCOUNTS = ["kubearmor-agent", "kubearmor-controller", "kubearmor-relay"];

/** Upstream's other objects, by exact name, so that nothing of the user's goes with them. */
const LEFTOVERS: [ResourceType, string[]][] = [
  [SERVICE_ACCOUNT, [...PARTS, "kubearmor-snitch", "kubearmor-agent"]],
  [RESOURCES.Service, ["kubearmor", "kubearmor-controller-webhook-service", "kubearmor-controller-metrics-service"]],
  [RESOURCES.PodDisruptionBudget, ["kubearmor-controller"]],
  [RESOURCES.ConfigMap, ["kubearmor-config"]],
  [RESOURCES.Secret, ["kubearmor-controller-webhook-server-cert"]],
];

/** Upstream's roles can delete pods, so they are removed: the operator's by name, and a chart's by Helm's annotations. */
const RBAC_TYPES = ["ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role"].map(rbacType);
const OPERATORS_RBAC = new Set([
  ...PARTS.flatMap((part) => [`${part}-clusterrole`, `${part}-clusterrolebinding`]),
  "kubearmor-snitch",
  "kubearmor-snitch-binding",
  "kubearmor-controller-leader-election-role",
  "kubearmor-controller-leader-election-rolebinding",
]);

/** Throws unless the cluster is free of KubeArmor, or holds one that may and can be taken over. */
export function refuseConflict(existing: Existing, takeOver: boolean): void {
  const found = describeExisting(existing);
  if (found.length === 0) return;
  const present = `KubeArmor is already installed: ${listed(found)}. Nothing was changed.`;
  if ([...existing.agents, ...existing.webhooks].some(isOurs)) {
    throw new InputError(
      `${present}\nAnother stack or component of this package made it, and a cluster can have only one. ` +
        "Destroy that one first; or, if this one was only renamed, give it an alias.",
    );
  }
  const obstacle = takeOver
    ? whyNotYet(existing)
    : "Set takeOver: true to replace it and keep every policy and workload pod. " +
      "Do not uninstall the chart first: that deletes the CRDs, and every policy with them.";
  if (obstacle) throw new InputError(`${present}\n${obstacle}`);
}

/** The user's word that the tool that applied an object has forgotten it. The object itself cannot show that. */
const RELEASED = "pulumi-kubearmor/released";

/** These tools know their objects by name, so after a takeover they would delete ours and the CRDs, or put theirs back. */
const DEPLOYERS = {
  Pulumi: PULUMI_MANAGER,
  ...RECONCILERS,
};

function deployerOf({ metadata: { managedFields = [], labels, annotations } }: KubeObject): string | undefined {
  const marks = [...managedFields.map(({ manager }) => manager), ...Object.keys({ ...labels, ...annotations })];
  return Object.entries(DEPLOYERS).find(([, pattern]) => marks.some((mark) => pattern.test(mark)))?.[0];
}

function whyNotYet({ releases, operators, controllers, agents, downNodes }: Existing): string | undefined {
  const other = releases.find((release) => release.records.length > 0 && !isUpstreamChart(release));
  if (other) {
    return (
      `It is part of the Helm release ${other.namespace}/${other.name}, which may hold more than KubeArmor. ` +
      "Annotate the four CRDs with helm.sh/resource-policy=keep, then upgrade that release without KubeArmor."
    );
  }
  // The workload that a takeover deletes last, so that the mark outlives an interrupted one.
  const root = operators[0] ?? agents[0] ?? controllers[0];
  const deployer = root && deployerOf(root);
  if (deployer && root.metadata.annotations?.[RELEASED] !== "true") {
    const { namespace = "", name } = root.metadata;
    const kind = agents.includes(root) ? "daemonset" : "deployment";
    return (
      `${deployer} manages it, and would later delete the CRDs, with every policy, or put it back. Have it forget the ` +
      "install without deleting anything (`pulumi state delete`; in Argo CD or Flux, a removal that does not prune). " +
      `Then say so with ${command("kubectl", "annotate", "-n", namespace, kind, name, `${RELEASED}=true`)}.`
    );
  }
  if (downNodes.length === 0) return undefined;
  return `With ${listed(downNodes)} not Ready, the old agents would go and the new could not finish. Repair or delete those nodes.`;
}

export async function readOldSettings(cluster: Cluster, { agents: [agent] }: Existing): Promise<OldSettings> {
  if (!agent) return { config: {}, flags: [] };
  const { namespace } = agent.metadata;
  const config = await cluster.get<ConfigMap>(RESOURCES.ConfigMap, { namespace, name: "kubearmor-config" });
  const flags = agent.spec.template.spec.containers.flatMap(({ args = [] }) => args);
  return { namespace, config: config?.data ?? {}, flags };
}

/** What a takeover would remove, and the settings that would go with it. */
export function describeTakeover(existing: Existing, { config, flags }: OldSettings): string {
  const settings = [
    ...Object.entries(config).flatMap(([key, value]) => (value.includes("\n") ? [] : `${key}=${value}`)),
    ...flags,
    ...(existing.relays.length > 0 ? ["a relay"] : []),
  ];
  return [
    `Taking over removes ${listed(describeExisting(existing))}. Policies and workload pods stay.`,
    "Until the new agents are ready, no policy is enforced; until the new webhook is, new pods start unconfined.",
    ...(settings.length > 0
      ? [`Its settings are not carried over, so give those you need: ${settings.join(", ")}`]
      : []),
  ].join("\n");
}

/** Removes upstream's install and keeps its CRDs. If it is interrupted, the next attempt finds what is left. */
export async function takeOver(
  cluster: Cluster,
  existing: Existing,
  { namespace: home, readyTimeout: timeout }: { namespace: string; readyTimeout: string },
  signal: AbortSignal,
): Promise<void> {
  const { operators, webhooks, controllers, relays, agents, crds, releases } = existing;
  const remove = (type: ResourceType, objects: KubeObject[]): Promise<unknown> =>
    Promise.all(objects.map(({ metadata }) => cluster.delete(type, metadata)));
  const stopped = (workloads: Controller[]): Promise<void> =>
    waitUntilClear(() => remainingPods(cluster, workloads), timeout, signal);

  // `helm uninstall` deletes what its record lists, whatever the live CRDs say. So the record has to go.
  await remove(
    RESOURCES.Secret,
    releases.flatMap(({ records }) => records),
  );
  const annotations = { "meta.helm.sh/release-name": null, "meta.helm.sh/release-namespace": null };
  for (const { metadata } of crds)
    await cluster.patch(CRD, metadata, { metadata: { annotations, ownerReferences: null } });

  // A running operator would put the webhook back, and deleting it would take the agents first. So it is only stopped.
  for (const { metadata } of operators) await cluster.patch(RESOURCES.Deployment, metadata, { spec: { replicas: 0 } });
  await stopped(operators);
  await remove(RESOURCES.MutatingWebhookConfiguration, webhooks);

  const workloads = [...operators, ...controllers, ...relays, ...agents];
  for (const type of RBAC_TYPES)
    await remove(
      type,
      (await cluster.list(type)).filter((role) => isUpstreams(role, existing)),
    );
  const namespaces = [...new Set([home, ...workloads.map(({ metadata }) => metadata.namespace)])];
  const leftovers = LEFTOVERS.flatMap(([type, names]) =>
    namespaces.flatMap((namespace) => names.map((name) => ({ type, ref: { namespace, name } }))),
  );
  await Promise.all(leftovers.map(({ type, ref }) => cluster.delete(type, ref)));
  // A finalizer, such as a load balancer's, can keep the name taken for a while.
  await waitUntilClear(() => remainingObjects(cluster, leftovers), timeout, signal);
  // The workloads go last, because an interrupted takeover finds the rest by them.
  await remove(RESOURCES.Deployment, [...controllers, ...relays]);
  await remove(RESOURCES.DaemonSet, agents);
  await remove(RESOURCES.Deployment, operators);
  // The old agents hold the ports, and an old controller may restart pods when it sees a node labelled.
  await stopped(workloads);
}

function isUpstreams({ metadata: { name, namespace, annotations = {} } }: KubeObject, { releases }: Existing): boolean {
  const isOfRelease = releases.some(
    (release) =>
      release.name === annotations["meta.helm.sh/release-name"] &&
      release.namespace === annotations["meta.helm.sh/release-namespace"],
  );
  const takesOurName = namespace === undefined && OUR_ACCOUNTS.includes(name);
  return takesOurName || OPERATORS_RBAC.has(name) || (isOfRelease && name.startsWith("kubearmor"));
}

async function remainingObjects(
  cluster: Cluster,
  objects: { type: ResourceType; ref: ObjectRef }[],
): Promise<string | undefined> {
  const found = await Promise.all(
    objects.map(async ({ type, ref }) =>
      (await cluster.get(type, ref)) ? `${type.kind} ${ref.namespace}/${ref.name}` : [],
    ),
  );
  const names = found.flat();
  return names.length > 0 ? `the old install's ${listed(names)} could not be deleted; see its finalizers.` : undefined;
}

async function remainingPods(cluster: Cluster, workloads: Controller[]): Promise<string | undefined> {
  for (const { metadata, spec } of workloads) {
    const labelSelector = `${KUBEARMOR_APP_LABEL}=${spec.template.metadata?.labels?.[KUBEARMOR_APP_LABEL]}`;
    const pods = await cluster.list(RESOURCES.Pod, { namespace: metadata.namespace, labelSelector });
    const names = pods.map((pod) => `${metadata.namespace}/${pod.metadata.name}`);
    if (names.length > 0)
      return `the old install's pods have not stopped: ${listed(names)}. Run the update again once they have.`;
  }
  return undefined;
}
