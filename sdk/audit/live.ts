import { type Cluster, type Query, RESOURCES, type ResourceType, rbacType } from "../model/cluster.ts";
import { isApiError, onApiError } from "../model/errors.ts";
import { CRD, policyKinds } from "../model/installation.ts";
import type { KubeObject } from "../model/kubernetes.ts";
import { policyType } from "../model/security-policy/flatten.ts";
import { namespaceName } from "../model/selection-schemas.ts";
import { parameterKindOf } from "../rules/admission/parameters.ts";
import { policyOf } from "../rules/admission/policy.ts";
import { webhooksOf } from "../rules/admission/webhook.ts";
import { backendsOf } from "../rules/backends/backend.ts";
import { Inventory, SERVICE_NAME_LABEL, type ServiceRef } from "../rules/inventory.ts";
import { annotatesBindings } from "../rules/kubearmor/binding.ts";
import { findRefusedPod, isProfileRefusal } from "../rules/kubearmor/refused-binding.ts";
import { LAST_APPLIED } from "../rules/policies/kinds.ts";
import type { Live } from "../rules/rule.ts";
import { podTemplateOf, POLICY_BINDINGS, type Subject, subjectsOf, typeOf } from "../rules/subject.ts";
import type { Scope } from "./scope.ts";

const CONFIGURATIONS = [RESOURCES.MutatingWebhookConfiguration, RESOURCES.ValidatingWebhookConfiguration];
const CONTEXT = [
  RESOURCES.Namespace,
  RESOURCES.Deployment,
  RESOURCES.DaemonSet,
  RESOURCES.StatefulSet,
  ...["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"].map(rbacType),
];
const POLICY_KINDS = ["ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"].flatMap((kind) => [
  kind,
  `${kind}Binding`,
]);
const POLICY_VERSIONS = ["v1", "v1beta1", "v1alpha1"].map((version) => `admissionregistration.k8s.io/${version}`);

/** A configuration may name a Service or a namespace that could not exist, and a query would refuse that name. */
const isLabel = (name: string): boolean => namespaceName.safeParse(name).success;

type Keep = (item: KubeObject) => KubeObject;

/** Keeps only the metadata. A parameter may be a Secret, and only whether it exists matters. */
const metadataOnly: Keep = ({ metadata: { name, namespace, uid, labels } }) => ({
  metadata: { name, namespace, uid, labels },
});

/** Drops what no rule reads, which is most of an object's size. */
const slim: Keep = (item) => ({ ...item, ...("status" in item && { status: undefined }), ...metadataOnly(item) });

/** As `slim`, with the annotations, since a match condition may read a pod's. */
const slimPod: Keep = (item) => ({
  ...slim(item),
  metadata: { ...metadataOnly(item).metadata, annotations: item.metadata.annotations },
});

/** Keeps what says how a CRD or an APIService is called. A CRD's schemas can take megabytes. */
const withoutSchemas: Keep = (item) => {
  const { spec, status } = item as KubeObject & { spec: { versions?: object[] }; status?: object };
  const versions = spec.versions?.map((version) => ({ ...version, schema: undefined }));
  const annotations = { ...item.metadata.annotations, [LAST_APPLIED]: "" };
  return { metadata: { ...metadataOnly(item).metadata, annotations }, spec: { ...spec, versions }, status };
};

const whole: Keep = (item) => item;

/** Lists objects, and notes each kind that it cannot read, so that the audit can go on and say what is unchecked. */
class Reader {
  readonly unread = new Map<string, string>();
  readonly unserved = new Set<string>();
  readonly #cluster: Cluster;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  async list(type: ResourceType, query?: Query, keep = slim): Promise<Subject[]> {
    return subjectsOf((await this.#unlessRefused(type, this.#cluster.list(type, query, keep))) ?? [], type);
  }

  /** Notes a refusal or a server error. A broken conversion webhook or aggregated API must not end its own audit. */
  #unlessRefused<T>({ kind }: { kind: string }, reading: Promise<T>): Promise<T | undefined> {
    return reading.catch(onApiError([403, 429, 500, 503, 504], ({ message }) => void this.unread.set(kind, message)));
  }

  /** The CRDs or APIServices that have a backend. */
  async extensions(type: ResourceType): Promise<Subject[]> {
    return (await this.list(type, {}, withoutSchemas)).filter((subject) => backendsOf(subject).length > 0);
  }

  async securityPolicies({ apiVersion, kind }: ResourceType): Promise<Subject[]> {
    const type = await this.#unlessRefused({ kind }, this.#cluster.resolve(apiVersion, kind));
    return type ? this.list(type, {}, whole) : [];
  }

  /** MutatingAdmissionPolicy is v1 only from Kubernetes 1.36, and before that is served only where it was turned on. */
  async policies(kind: string): Promise<Subject[]> {
    for (const apiVersion of POLICY_VERSIONS) {
      const type = await this.#cluster.resolve(apiVersion, kind);
      if (type) return this.list(type);
    }
    return [];
  }

