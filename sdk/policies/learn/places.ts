/** What a container's mounts say about the place that a program is in. */
import type { Container, PodSpec, Volume } from "../../model/kubernetes.ts";

/** The runtime mounts these, or they are no place at all, as for a program that is run from memory. */
const ALWAYS_WRITABLE = /^\/(?:dev\/|proc\/|memfd:)/;
const TEMPORARY = /^\/(?:var\/)?(?:tmp|run)\//;
/** The kubelet keeps the files of a ConfigMap or a Secret in a folder whose name is the time of their last update. */
const TIMESTAMPED = /^(.*?\/)\.\.\d{4}_\d\d_\d\d_[\d_.]+\//;

const KUBELETS = ["configMap", "secret", "projected", "downwardAPI", "image"];

function mountsOf(spec: PodSpec, container: Container): { folder: string; isWritable: boolean; volume?: Volume }[] {
  return (container.volumeMounts ?? []).map(({ name, mountPath, readOnly }) => {
    const volume = spec.volumes?.find((each) => each.name === name);
    const isReadOnly = readOnly === true || KUBELETS.some((kind) => volume && kind in volume);
    return { folder: mountPath.replace(/\/*$/, "/"), isWritable: !isReadOnly, volume };
  });
}

/** The rest of a writable root does not count: whatever is listed there is made read-only. */
export function isWritable(spec: PodSpec, container: Container, path: string): boolean {
  const [deepest] = mountsOf(spec, container)
    .filter(({ folder }) => `${path}/`.startsWith(folder))
    .sort((a, b) => b.folder.length - a.folder.length);
  if (deepest) return deepest.isWritable;
  return ALWAYS_WRITABLE.test(path) || (TEMPORARY.test(path) && !container.securityContext?.readOnlyRootFilesystem);
}

/** The entry under which a program is found in every pod: its path, or else its volume. */
export const lastingPath = (path: string): string => TIMESTAMPED.exec(path)?.[1] ?? path;

/** The volumes that a container may find empty at one start and full at another. */
export function lastingVolumes(spec: PodSpec, container: Container): Volume[] {
  return mountsOf(spec, container).flatMap(({ volume, isWritable }) =>
    isWritable && volume && !volume.emptyDir && !volume.ephemeral ? [volume] : [],
  );
}
