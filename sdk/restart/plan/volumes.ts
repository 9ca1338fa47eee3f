/** What a pod's volumes mean for its replacement: whether its successor finds them, and what two pods would share. */
import type { Fleet } from "../../fleet/fleet.ts";
import { isTerminating } from "../../fleet/pod.ts";
import type { PersistentVolume, Pod, PodSpec, Volume, VolumeClaim } from "../../model/kubernetes.ts";

function claimNames({ volumes = [] }: PodSpec): string[] {
  return volumes.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []);
}

function volumeOf(fleet: Fleet, { metadata }: Pod, claimName: string): PersistentVolume | undefined {
  return fleet.volume(fleet.claim(metadata.namespace ?? "", claimName)?.spec.volumeName);
}

export function volumesOf(fleet: Fleet, pod: Pod): PersistentVolume[] {
  return claimNames(pod.spec).flatMap((name) => volumeOf(fleet, pod, name) ?? []);
}

/** Why the pod's successor would not find its data. A claim that was deleted lasts only while a pod holds it. */
export function endangeredClaim(fleet: Fleet, pod: Pod): string | undefined {
  for (const name of claimNames(pod.spec)) {
    const claim = fleet.claim(pod.metadata.namespace ?? "", name);
    const volume = volumeOf(fleet, pod, name);
    if (!claim) return `claim ${name} no longer exists`;
    if (isTerminating(claim)) return `claim ${name} is being deleted, and lasts only while a pod holds it`;
    if (goesWith(claim, pod)) return `claim ${name} is owned by its pod, and is deleted with it`;
    if (claim.status?.phase === "Lost") return `claim ${name} has lost its volume`;
    if (volume && isTerminating(volume)) return `claim ${name} has a volume that is being deleted`;
  }
  return undefined;
}

function goesWith({ metadata: { ownerReferences = [] } }: VolumeClaim, pod: Pod): boolean {
  return ownerReferences.length > 0 && ownerReferences.every(({ uid }) => uid === pod.metadata.uid);
}

/** Whether the pod has data that stays on its node without the scheduler knowing, or on a volume that was not read. */
export function mayHaveDataOnNode(fleet: Fleet, pod: Pod): boolean {
  const isOnNode = (name: string): boolean => {
    const volume = volumeOf(fleet, pod, name);
    return !volume || (volume.spec?.hostPath !== undefined && !volume.spec.nodeAffinity);
  };
  return (pod.spec.volumes?.some(({ hostPath }) => hostPath) ?? false) || claimNames(pod.spec).some(isOnNode);
}

function mountsOf(spec: PodSpec, { name }: Volume): { mountPath: string; readOnly?: boolean }[] {
  const containers = [...spec.containers, ...(spec.initContainers ?? [])];
  return containers.flatMap(({ volumeMounts = [] }) => volumeMounts.filter((mount) => mount.name === name));
}

function isReadOnly(spec: PodSpec, volume: Volume): boolean {
  const mounts = mountsOf(spec, volume);
  return mounts.length > 0 && mounts.every(({ readOnly }) => readOnly);
}

/** The claims and host paths that a pod may write to, each as a sentence would name it. */
export function writableVolumes(spec: PodSpec): string[] {
  return (spec.volumes ?? []).flatMap((volume) => {
    const { hostPath, persistentVolumeClaim: claim } = volume;
    if (isReadOnly(spec, volume)) return [];
    if (claim && !claim.readOnly) return [`claim ${claim.claimName}`];
    return hostPath && !/Socket|Device/.test(hostPath.type ?? "") ? [`host path ${hostPath.path}`] : [];
  });
}
