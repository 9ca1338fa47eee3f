import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { KUBERNETES } from "../../scripts/toolchain/tools.js";
import { endpointOf, startApiServer, type Access, type ApiServer, type ApiServerOptions } from "./api-server.ts";
import type { User } from "./api-server.ts";
import { Api, type Endpoint } from "./api.ts";
import { base64, type Certificate } from "./certificate.ts";
import { borrowApiServer } from "./pool.ts";
import { Servers } from "./servers.ts";

const CONTROLLERS =
  `clusterrole-aggregation cronjob daemonset deployment disruption endpoint endpointslice garbagecollector
  job namespace persistentvolume-binder podgc pv-protection pvc-protection replicaset replicationcontroller resourcequota
  serviceaccount statefulset ttl-after-finished`.split(/\s+/);

/** `version` is by default KUBERNETES_VERSION, or else the newest. */
export type ControlPlaneOptions = Partial<ApiServerOptions>;

/** A real API server, which is borrowed where there is a pool, with a new controller manager and scheduler. */
export class ControlPlane {
  api!: Api;
  readonly #directory: string;
  readonly #servers: Servers;
  #apiServer?: ApiServer;
  #version = KUBERNETES;
  /** The scheduler keeps its version when the API server is upgraded. */
  #startScheduler!: () => Promise<void>;

  constructor(directory: string) {
    this.#directory = directory;
    this.#servers = new Servers(directory);
  }

  get access(): Access {
    return this.#apiServer!.access;
  }

  /** The API server's, for 127.0.0.1 and localhost. */
  get certificate(): Certificate {
    return this.access.certificate;
  }

  async start(options: ControlPlaneOptions): Promise<void> {
    const version = (this.#version = options.version ?? KUBERNETES);
    const pool = !options.apiServerFlags && process.env.SANDBOX_POOL;
    this.#apiServer = await (pool ? borrowApiServer(pool, version) : startApiServer({ ...options, version }));
    this.api = new Api(this.endpointOf("sandbox"));

    const run = (binary: "kube-scheduler" | "kube-controller-manager", ...flags: string[]) =>
      this.#servers.run(binary, version, [
        `--kubeconfig=${this.writeKubeconfig(this.endpointOf(`system:${binary}`).token)}`,
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
        ...flags,
      ]);
    this.#startScheduler = () => run("kube-scheduler");
    await this.#startScheduler();
    // A claim that comes just ahead of its volume is bound only at the next sync, by default 15 s later.
    await run("kube-controller-manager", `--controllers=${CONTROLLERS}`, "--pvclaimbinder-sync-period=2s");
    await this.#servers.waitFor(this.api, "/api/v1/namespaces/default/serviceaccounts/default");
  }

  async killApiServer(): Promise<void> {
    await Promise.all([this.#apiServer!.kill(), this.#servers.kill("kube-apiserver")]);
  }

  /** After `killApiServer`. The new one takes over the same etcd, beside the scheduler and controllers that run. */
  async startApiServer(version = this.#version): Promise<void> {
    this.#version = version;
    await this.#servers.run("kube-apiserver", version, this.access.flags);
    await this.#servers.waitFor(this.api, "/readyz");
  }

  /** A new scheduler then finds all the waiting pods in its queue at once, and none of them backing off. */
  async withoutScheduler(action: () => Promise<unknown>): Promise<void> {
    await this.#servers.kill("kube-scheduler");
    await action().finally(this.#startScheduler);
  }

  endpointOf(user: User): Endpoint {
    return endpointOf(this.access, user);
  }

  /** Returns the new file's path. */
  writeKubeconfig(token: string): string {
    const cluster = { server: this.access.server, "certificate-authority-data": base64(this.certificate.cert) };
    const kubeconfig = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "sandbox",
      clusters: [{ name: "sandbox", cluster }],
      users: [{ name: "sandbox", user: { token } }],
      contexts: [{ name: "sandbox", context: { cluster: "sandbox", user: "sandbox" } }],
    };
    const file = path.join(this.#directory, `kubeconfig-${randomUUID().slice(0, 8)}`);
    writeFileSync(file, JSON.stringify(kubeconfig, null, 2), { mode: 0o600 });
    return file;
  }

  async stop(): Promise<void> {
    this.api?.close();
    await this.#servers.stop();
    await this.#apiServer?.release();
  }
}
