// A pod's volumes, as folders. Its processes run with no mount namespace, so their paths are translated instead.
import { chmodSync, existsSync, mkdirSync, readdirSync, readlinkSync, renameSync, rmSync } from "node:fs";
import { mkdtempSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { temporaryDirectory } from "../support/processes.ts";
import { waitFor } from "../support/wait.ts";
import type { ControlPlane } from "./control-plane.ts";
import { Mirror } from "./mirror.ts";
import type { SimulatedNode } from "./nodes.ts";

export const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** One container's view of its pod's volumes. */
export interface Mounts {
  /** Where a path of the container is on this machine. Undefined for one that is under no mount. */
  path(inContainer: string): string | undefined;
  /** An argument or a variable's value, translated if it is a path, or `--flag=` and a path. */
  remap(text: string): string;
}

/** The volumes of one pod. Each is made when a container first asks for it, and lasts as long as the pod. */
export class PodVolumes {
  readonly #controlPlane: ControlPlane;
  readonly #pod: any;
  readonly #node: SimulatedNode;
  readonly #folders = new Map<string, Promise<string>>();
  readonly #mirrors: Mirror[] = [];
  #directory?: string;
  #released = false;

  constructor(controlPlane: ControlPlane, pod: any, node: SimulatedNode) {
    this.#controlPlane = controlPlane;
    this.#pod = pod;
    this.#node = node;
  }

  get directory(): string {
    return (this.#directory ??= temporaryDirectory("pod"));
  }

  /** Waits, as a kubelet does, for each ConfigMap and Secret that is not optional. */
  async mount(container: any): Promise<Mounts> {
    const mounts: [string, string][] = [];
    for (const { name, mountPath, subPath = "" } of container.volumeMounts ?? []) {
      mounts.push([path.resolve(mountPath), path.join(await this.#folder(name), subPath)]);
    }
    mounts.sort(([a], [b]) => b.length - a.length);
    const translate = (file: string) => {
      const mount = mounts.find(([mountPath]) => `${file}/`.startsWith(`${mountPath}/`));
      return mount && mount[1] + file.slice(mount[0].length);
    };
    // A path under no mount must not lead a real program to this machine's own files.
    const contain = (file: string) => translate(file) ?? path.join(this.directory, "image", file);
    const remap = (text: string) => text.replace(/^(-[\w-]+=)?(\/.*)$/, (_, flag = "", file) => flag + contain(file));
    return { path: translate, remap };
  }

  release(): void {
    this.#released = true;
    for (const mirror of this.#mirrors) mirror.stop();
  }

  #folder(name: string): Promise<string> {
    if (!this.#folders.has(name)) {
      const made = this.#make(this.#pod.spec.volumes.find((volume: any) => volume.name === name));
      this.#folders.set(name, made);
      made.catch(() => this.#folders.delete(name));
    }
    return this.#folders.get(name)!;
  }

  async #make({ name, hostPath, configMap, secret, projected }: any): Promise<string> {
    if (hostPath) return this.#node.kernel.hostPath(hostPath);
    const folder = path.join(this.directory, name);
    mkdirSync(folder, { recursive: true });
    if (configMap) await this.#follow(folder, "ConfigMap", configMap.name, configMap);
    if (secret) await this.#follow(folder, "Secret", secret.secretName, secret);
    if (projected?.sources.some((source: any) => source.serviceAccountToken)) await this.#writeCredentials(folder);
    return folder;
  }

  async #follow(folder: string, kind: string, name: string, source: any): Promise<void> {
    const only = { namespace: this.#pod.metadata.namespace, name };
    const mirror = new Mirror(this.#controlPlane.api, "/api/v1", `${kind.toLowerCase()}s`, kind, only);
    this.#mirrors.push(mirror);
    mirror.subscribe((object, deleted) => deleted || replaceFiles(folder, filesOf(object, source)));
    await mirror.start();
    if (this.#released) mirror.stop();
    await waitFor(`the ${kind} ${name}`, () => this.#released || source.optional || mirror.all().length, Infinity);
  }

  async #writeCredentials(folder: string): Promise<void> {
    const { namespace, name, uid } = this.#pod.metadata;
    const { status } = await this.#controlPlane.api.post(
      `/api/v1/namespaces/${namespace}/serviceaccounts/${this.#pod.spec.serviceAccountName}/token`,
      { spec: { boundObjectRef: { apiVersion: "v1", kind: "Pod", name, uid } } },
    );
    const files = { token: status.token, "ca.crt": this.#controlPlane.certificate.cert, namespace };
    for (const [file, contents] of Object.entries(files)) writeFileSync(path.join(folder, file), contents);
  }
}

interface ProjectedFile {
  name: string;
  contents: Buffer;
  mode: number;
}

function filesOf({ kind, data = {}, binaryData = {} }: any, { items, defaultMode }: any): ProjectedFile[] {
  const read = (key: string) =>
    key in binaryData || kind === "Secret"
      ? Buffer.from(binaryData[key] ?? data[key], "base64")
      : Buffer.from(data[key]);
  const keys = Object.keys({ ...data, ...binaryData });
  const chosen: any[] = items?.filter(({ key }: any) => keys.includes(key)) ?? keys.map((key) => ({ key }));
  return chosen.map((item) => ({
    name: item.path ?? item.key,
    contents: read(item.key),
    mode: item.mode ?? defaultMode,
  }));
}

/** As a kubelet does it: each file is a link through `..data`, which one rename points at the new contents. */
function replaceFiles(folder: string, files: ProjectedFile[]): void {
  const inFolder = (name: string) => path.join(folder, name);
  const version = mkdtempSync(inFolder("..version-"));
  for (const { name, contents, mode } of files) {
    const file = path.join(version, name);
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, contents);
    chmodSync(file, mode);
  }
  const old = existsSync(inFolder("..data")) && readlinkSync(inFolder("..data"));
  symlinkSync(path.basename(version), inFolder("..data_tmp"));
  renameSync(inFolder("..data_tmp"), inFolder("..data"));
  const linked = readdirSync(folder);
  for (const name of readdirSync(version)) {
    if (!linked.includes(name)) symlinkSync(`..data/${name}`, inFolder(name));
  }
  if (old) rmSync(inFolder(old), { recursive: true });
}
