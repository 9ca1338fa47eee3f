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

/**
 * The regular containers that have not opted out by naming another profile, their own or the pod's. `RuntimeDefault`
 * for the whole pod is no opt-out: it asks only for what the runtime would do anyway.
 */
export function confinableContainers(pod: PodLike): Container[] {
  const shared = profileName(pod.spec.securityContext?.appArmorProfile);
  const inherited = shared === "RuntimeDefault" ? undefined : shared;
  return pod.spec.containers.filter(
    (container) => (ownProfile(pod, container) ?? inherited)?.startsWith(KUBEARMOR_PROFILE) ?? true,
  );
}

/**
 * The node's kernel does not see what a pod under gVisor or Kata does. They are known by their runtime classes' usual
 * names.
 */
export const hasOwnKernel = ({ runtimeClassName = "" }: PodSpec): boolean => /gvisor|runsc|kata/.test(runtimeClassName);

export function carriesProfile(pod: PodLike): boolean {
  return pod.spec.containers.some((container) => hasKubeArmorProfile(pod, container));
}
