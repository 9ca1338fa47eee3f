import { type Cluster, type Query, RESOURCES, type ResourceType } from "../model/cluster.ts";
import { isApiError } from "../model/errors.ts";
import type { KubeObject } from "../model/kubernetes.ts";
import { webhooksOf } from "../rules/admission/webhook.ts";
import { Inventory, type ServiceRef } from "../rules/inventory.ts";
import { podTemplateOf, type Subject, subjectsOf } from "../rules/subject.ts";
import { knownService } from "../rules/webhooks/lockout.ts";
import { SERVICE_NAME_LABEL } from "../rules/webhooks/runtime.ts";
import type { Scope } from "./scope.ts";

const rbac = (kind: string): ResourceType => ({
  apiVersion: "rbac.authorization.k8s.io/v1",
  kind,
  plural: `${kind.toLowerCase()}s`,
});

const CONFIGURATIONS = [RESOURCES.MutatingWebhookConfiguration, RESOURCES.ValidatingWebhookConfiguration];
const CONTEXT = [
  RESOURCES.Namespace,
  RESOURCES.Deployment,
  RESOURCES.DaemonSet,
  RESOURCES.StatefulSet,
  ...["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"].map(rbac),
];

/** Drops what no rule reads, which is most of an object's size. */
function slim({ metadata: { name, namespace, uid, labels }, ...rest }: KubeObject): KubeObject {
  return { ...rest, ...("status" in rest && { status: undefined }), metadata: { name, namespace, uid, labels } };
}

/** Only reads. A kind that may not be read costs the rules that need it, and is reported. */
export async function readCluster(cluster: Cluster): Promise<Scope> {
  const unread = new Map<string, string>();
  const list = async (type: ResourceType, query?: Query): Promise<Subject[]> =>
    subjectsOf(await cluster.list(type, query, slim), type);
  const listIfAllowed = (type: ResourceType, query?: Query): Promise<Subject[]> =>
    list(type, query).catch((error: unknown) => {
      if (!isApiError(error, 403)) throw error;
      unread.set(type.kind, error.message);
      return [];
    });

  const configurations = (await Promise.all(CONFIGURATIONS.map((type) => list(type)))).flat();
  const context = (await Promise.all(CONTEXT.map((type) => listIfAllowed(type)))).flat();

  async function readBackend(service: ServiceRef): Promise<Subject[]> {
    const { namespace, name } = service;
    const [services, slices] = await Promise.all([
      listIfAllowed(RESOURCES.Service, { namespace, fieldSelector: `metadata.name=${name}` }),
      listIfAllowed(RESOURCES.EndpointSlice, { namespace, labelSelector: `${SERVICE_NAME_LABEL}=${name}` }),
    ]);
    const inventory = new Inventory([...context, ...services]);
    const labelSelector = [...inventory.selectorOf(service)].map((pair) => pair.map(String).join("=")).join(",");
    // Pods are read only where no workload accounts for them.
    const bare = labelSelector !== "" && inventory.backends(service).length === 0;
    return [...services, ...slices, ...(bare ? await listIfAllowed(RESOURCES.Pod, { namespace, labelSelector }) : [])];
  }

  const services = configurations
    .flatMap(webhooksOf)
    .flatMap((webhook) => knownService(webhook) ?? [])
    // A configuration may name a Service that could not exist, and a selector would refuse that name.
    .filter(({ namespace, name }) =>
      [namespace, name].every((label) => /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/.test(label)),
    );
  const distinct = new Map(services.map((service) => [`${service.namespace}/${service.name}`, service]));
  const backends = (await Promise.all([...distinct.values()].map(readBackend))).flat();

  const criticalNamespaces = context
    .filter(({ type }) => type === "DaemonSet.apps")
    .filter((daemonSet) => podTemplateOf(daemonSet).at("spec", "priorityClassName").raw === "system-node-critical")
    .flatMap(({ namespace }) => namespace ?? []);
  const members = [...configurations, ...context, ...backends].map((subject) => ({ subject }));
  return { members, live: { criticalNamespaces, unread } };
}
