import { NAME_LABEL } from "../../model/selector.ts";
import { builtInRequest } from "../admission/builtin.ts";
import type { Request } from "../admission/request.ts";
import { ENDPOINT_SLICE_CONTROLLER, ENDPOINTS_CONTROLLER, SYSTEM_ACCOUNT } from "../admission/users.ts";
import type { Webhook } from "../admission/webhook.ts";
import { type Inventory, SERVICE_NAME_LABEL, type ServiceRef } from "../inventory.ts";
import { PodSet, type PodView } from "../pods/pod-set.ts";
import { bindPod, CREATE_POD, issueToken, podOf, REPORT_POD } from "../pods/pod.ts";
import { podTemplateOf, type Subject } from "../subject.ts";
import { isKnown, type Maybe, Unknown } from "../truth.ts";
import { type Probe, probesOfPods } from "./critical-requests.ts";

/** A webhook's Service, and what it takes to bring that back once its pods are gone. */
export interface Backend {
  namespace: NonNullable<Request["namespace"]>;
  pods: PodSet;
  /** The requests that are not on the pods themselves. */
  others: Probe[];
}

const STAYS_DOWN = "so it stays down until somebody deletes this configuration";
const NO_PODS = `its own pods cannot start, ${STAYS_DOWN}`;
const NO_TOKEN = `its own pods get no service account token, without which a kubelet starts none, ${STAYS_DOWN}`;
const NO_ENDPOINTS = `its Service never learns of its new pods, ${STAYS_DOWN}`;
const ROUTING = new Unknown(
  "only an older API server with --enable-aggregator-routing finds a backend by its Endpoints",
);

export function knownService({ service }: Webhook): ServiceRef | undefined {
  if (!service) return undefined;
  const { namespace, name } = service;
  return isKnown(namespace) && isKnown(name) ? { namespace, name } : undefined;
}

function mountsToken(workload: Subject): boolean {
  const spec = podTemplateOf(workload).at("spec");
  const sources = spec
    .at("volumes")
    .items()
    .flatMap((volume) => volume.at("projected", "sources").items());
  return (
    spec.at("automountServiceAccountToken").raw !== false || sources.some((it) => it.at("serviceAccountToken").given)
  );
}

/** The pods behind a Service, and whether they mount a token. Services with the same selector share one result. */
function podsBehind(service: ServiceRef | undefined, inventory: Inventory): { pods: PodSet; token: boolean } {
  const known = service ? inventory.selectorOf(service) : new Map<string, string>();
  return inventory.once(["pods behind", service?.namespace, JSON.stringify([...known])], () => {
    const workloads = service ? inventory.backends(service) : [];
    if (workloads.length > 0) return { pods: new PodSet(workloads.map(podOf)), token: workloads.some(mountsToken) };
    const hidden = "its backend's pods";
    const unseen = { labels: { known, hidden }, annotations: { known: new Map(), hidden }, creator: SYSTEM_ACCOUNT };
    return { pods: new PodSet([unseen]), token: true };
  });
}

/** Controllers copy a Service's labels to its Endpoints and EndpointSlices, and add two of their own to a slice. */
function endpointProbes(name: Maybe<string>, service: Subject | undefined, namespace: Backend["namespace"]): Probe[] {
  const own = service?.body.at("metadata", "labels");
  const hidden = service && !service.partial && !own?.unknown ? undefined : "its Service";
  const labelled = (...added: [string, Maybe<string>][]): Request["labels"] => {
    const labels = { known: new Map([...(own?.entries() ?? []), ...added]), hidden };
    return { object: labels, oldObject: labels };
  };
  const labels = labelled(
    [SERVICE_NAME_LABEL, name],
    ["endpointslice.kubernetes.io/managed-by", "endpointslice-controller.k8s.io"],
  );
  const slices = (["UPDATE", "CREATE"] as const).map((operation) => ({
    request: { ...builtInRequest(operation, "endpointslices", namespace), user: ENDPOINT_SLICE_CONTROLLER, labels },
    harm: NO_ENDPOINTS,
  }));
  const endpoints = {
    ...builtInRequest("UPDATE", "endpoints", namespace),
    user: ENDPOINTS_CONTROLLER,
    labels: labelled(),
  };
  return [...slices, { request: endpoints, harm: NO_ENDPOINTS, doubt: ROUTING }];
}

function describeBackend(
  to: NonNullable<Webhook["service"]>,
  service: ServiceRef | undefined,
  inventory: Inventory,
): Backend {
  const namespace = {
    name: to.namespace,
    labels: isKnown(to.namespace)
      ? inventory.namespaceLabels(to.namespace)
      : { known: new Map([[NAME_LABEL, to.namespace]]), hidden: "its backend's Namespace" },
  };
  const { pods, token } = podsBehind(service, inventory);
  const others = [
    { request: bindPod(namespace), harm: NO_PODS },
    ...(token ? [{ request: issueToken(namespace), harm: NO_TOKEN }] : []),
    ...endpointProbes(to.name, service && inventory.find("Service", service), namespace),
  ];
  return { namespace, pods, others };
}

/** Undefined for a webhook that is served from outside the cluster. */
export function backendOf(webhook: Webhook, inventory: Inventory): Backend | undefined {
  const { service: to } = webhook;
  if (!to) return undefined;
  const service = knownService(webhook);
  if (!service) return describeBackend(to, undefined, inventory);
  return inventory.once(["backend", service.namespace, service.name], () =>
    inventory.isExternal(service) ? undefined : describeBackend(to, service, inventory),
  );
}

/** The requests without which the backend cannot come back, as far as `view` tells them apart. */
export function backendProbes({ namespace, pods, others }: Backend, view: PodView): Probe[] {
  return [...probesOfPods({ namespace, pods }, view, [CREATE_POD, REPORT_POD], NO_PODS), ...others];
}
