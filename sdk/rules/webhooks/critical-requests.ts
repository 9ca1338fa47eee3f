import { builtInRequest } from "../admission/builtin.ts";
import type { Operation, Request } from "../admission/request.ts";
import {
  CERTIFICATE_CONTROLLER,
  CONTROLLER_MANAGER,
  JOINING_KUBELET,
  KUBELET,
  SCHEDULER,
  SYSTEM_ACCOUNT,
  type User,
} from "../admission/users.ts";
import { PodSet, type PodView } from "../pods/pod-set.ts";
import { bindPod, issueToken, PLAIN_PODS, POD_REQUESTS, podOf, type PodRequest } from "../pods/pod.ts";
import type { Context } from "../rule.ts";
import type { Unknown } from "../truth.ts";

/** A request that the cluster depends on, and what is lost without it. */
export interface Probe {
  request: Request;
  harm: string;
  /** Set where only some clusters depend on it. */
  doubt?: Unknown;
}

/** The pods of one namespace that matter. */
export interface PodsIn {
  namespace: Request["namespace"];
  pods: PodSet;
}

export const SYSTEM_POD_HARM = "the pods that nodes depend on, such as the network's and DNS, cannot come back";

/** A subresource takes one operation, and a review is only ever created. */
function operationsOn(target: string): Operation[] {
  if (target.endsWith("reviews")) return ["CREATE"];
  return target.includes("/") ? ["UPDATE"] : ["CREATE", "UPDATE"];
}

/** A system namespace that no object shows is taken to carry its name label alone. */
function systemNamespace(name: string, { inventory }: Context): Request["namespace"] {
  return { name, labels: { known: inventory.namespaceLabels(name).known } };
}

function probes(namespace: Request["namespace"], targets: string, harm: string, only?: Operation): Probe[] {
  return targets
    .split(" ")
    .flatMap((target) =>
      (only ? [only] : operationsOn(target)).map((operation) => builtInRequest(operation, target, namespace)),
    )
    .map((request) => ({ request, harm }));
}

/** Each probe, as each of `users` makes it. */
function by(users: User[], anonymous: Probe[]): Probe[] {
  return anonymous.flatMap(({ request, harm }) => users.map((user) => ({ harm, request: { ...request, user } })));
}

/** Makes a list of probes once for each cluster, and not for each webhook. */
function perCluster<T>(name: string, make: (context: Context) => T): (context: Context) => T {
  return (context) =>
    context.inventory.once([name, ...(context.settings.criticalNamespaces ?? [])], () => make(context));
}

/** The requests on one pod of each group that `view` tells apart. */
export function probesOfPods(
  { namespace, pods }: PodsIn,
  view: PodView,
  requests: readonly PodRequest[],
  harm: string,
): Probe[] {
  return pods.groups(view).flatMap(({ pod }) => requests.map((make) => ({ request: make(pod, namespace), harm })));
}

/**
 * The pods of the critical namespaces: those of the workloads among the objects, and plain ones that stand for any
 * others.
 */
export const systemPods = perCluster("systemPods", (context): PodsIn[] =>
  [...new Set(["kube-system", ...(context.settings.criticalNamespaces ?? [])])].map((name) => ({
    namespace: systemNamespace(name, context),
    pods: new PodSet([...PLAIN_PODS, ...context.inventory.workloadsIn(name).map(podOf)]),
  })),
);

const bindingProbes = perCluster("bindingProbes", (context) =>
  systemPods(context).map(({ namespace }) => ({ request: bindPod(namespace), harm: SYSTEM_POD_HARM })),
);

const systemPodProbes = (context: Context, view: PodView): Probe[] =>
  systemPods(context).flatMap((pods) => probesOfPods(pods, view, POD_REQUESTS, SYSTEM_POD_HARM));

export function podProbes(context: Context, view: PodView): Probe[] {
  return [...systemPodProbes(context, view), ...bindingProbes(context)];
}

