import type { GroupVersionKind, Operation, Request } from "./request.ts";

/** Kubernetes' own kinds, by group. All are served as v1. */
const KINDS: Record<string, { namespaced?: string; cluster?: string }> = {
  "": {
    namespaced:
      "Pod ConfigMap Secret Service ServiceAccount Endpoints PersistentVolumeClaim ReplicationController " +
      "ResourceQuota LimitRange PodTemplate Event",
    cluster: "Namespace Node PersistentVolume",
  },
  apps: { namespaced: "Deployment StatefulSet DaemonSet ReplicaSet ControllerRevision" },
  batch: { namespaced: "Job CronJob" },
  autoscaling: { namespaced: "HorizontalPodAutoscaler" },
  policy: { namespaced: "PodDisruptionBudget" },
  "apiextensions.k8s.io": { cluster: "CustomResourceDefinition" },
  "apiregistration.k8s.io": { cluster: "APIService" },
  "authentication.k8s.io": { cluster: "TokenReview" },
  "authorization.k8s.io": { cluster: "SubjectAccessReview" },
  "certificates.k8s.io": { cluster: "CertificateSigningRequest" },
  "coordination.k8s.io": { namespaced: "Lease" },
  "discovery.k8s.io": { namespaced: "EndpointSlice" },
  "events.k8s.io": { namespaced: "Event" },
  "flowcontrol.apiserver.k8s.io": { cluster: "FlowSchema PriorityLevelConfiguration" },
  "networking.k8s.io": { namespaced: "Ingress NetworkPolicy", cluster: "IngressClass IPAddress ServiceCIDR" },
  "node.k8s.io": { cluster: "RuntimeClass" },
  "rbac.authorization.k8s.io": { namespaced: "Role RoleBinding", cluster: "ClusterRole ClusterRoleBinding" },
  "resource.k8s.io": { namespaced: "ResourceClaim ResourceClaimTemplate", cluster: "DeviceClass ResourceSlice" },
  "scheduling.k8s.io": { cluster: "PriorityClass" },
  "storage.k8s.io": {
    namespaced: "CSIStorageCapacity",
    cluster: "StorageClass CSIDriver CSINode VolumeAttachment VolumeAttributesClass",
  },
};

const SUBRESOURCE_KINDS: Record<string, GroupVersionKind> = {
  binding: { group: "", version: "v1", kind: "Binding" },
  eviction: { group: "policy", version: "v1", kind: "Eviction" },
  scale: { group: "autoscaling", version: "v1", kind: "Scale" },
  token: { group: "authentication.k8s.io", version: "v1", kind: "TokenRequest" },
};

const EQUIVALENTS: Record<string, { group: string; version: string }[]> = {
  horizontalpodautoscalers: [{ group: "autoscaling", version: "v2" }],
  events: [{ group: "events.k8s.io", version: "v1" }],
};

export interface BuiltIn {
  group: string;
  kind: string;
  resource: string;
  namespaced: boolean;
}

function plural(kind: string): string {
  if (kind === "Endpoints") return "endpoints";
  return `${kind.toLowerCase().replace(/y$/, "ie").replace(/ss$/, "sse")}s`;
}

export const BUILT_INS: readonly BuiltIn[] = Object.entries(KINDS).flatMap(([group, scopes]) =>
  Object.entries(scopes).flatMap(([scope, kinds]) =>
    kinds.split(" ").map((kind) => ({ group, kind, resource: plural(kind), namespaced: scope === "namespaced" })),
  ),
);

/** Whether Kubernetes owns the group. KINDS omits admissionregistration, which skips admission, and a retired one. */
export function isBuiltInGroup(group: string): boolean {
  return Object.hasOwn(KINDS, group) || group === "admissionregistration.k8s.io" || group === "extensions";
}

/** A request on one of Kubernetes' own resources, named as a webhook's rule names it: "pods", "pods/binding". */
export function builtInRequest(operation: Operation, target: string, namespace?: Request["namespace"]): Request {
  const [resource = "", subresource] = target.split("/");
  const builtIn = BUILT_INS.find((candidate) => candidate.resource === resource);
  if (!builtIn) throw new RangeError(`${resource} is not a built-in resource`);
  const { group, kind, namespaced } = builtIn;
  return {
    operation,
    group,
    version: "v1",
    resource,
    subresource,
    kind: SUBRESOURCE_KINDS[subresource ?? ""] ?? { group, version: "v1", kind },
    equivalents: EQUIVALENTS[resource],
    namespace: namespaced || resource === "namespaces" ? namespace : undefined,
  };
}
