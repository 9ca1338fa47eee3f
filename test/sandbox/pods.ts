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

/** Its regular containers, and its native sidecars. */
export const longRunning = (pod: any): any[] => [
  ...(pod.spec.initContainers ?? []).filter((container: any) => container.restartPolicy === "Always"),
  ...pod.spec.containers,
];

/** The profile that a kubelet would apply: the container's field, else the annotation, else the pod's field. */
export function appArmorProfile(pod: any, container: any): { type: string; localhostProfile?: string } | undefined {
  const own = container.securityContext?.appArmorProfile;
  const annotation: string | undefined = pod.metadata.annotations?.[APPARMOR + container.name];
  if (own || annotation === undefined) return own ?? pod.spec.securityContext?.appArmorProfile;
  const localhostProfile = /^localhost\/(.+)/.exec(annotation)?.[1];
  if (localhostProfile) return { type: "Localhost", localhostProfile };
  return { type: annotation === "runtime/default" ? "RuntimeDefault" : "Unconfined" };
}

export const localhostProfile = (pod: any, container: any) => appArmorProfile(pod, container)?.localhostProfile;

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
      Gt: () => Number(labels[key]) > Number(values[0]),
      Lt: () => Number(labels[key]) < Number(values[0]),
    })[operator as "In"]();
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value) &&
    (selector.matchExpressions ?? []).every(holds)
  );
}

/** Whether a KubeArmor policy, of either kind, selects the pod. */
export function policySelects({ metadata, spec: { selector = {} } }: any, pod: any): boolean {
  const { namespace, labels = {} } = pod.metadata;
  if (metadata.namespace && metadata.namespace !== namespace) return false;
  const has = (key: string, value: string) =>
    key === "namespace" ? value === namespace : labels[value.split("=")[0]!] === value.split("=")[1];
  return (
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value) &&
    (selector.matchExpressions ?? []).every(
      ({ key, operator, values }: any) => values.some((value: string) => has(key, value)) === (operator === "In"),
    )
  );
}

/** The agent reads annotations and never fields. Without one it loads a profile named by its own formula. */
function profileKnownFor(pod: any, container: string): string | undefined {
  const annotation = pod.metadata.annotations?.[APPARMOR + container];
  if (annotation) return /^localhost\/(.+)/.exec(annotation)?.[1];
  const { kind, name } = workloadOf(pod);
  return kind === "Pod" ? undefined : `kubearmor-${pod.metadata.namespace}-${name}-${container}`;
}

/** The profiles that the pod names, and that the agent would load. */
export const profilesKnownFor = (pod: any): string[] =>
  pod.spec.containers.flatMap((container: any) => {
    const profile = localhostProfile(pod, container);
    return profile && profile === profileKnownFor(pod, container.name) ? [profile] : [];
  });
