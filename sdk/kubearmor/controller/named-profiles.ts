/**
 * A pod may come with KubeArmor profiles in it: it was changed by a later webhook, copied or restored, or its author
 * wrote them. None is trusted, since the name may be another pod's, whose rules this one would then share.
 */
import type { AppArmorProfile, Container, Labels, NewPod, PodSpec } from "../../model/kubernetes.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../../model/names.ts";
import {
  type Exclusion,
  hasExclusion,
  requiredAffinity,
  withoutExclusion,
  withRequiredAffinity,
} from "../injection/affinity.ts";
import { hasKubeArmorProfile, ownProfile, peerInitContainers, podProfile } from "../injection/confinement.ts";
import { isRestored } from "../injection/owners.ts";
import { hasDigest, profileNamer } from "../injection/profile-name.ts";

/** On a pod: the requirements that were added to its affinity and cannot be told from its owner's. */
export const EXCLUSION_ANNOTATION = "pulumi-kubearmor/shunned";

const allContainers = ({ containers, initContainers = [] }: PodSpec): Container[] => [...containers, ...initContainers];

export const withProfile = <T extends Container | PodSpec>(holder: T, appArmorProfile?: AppArmorProfile): T => ({
  ...holder,
  securityContext: { ...holder.securityContext, appArmorProfile },
});

export const mapContainers = (spec: PodSpec, change: (container: Container) => Container): PodSpec => ({
  ...spec,
  containers: spec.containers.map(change),
  ...(spec.initContainers && { initContainers: spec.initContainers.map(change) }),
});

const withoutField = <T extends Container | PodSpec>(holder: T): T =>
  holder.securityContext?.appArmorProfile?.localhostProfile?.startsWith("kubearmor-") ? withProfile(holder) : holder;

/** The pod without its KubeArmor profiles, and without the affinity that went with them. */
export function withoutProfiles(pod: NewPod): NewPod {
  const { metadata } = pod;
  const named = allContainers(pod.spec).filter((container) => hasKubeArmorProfile(pod, container));
  const spec = mapContainers(withoutField(pod.spec), withoutField);
  if (named.length === 0) return { metadata, spec };
  const { [EXCLUSION_ANNOTATION]: note = "[]", ...annotations } = metadata.annotations ?? {};
  for (const { name } of named) delete annotations[APPARMOR_ANNOTATION_PREFIX + name];
  const required = requiredAffinity(spec);
  const placed = hasExclusion(required)
    ? withRequiredAffinity(spec, withoutExclusion(required, JSON.parse(note) as Exclusion))
    : spec;
  return { metadata: { ...metadata, annotations }, spec: placed };
}

/** Whether the controller gave the container its profile, in this pod or in the one that it was made from. */
function wasInjected(pod: NewPod, container: Container, now: number): boolean {
  // A restored pod may have got its profile on its Binding, which sets no field.
  if (isRestored(pod.metadata)) return true;
  const field = container.securityContext?.appArmorProfile?.localhostProfile;
  if (field === undefined || podProfile(pod) !== undefined) return false;
  if (hasDigest(field) || hasExclusion(requiredAffinity(pod.spec))) return true;
  const isAnnotated = pod.metadata.annotations?.[APPARMOR_ANNOTATION_PREFIX + container.name] !== undefined;
  return isAnnotated && field === profileNamer(pod, now)(container);
}

/**
 * The profiles that the author of `given` asked for and `decided` lacks, each under the container's own name. The
 * controller takes back its own answer where that could strand the pod, but not an author's wish to be confined.
 */
export function requestedProfiles(given: NewPod, decided: NewPod, now: number): Labels {
  const asked = allContainers(given.spec).filter(
    (container) => hasKubeArmorProfile(given, container) && !wasInjected(given, container, now),
  );
  if (asked.length === 0) return {};
  const nameOf = profileNamer(given, now);
  return Object.fromEntries(
    [...asked, ...peerInitContainers(given)].flatMap((container) => {
      const isLacking = ownProfile(decided, withoutField(container)) === undefined;
      const name = isLacking ? nameOf(container) : undefined;
      return name === undefined ? [] : [[container.name, name]];
    }),
  );
}