  async parameters(binding: Subject, inventory: Inventory): Promise<Subject[]> {
    const policy = policyOf(binding, inventory);
    const parameter = policy && parameterKindOf(policy.body.at("spec", "paramKind"));
    if (!parameter) return [];
    const type = await this.#unlessRefused(parameter, this.#cluster.resolve(parameter.apiVersion, parameter.kind));
    if (!type && !this.unread.has(parameter.kind)) this.unserved.add(typeOf(parameter.apiVersion, parameter.kind));
    const paramRef = binding.body.at("spec", "paramRef");
    const [namespace, name] = [paramRef.at("namespace").knownText(), paramRef.at("name").knownText()];
    if (!type || !paramRef.given) return [];
    const fieldSelector = Object.entries({ "metadata.namespace": namespace, "metadata.name": name })
      .flatMap(([key, value]) => (value ? `${key}=${value.replace(/[\\,=]/g, "\\$&")}` : []))
      .join(",");
    return this.list(type, { fieldSelector }, metadataOnly).catch((error: unknown) => {
      // A cluster-scoped kind takes no namespace, so the binding finds nothing either.
      if (namespace && isApiError(error, 400)) return [];
      throw error;
    });
  }

  async backend(service: ServiceRef, workloads: Inventory): Promise<Subject[]> {
    const { namespace, name } = service;
    const [services, slices] = await Promise.all([
      this.list(RESOURCES.Service, { namespace, fieldSelector: `metadata.name=${name}` }),
      this.list(RESOURCES.EndpointSlice, { namespace, labelSelector: `${SERVICE_NAME_LABEL}=${name}` }),
    ]);
    const selector = new Inventory(services).selectorOf(service);
    const labelSelector = [...selector].map((pair) => pair.map(String).join("=")).join(",");
    // Pods are read only where no workload accounts for them.
    const bare = labelSelector !== "" && workloads.backends(service, selector).length === 0;
    return [
      ...services,
      ...slices,
      ...(bare ? await this.list(RESOURCES.Pod, { namespace, labelSelector }, slimPod) : []),
    ];
  }

  /** Vendors backport the refusal, so a pod that has met it counts for more than the version. */
  async bindings(): Promise<Live["bindings"]> {
    const refusedPod = await this.#unlessRefused(RESOURCES.Pod, findRefusedPod(this.#cluster, isProfileRefusal));
    return { version: await this.#cluster.serverVersion(), refusedPod };
  }
}

function servicesOf(holders: Subject[]): ServiceRef[] {
  const services = holders
    .flatMap(backendsOf)
    .flatMap(({ service }) => service ?? [])
    .filter(({ namespace, name }) => isLabel(namespace) && isLabel(name));
  return [...new Map(services.map((service) => [`${service.namespace}/${service.name}`, service])).values()];
}

async function gather<T>(items: readonly T[], read: (item: T) => Promise<Subject[]>): Promise<Subject[]> {
  return (await Promise.all(items.map(read))).flat();
}

/** Reads all that the rules judge in a cluster. It writes nothing. */
export async function readCluster(cluster: Cluster): Promise<Scope> {
  const reader = new Reader(cluster);
  const configurations = await gather(CONFIGURATIONS, async (type) => subjectsOf(await cluster.list(type), type));
  const context = await gather(CONTEXT, (type) => reader.list(type));
  const policies = await gather(POLICY_KINDS, (kind) => reader.policies(kind));
  const extensions = await gather([CRD, RESOURCES.APIService], (type) => reader.extensions(type));
  const securityPolicies = await gather(policyKinds.map(policyType), (type) => reader.securityPolicies(type));
  const inventory = new Inventory([...context, ...policies]);
  const parameters = await gather(inventory.of(...POLICY_BINDINGS), (binding) => reader.parameters(binding, inventory));
  const backends = await gather(servicesOf([...configurations, ...extensions]), (service) =>
    reader.backend(service, inventory),
  );
  const annotated = configurations.some((configuration) =>
    webhooksOf(configuration).some((webhook) => annotatesBindings(webhook, configuration)),
  );
  const bindings = annotated ? await reader.bindings() : undefined;

  const criticalNamespaces = inventory
    .of("DaemonSet.apps")
    .filter((daemonSet) => podTemplateOf(daemonSet).at("spec", "priorityClassName").raw === "system-node-critical")
    .flatMap(({ namespace }) => namespace ?? []);
  // An object that is both read whole and a parameter counts once, as read whole.
  const subjects = [
    ...configurations,
    ...context,
    ...policies,
    ...extensions,
    ...securityPolicies,
    ...backends,
    ...parameters,
  ];
  const members = [...Map.groupBy(subjects, ({ type, id }) => `${type} ${id}`).values()].flatMap(([subject]) =>
    subject ? [{ subject }] : [],
  );
  const now = await cluster.serverTime().catch(() => undefined);
  return { members, live: { criticalNamespaces, bindings, now, unread: reader.unread, unserved: reader.unserved } };
}
