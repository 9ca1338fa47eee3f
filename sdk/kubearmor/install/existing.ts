import { gunzipSync } from "node:zlib";
import { isReady } from "../../fleet/pod.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { CRD, crdName, MANAGED_BY, policyKinds, WEBHOOK_NAME } from "../../model/installation.ts";
import type { Controller, KubeObject, Labels, Node } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { findAgents } from "../agents.ts";

export interface HelmRelease {
  namespace: string;
  name: string;
  /** Absent where Helm keeps its records elsewhere than in Secrets, or they are gone. */
  chart?: string;
  records: KubeObject[];
}

/** A KubeArmor that is in a cluster already. */
export interface Existing {
  operators: Controller[];
  webhooks: KubeObject[];
  controllers: Controller[];
  relays: Controller[];
  agents: Controller[];
  crds: KubeObject[];
  releases: HelmRelease[];
  /** Linux nodes that are not Ready, on which no agent can stop or start. */
  downNodes: string[];
}

export const isOurs = ({ metadata }: KubeObject): boolean => metadata.labels?.[MANAGED_BY.key] === MANAGED_BY.value;

export async function findExisting(cluster: Cluster): Promise<Existing> {
  const [agents, deployments, configurations, definitions] = await Promise.all([
    findAgents(cluster),
    cluster.list<Controller>(RESOURCES.Deployment, { labelSelector: KUBEARMOR_APP_LABEL }),
    cluster.list<KubeObject & { webhooks?: { name: string }[] }>(RESOURCES.MutatingWebhookConfiguration),
    Promise.all(policyKinds.map((kind) => cluster.get(CRD, { name: crdName(kind) }))),
  ]);
  // The chart lets users rename a Deployment, and its label with it, but hardly its image.
  const running = (part: string): Controller[] =>
    deployments.filter(
      ({ metadata, spec }) =>
        metadata.labels?.[KUBEARMOR_APP_LABEL] === part ||
        spec.template.spec.containers.some(({ image }) => image?.split("/").at(-1)?.startsWith(part)),
    );
  const found = {
    operators: running("kubearmor-operator"),
    webhooks: configurations.filter(({ webhooks }) => webhooks?.some(({ name }) => name === WEBHOOK_NAME)),
    controllers: running("kubearmor-controller"),
    agents,
    crds: definitions.filter((crd) => crd !== undefined),
  };
  const releases = await findReleases(cluster, Object.values(found).flat());
  const linux = { labelSelector: "kubernetes.io/os=linux" };
  const nodes = agents.length > 0 ? await cluster.list<Node>(RESOURCES.Node, linux) : [];
  const downNodes = nodes.filter((node) => !isReady(node)).map(({ metadata }) => metadata.name);
  return { ...found, relays: running("kubearmor-relay"), releases, downNodes };
}

async function findReleases(cluster: Cluster, objects: KubeObject[]): Promise<HelmRelease[]> {
  const references = objects.flatMap(({ metadata: { annotations = {} } }) => {
    const [namespace, name] = ["namespace", "name"].map((key) => annotations[`meta.helm.sh/release-${key}`]);
    return namespace && name ? [[`${namespace}/${name}`, { namespace, name }] as const] : [];
  });
  return Promise.all(
    [...new Map(references).values()].map(async ({ namespace, name }) => {
      const labelSelector = `owner=helm,name=${name}`;
      const records = await cluster.list<KubeObject & { data?: Labels }>(RESOURCES.Secret, {
        namespace,
        labelSelector,
      });
      return { namespace, name, records, chart: records.map(({ data }) => chartOf(data?.release)).find(Boolean) };
    }),
  );
}

/** Helm stores a release as gzipped JSON in base64, which the Secret encodes once more. */
function chartOf(stored = ""): string | undefined {
  try {
    const json = gunzipSync(Buffer.from(Buffer.from(stored, "base64").toString(), "base64")).toString();
    return (JSON.parse(json) as { chart?: { metadata?: { name?: string } } }).chart?.metadata?.name;
  } catch {
    return undefined;
  }
}

export function describeExisting({ operators, webhooks, controllers, agents, releases }: Existing): string[] {
  const named = (kind: string, objects: KubeObject[]): string[] =>
    objects.map(({ metadata: { namespace, name } }) => `${kind} ${namespace ? `${namespace}/` : ""}${name}`);
  return [
    ...releases.filter(isUpstreamChart).map(({ namespace, name }) => `Helm release ${namespace}/${name}`),
    ...named("Deployment", [...operators, ...controllers]),
    ...named("DaemonSet", agents),
    ...named("MutatingWebhookConfiguration", webhooks),
  ];
}

export function isUpstreamChart({ chart }: HelmRelease): boolean {
  return chart === "kubearmor" || chart === "kubearmor-operator";
}
