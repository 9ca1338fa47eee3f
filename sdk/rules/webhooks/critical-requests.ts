import { builtInRequest } from "../admission/builtin.ts";
import type { Operation, Request } from "../admission/request.ts";
import { podLabels } from "../inventory.ts";
import type { Context } from "../rule.ts";

/** A request that the cluster depends on, and what is lost without it. */
export interface Probe {
  request: Request;
  harm: string;
}

/** A subresource takes one operation, and a review is only ever created. */
function operationsOn(target: string): Operation[] {
  if (/\/(?:binding|token)$|reviews$/.test(target)) return ["CREATE"];
  return target.includes("/") ? ["UPDATE"] : ["CREATE", "UPDATE"];
}

/** A system namespace that no object shows is taken to carry its name label alone. */
export function systemNamespace(name: string, { inventory }: Context): Request["namespace"] {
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

/** The same probes serve every webhook of a cluster. */
function shared(name: string, make: (context: Context) => Probe[]): (context: Context) => Probe[] {
  return (context) =>
    context.inventory.once([name, ...(context.settings.criticalNamespaces ?? [])], () => make(context));
}

export const podProbes = shared("podProbes", (context) => {
  return [...new Set(["kube-system", ...(context.settings.criticalNamespaces ?? [])])].flatMap((name) => {
    const namespace = systemNamespace(name, context);
    const harm = "the pods that nodes depend on, such as the network's and DNS, cannot come back";
    const unlabelled = [
      ...probes(namespace, "pods pods/binding pods/status", harm),
      ...probes(namespace, "pods", harm, "DELETE"),
    ];
    // A Binding carries none of its pod's labels.
    const onPods = unlabelled.filter(({ request }) => request.subresource !== "binding");
    const workloads = context.inventory.workloadsIn(name);
    const labelled = workloads.flatMap((workload) => {
      const labels = { known: podLabels(workload).known };
      return onPods.map(({ request }) => ({
        harm,
        request: { ...request, labels: { object: labels, oldObject: labels } },
      }));
    });
    return [...unlabelled, ...labelled];
  });
});

export const leaderLeaseProbes = shared("leaderLeaseProbes", (context) => {
  const harm = "the controller manager and the scheduler lose their leadership";
  return probes(systemNamespace("kube-system", context), "leases", harm).reverse();
});

export const nodeLeaseProbes = shared("nodeLeaseProbes", (context) => {
  const harm = "kubelets cannot renew their leases, and nodes are marked NotReady";
  return probes(systemNamespace("kube-node-lease", context), "leases", harm).reverse();
});

/** Without these, a cluster cannot recover. */
export const recoveryProbes = shared("recoveryProbes", (context) => {
  const system = systemNamespace("kube-system", context);
  const signing = "certificatesigningrequests";
  return [
    ...podProbes(context),
    ...leaderLeaseProbes(context),
    ...nodeLeaseProbes(context),
    ...probes(system, "serviceaccounts/token", "controllers and system pods get no credentials"),
    ...probes(system, "configmaps secrets", "system components cannot store their state or rotate their credentials"),
    ...probes(undefined, "nodes nodes/status", "nodes can neither join nor report their health"),
    ...probes(undefined, `${signing} ${signing}/status ${signing}/approval`, "kubelets get no certificates"),
    ...probes(undefined, "tokenreviews subjectaccessreviews", "kubelets and extension servers cannot check callers"),
  ];
});

/** Without these, it cannot be upgraded or repaired. */
export const repairProbes = shared("repairProbes", (context) => {
  const system = systemNamespace("kube-system", context);
  const addOns =
    "deployments deployments/scale daemonsets daemonsets/status replicasets replicasets/status replicasets/scale " +
    "controllerrevisions services services/status endpoints serviceaccounts networkpolicies roles rolebindings";
  const extensions =
    "clusterroles clusterrolebindings customresourcedefinitions customresourcedefinitions/status apiservices " +
    "apiservices/status priorityclasses";
  const address = "the kubernetes Service cannot follow the API servers' addresses";
  return [
    ...probes(system, addOns, "system add-ons can be neither upgraded nor repaired"),
    ...probes(systemNamespace("default", context), "endpoints services services/status", address, "UPDATE").map(
      named("kubernetes"),
    ),
    ...probes(
      system,
      "namespaces namespaces/status",
      "the kube-system Namespace cannot be changed, not even to opt out",
    )
      .reverse()
      .map(named("kube-system"))
      .map(({ request, harm }) => ({ harm, request: { ...request, labels: { object: system?.labels } } })),
    ...probes(undefined, extensions, "upgrades of the control plane and its add-ons fail"),
  ];
});

function named(name: string): (probe: Probe) => Probe {
  return ({ request, harm }) => ({ harm, request: { ...request, name } });
}