export const leaderLeaseProbes = perCluster("leaderLeaseProbes", (context) => {
  const harm = "the controller manager and the scheduler lose their leadership";
  return by([CONTROLLER_MANAGER, SCHEDULER], probes(systemNamespace("kube-system", context), "leases", harm).reverse());
});

export const nodeLeaseProbes = perCluster("nodeLeaseProbes", (context) => {
  const harm = "kubelets cannot renew their leases, and nodes are marked NotReady";
  return by([KUBELET], probes(systemNamespace("kube-node-lease", context), "leases", harm).reverse());
});

/** The recovery requests that are the same whichever workloads there are. */
export const fixedRecoveryProbes = perCluster("fixedRecoveryProbes", (context): Probe[] => {
  const system = systemNamespace("kube-system", context);
  const signing = "certificatesigningrequests";
  const harm = {
    tokens: "controllers and system pods get no credentials",
    state: "system components cannot store their state or rotate their credentials",
    nodes: "nodes can neither join nor report their health",
    taints: "nodes keep the taints that hold pods off them",
    signing: "kubelets get no certificates",
    reviews: "kubelets and extension servers cannot check callers",
  };
  return [
    ...bindingProbes(context),
    ...leaderLeaseProbes(context),
    ...nodeLeaseProbes(context),
    ...[KUBELET, CONTROLLER_MANAGER].map((user) => ({ request: issueToken(system, user), harm: harm.tokens })),
    ...by([SYSTEM_ACCOUNT], probes(system, "configmaps secrets", harm.state)),
    ...by([KUBELET], probes(undefined, "nodes nodes/status", harm.nodes)),
    ...by([SYSTEM_ACCOUNT], probes(undefined, "nodes nodes/status", harm.taints, "UPDATE")),
    ...by([KUBELET, JOINING_KUBELET], probes(undefined, signing, harm.signing, "CREATE")),
    ...by(
      [CERTIFICATE_CONTROLLER],
      probes(undefined, `${signing} ${signing}/status ${signing}/approval`, harm.signing, "UPDATE"),
    ),
    ...by([KUBELET, SYSTEM_ACCOUNT], probes(undefined, "tokenreviews subjectaccessreviews", harm.reviews)),
  ];
});

/** The requests without which a cluster cannot recover. */
export function recoveryProbes(context: Context, view: PodView): Probe[] {
  return [...systemPodProbes(context, view), ...fixedRecoveryProbes(context)];
}

/** The requests without which a cluster cannot be upgraded or repaired. */
export const repairProbes = perCluster("repairProbes", (context) => {
  const system = systemNamespace("kube-system", context);
  const addOns =
    "deployments deployments/scale daemonsets daemonsets/status replicasets replicasets/status replicasets/scale " +
    "controllerrevisions services services/status endpoints endpointslices serviceaccounts networkpolicies roles " +
    "rolebindings";
  const extensions =
    "clusterroles clusterrolebindings customresourcedefinitions customresourcedefinitions/status apiservices " +
    "apiservices/status priorityclasses";
  const address = "the kubernetes Service cannot follow the API servers' addresses";
  const optOut = "the kube-system Namespace cannot be changed, not even to opt out";
  const having = (fields: Partial<Request>, plain: Probe[]): Probe[] =>
    plain.map(({ request, harm }) => ({ harm, request: { ...request, ...fields } }));
  const onService = probes(
    systemNamespace("default", context),
    "endpoints services services/status",
    address,
    "UPDATE",
  );
  const onNamespace = probes(system, "namespaces namespaces/status", optOut).reverse();
  return [
    ...probes(system, addOns, "system add-ons can be neither upgraded nor repaired"),
    ...having({ name: "kubernetes" }, onService),
    ...having({ name: "kube-system", labels: { object: system?.labels } }, onNamespace),
    ...probes(undefined, extensions, "upgrades of the control plane and its add-ons fail"),
  ];
});
