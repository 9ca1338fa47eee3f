import type { AppArmorProfile, Container, Labels, PodSpec } from "../../model/kubernetes.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../../model/names.ts";

/** A pod, or a template for one. */
export interface PodLike {
  metadata?: { annotations?: Labels };
  spec: PodSpec;
}

const KUBEARMOR_PROFILE = "localhost/kubearmor-";

function profileName(profile: AppArmorProfile | undefined): string | undefined {
  return profile?.type === "Localhost" ? `localhost/${profile.localhostProfile}` : profile?.type;
}

/** The profile that is set for this container alone. The kubelet prefers the field to the annotation. */
export function ownProfile(pod: PodLike, container: Container): string | undefined {
  return (
    profileName(container.securityContext?.appArmorProfile) ??
    pod.metadata?.annotations?.[APPARMOR_ANNOTATION_PREFIX + container.name]
  );
}

/** The profile that the kubelet is asked to start the container under; undefined leaves that to the runtime. */
export function effectiveProfile(pod: PodLike, container: Container): string | undefined {
  return ownProfile(pod, container) ?? profileName(pod.spec.securityContext?.appArmorProfile);
}

export function hasKubeArmorProfile(pod: PodLike, container: Container): boolean {
  return effectiveProfile(pod, container)?.startsWith(KUBEARMOR_PROFILE) ?? false;
}

/** The profile that is set for the whole pod. `RuntimeDefault` asks only for what the runtime would do anyway. */
export function podProfile({ spec }: PodLike): string | undefined {
  const profile = profileName(spec.securityContext?.appArmorProfile);
  return profile === "RuntimeDefault" ? undefined : profile;
}

const isConfinable = (pod: PodLike, container: Container): boolean =>
  (ownProfile(pod, container) ?? podProfile(pod))?.startsWith(KUBEARMOR_PROFILE) ?? true;

/** The regular containers that have not opted out by naming another profile, their own or the pod's. */
export function confinableContainers(pod: PodLike): Container[] {
  return pod.spec.containers.filter((container) => isConfinable(pod, container));
}

export const sharesProcesses = ({ shareProcessNamespace, hostPID }: PodSpec): boolean =>
  Boolean(shareProcessNamespace) || Boolean(hostPID);

/**
 * The init containers, native sidecars among them, that need a profile although no policy applies to them. The runtime's
 * default profile exchanges signals only with itself, so it would cut them off from the pod's confined containers. A
 * privileged one does not run under that profile.
 */
export function peerInitContainers(pod: PodLike): Container[] {
  const { spec } = pod;
  if (!sharesProcesses(spec) || confinableContainers(pod).length === 0) return [];
  return (spec.initContainers ?? []).filter((each) => isConfinable(pod, each) && !each.securityContext?.privileged);
}

/**
 * The node's kernel does not see what a pod under gVisor or Kata does. They are known by their runtime classes' usual
 * names.
 */
export const hasOwnKernel = ({ runtimeClassName = "" }: PodSpec): boolean => /gvisor|runsc|kata/.test(runtimeClassName);

export function carriesProfile(pod: PodLike): boolean {
  return pod.spec.containers.some((container) => hasKubeArmorProfile(pod, container));
}
