// Facts about pods, written apart from the product's own so that a mistake there cannot hide here.

export const APPARMOR = "container.apparmor.security.beta.kubernetes.io/";

/** Ready, and not being deleted: what a budget counts as healthy. */
export const isReady = (pod: any): boolean =>
  !pod.metadata.deletionTimestamp &&
  (pod.status?.conditions ?? []).some(({ type, status }: any) => type === "Ready" && status === "True");

export const isFinished = (pod: any): boolean => ["Succeeded", "Failed"].includes(pod.status?.phase);

export const isAgent = (pod: any): boolean => pod.metadata.labels?.["kubearmor-app"] === "kubearmor";

export const controllerOf = (object: any) => object.metadata.ownerReferences?.find((owner: any) => owner.controller);

/** The Deployment or other controller that a pod belongs to; for a bare pod, itself. */
export function workloadOf(pod: any): { kind: string; name: string } {
  const { kind, name } = controllerOf(pod) ?? { kind: "Pod", name: pod.metadata.name };
  const suffix = `-${pod.metadata.labels?.["pod-template-hash"]}`;
  if (kind === "ReplicaSet" && name.endsWith(suffix))
    return { kind: "Deployment", name: name.slice(0, -suffix.length) };
  return { kind, name };
}

/** The localhost profile that a kubelet would apply: the container's field, else the annotation, else the pod's field. */
export function localhostProfile(pod: any, container: any): string | undefined {
  const own = container.securityContext?.appArmorProfile;
  if (own) return own.localhostProfile;
  const annotation = pod.metadata.annotations?.[APPARMOR + container.name];
  if (annotation !== undefined) return /^localhost\/(.+)/.exec(annotation)?.[1];
  return pod.spec.securityContext?.appArmorProfile?.localhostProfile;
}

export const kubeArmorProfiles = (pod: any): string[] =>
  pod.spec.containers
    .map((it: any) => localhostProfile(pod, it))
    .filter((name?: string) => name?.startsWith("kubearmor-"));

/** Every regular container runs under a KubeArmor profile. */
export const isConfined = (pod: any): boolean => kubeArmorProfiles(pod).length === pod.spec.containers.length;

/** A missing selector matches nothing, and an empty one everything. */
export function selects(selector: any, labels: Record<string, string> = {}): boolean {
  if (!selector) return false;
  const holds = ({ key, operator, values }: any) =>
    ({
      In: () => values.includes(labels[key]),
      NotIn: () => !values.includes(labels[key]),
      Exists: () => key in labels,
      DoesNotExist: () => !(key in labels),
    })[operator as "In"]();
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value) &&
    (selector.matchExpressions ?? []).every(holds)
  );
}
