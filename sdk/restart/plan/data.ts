/** Tells data from scratch space in a pod's storage. Only the spec is read, so what it leaves open counts as data. */
import { runningContainers } from "../../fleet/pod.ts";
import type { Container, PodSpec, Volume } from "../../model/kubernetes.ts";
import {
  isBesideDatabase,
  isDatabase,
  isStore,
  mayBeStateFolder,
  meaningOfName,
  meaningOfPath,
  suggestsScratch,
} from "./data-words.ts";

type Contents = "data" | "unknown" | "scratch";
type Mount = NonNullable<Container["volumeMounts"]>[number];

/** Volumes and containers by what they hold, each named as in a sentence. */
export type Storage = Record<Contents, string[]>;

/** Drivers whose inline volumes only show what is kept elsewhere. */
const REMOTE_DRIVER = /secret|cert|spiffe|file|fuse|blob|s3|smb|nfs|efs|ceph/;
/** Such as PGDATA=/x, --data-dir=/x or --storage.tsdb.path /x. */
const DATA_SETTING =
  /(?:pgdata|data[-_.]?(?:dir|directory|path)|db[-_.]?(?:dir|path|file)|(?:storage|tsdb)[-_.](?:dir|path)|log[_.]dirs)[= ]["']?(\/[^\s"',]*)/gi;
/** Host paths that belong to the node, and not to the pod that mounts them. */
const SYSTEM_PATH = /^\/(?:$|(?:dev|proc|sys|run|etc|var\/(?:log|run|lib\/(?:docker|containerd|kubelet|cni)))(?:\/|$))/;

function mountsOf({ volumeMounts = [] }: Container, { name }: Volume): Mount[] {
  return volumeMounts.filter((mount) => mount.name === name);
}

function commandLine({ command = [], args = [] }: Container): string {
  return [...command, ...args].join(" ");
}

/** Whether a flag or a variable puts the container's data in this mount. */
function isSetAsDataFolder(container: Container, mount: Mount): boolean {
  const { env = [], volumeMounts = [] } = container;
  const variables = env.filter(({ value }) => value?.includes("/")).map(({ name, value }) => `${name}=${value}`);
  const settings = [commandLine(container), ...variables].join("\n");
  if (!settings.includes("/")) return false;
  return settings.matchAll(DATA_SETTING).some(([, path]) => {
    const above = volumeMounts.filter(({ mountPath }) => `${path}/`.startsWith(mountPath.replace(/\/?$/, "/")));
    return above.sort((a, b) => b.mountPath.length - a.mountPath.length)[0] === mount;
  });
}

/** Whether an init container writes the volume afresh for each pod. One that runs chown or chmod does not count. */
function isFilledAtStart({ initContainers = [] }: PodSpec, volume: Volume): boolean {
  return initContainers.some(
    (container) =>
      container.restartPolicy !== "Always" &&
      mountsOf(container, volume).some(({ readOnly }) => !readOnly) &&
      !/\bch(?:own|mod)\b/.test(commandLine(container)),
  );
}

/** The strongest sign decides: a setting, then the path, then the volume's name, then the image. */
function classifyMount(spec: PodSpec, volume: Volume, container: Container, mount: Mount): Contents {
  const path = meaningOfPath(mount.mountPath);
  if (path === "store" || isSetAsDataFolder(container, mount)) return "data";
  const name = meaningOfName(volume.name);
  if (mayBeStateFolder(mount.mountPath) && path !== "data") return classifyStateFolder(spec, volume, container);
  if (path === "scratch") return "scratch";
  if (path === "data") return name === "scratch" && !isStore(container) ? "scratch" : "data";
  if (name === "scratch") return "scratch";
  return isStore(container) ? "data" : classifyByHints(spec, volume, mount, name === "data");
}

function classifyStateFolder(spec: PodSpec, volume: Volume, container: Container): Contents {
  if (meaningOfName(volume.name) === "data" || isStore(container)) return "data";
  // Under a read-only root, such a volume is there only to make the folder writable.
  return container.securityContext?.readOnlyRootFilesystem || isFilledAtStart(spec, volume) ? "scratch" : "unknown";
}

function classifyByHints(spec: PodSpec, volume: Volume, { mountPath }: Mount, isNamedData: boolean): Contents {
  const hints = [suggestsScratch(`${volume.name}/${mountPath}`), isFilledAtStart(spec, volume)];
  if (isNamedData) return hints.every(Boolean) ? "scratch" : "data";
  return hints.includes(true) || volume.emptyDir?.medium === "Memory" ? "scratch" : "unknown";
}

function classify(spec: PodSpec, volume: Volume): Contents {
  const all = [...spec.containers, ...(spec.initContainers ?? [])];
  if (!all.some((container) => mountsOf(container, volume).length > 0)) {
    const name = meaningOfName(volume.name);
    const isDevice = all.some(({ volumeDevices }) => volumeDevices?.some((device) => device.name === volume.name));
    return name ?? (isDevice ? "unknown" : "scratch");
  }
  // An init container's files are made again for each pod, so only those that keep running can gather data.
  const found = runningContainers(spec).flatMap((container) =>
    mountsOf(container, volume)
      .filter(({ readOnly }) => !readOnly)
      .map((mount) => classifyMount(spec, volume, container, mount)),
  );
  return (["data", "unknown"] as const).find((contents) => found.includes(contents)) ?? "scratch";
}

/** What a volume that is deleted with its pod is called. */
function kindIfLost({ emptyDir, ephemeral, csi }: Volume): string | undefined {
  if (emptyDir) return "emptyDir";
  return ephemeral || (csi && !csi.readOnly && !REMOTE_DRIVER.test(csi.driver)) ? "ephemeral volume" : undefined;
}

/** A mount with no volume in the spec is one of a StatefulSet's claims. */
function hasVolumeForData(spec: PodSpec, container: Container): boolean {
  return (container.volumeMounts ?? []).some((mount) => {
    if (isBesideDatabase(mount.mountPath) && !isSetAsDataFolder(container, mount)) return false;
    const volume = spec.volumes?.find((each) => each.name === mount.name);
    return !mount.readOnly && (!volume || mayKeepData(spec, volume));
  });
}

function mayKeepData(spec: PodSpec, volume: Volume): boolean {
  if (volume.secret ?? volume.configMap ?? volume.projected ?? volume.downwardAPI) return false;
  return !kindIfLost(volume) || classify(spec, volume) !== "scratch";
}

/** A cache, as a plan asks several times about each template. */
const known = new WeakMap<PodSpec, Storage>();

/** The storage that is deleted with the pod. */
export function storageLost(spec: PodSpec): Storage {
  let lost = known.get(spec);
  if (lost) return lost;
  known.set(spec, (lost = { data: [], unknown: [], scratch: [] }));
  for (const volume of spec.volumes ?? []) {
    const kind = kindIfLost(volume);
    if (kind) lost[classify(spec, volume)].push(`${kind} ${volume.name}`);
  }
  for (const container of spec.containers) {
    if (isDatabase(container) && !hasVolumeForData(spec, container))
      lost.data.push(`container ${container.name} itself`);
  }
  return lost;
}

/** The host paths where a pod seems to keep data, which would not follow it to another node. */
export function dataOnHost(spec: PodSpec): string[] {
  return (spec.volumes ?? []).flatMap((volume) => {
    const { path = "/", type = "" } = volume.hostPath ?? {};
    const isOwn = !SYSTEM_PATH.test(path) && !/Socket|Device/.test(type);
    return isOwn && classify(spec, volume) === "data" ? [`host path ${path}`] : [];
  });
}
