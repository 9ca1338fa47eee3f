import { createPublicKey, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import path from "node:path";
import { ensureTool } from "../../scripts/toolchain/install.js";
import { KUBERNETES } from "../../scripts/toolchain/tools.js";
import { startProcess, type RunningProcess } from "../support/processes.ts";
import { waitFor } from "../support/wait.ts";
import { Api, type Endpoint } from "./api.ts";
import { auditFlags } from "./audit-log.ts";
import { base64, selfSigned, type Certificate } from "./certificate.ts";
import { reservePorts } from "./ports.ts";

/** All are cluster administrators. The product runs as `admin`; the simulation and the tests' own calls as `sandbox`. */
const USERS = ["admin", "sandbox", "system:kube-controller-manager", "system:kube-scheduler"] as const;

const CONTROLLERS =
  `clusterrole-aggregation cronjob daemonset deployment disruption endpoint endpointslice garbagecollector
  job namespace persistentvolume-binder podgc pv-protection pvc-protection replicaset replicationcontroller resourcequota
  serviceaccount statefulset ttl-after-finished`.split(/\s+/);

export interface ControlPlaneOptions {
  /** Of Kubernetes: "1.37", "1.34" or "1.30". @default KUBERNETES_VERSION, or else the newest */
  version?: string;
  /** Keep an audit log, for `sandbox.auditLog()`. */
  audit?: boolean;
  apiServerFlags?: string[];
}

/** Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback. */
export class ControlPlane {
  /** The API server's, for 127.0.0.1 and localhost. */
  certificate!: Certificate;
  server!: string;
  api!: Api;
  readonly #directory: string;
  readonly #tokens = new Map(USERS.map((user) => [user, randomUUID()]));
  readonly #processes = new Map<string, RunningProcess>();
  #apiServerFlags: string[] = [];
  #schedulerFlags: string[] = [];
  #version = KUBERNETES;
  #releasePorts?: () => void;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** `serviceSocket` is the Unix socket through which the API server reaches Services. */
  async start(options: ControlPlaneOptions, serviceSocket: string): Promise<void> {
    const { ports, release } = await reservePorts();
    this.#releasePorts = release;
    this.#version = options.version ?? this.#version;
    const etcd = `http://127.0.0.1:${ports[1]}`;
    const peer = `http://127.0.0.1:${ports[2]}`;
    await this.#run("etcd", [
      `--data-dir=${path.join(this.#directory, "etcd")}`,
      `--listen-client-urls=${etcd}`,
      `--advertise-client-urls=${etcd}`,
      `--listen-peer-urls=${peer}`,
      "--unsafe-no-fsync",
      "--log-level=error",
    ]);

    this.server = `https://127.0.0.1:${ports[0]}`;
    this.certificate = await selfSigned("127.0.0.1", "localhost");
    this.api = new Api(this.endpointOf("sandbox"));
    this.#apiServerFlags = [
      `--etcd-servers=${etcd}`,
      `--secure-port=${ports[0]}`,
      "--bind-address=127.0.0.1",
      "--advertise-address=127.0.0.1",
      "--endpoint-reconciler-type=none",
      "--service-cluster-ip-range=127.96.0.0/16",
      `--egress-selector-config-file=${this.#write("egress.json", JSON.stringify(egressThrough(serviceSocket)))}`,
      "--kubelet-preferred-address-types=InternalIP",
      "--allow-privileged",
      "--disable-admission-plugins=TaintNodesByCondition",
      "--profiling=false",
      ...this.#credentialFlags(),
      ...(options.audit ? auditFlags(this.#directory) : []),
      ...(options.apiServerFlags ?? []),
    ];
    await this.startApiServer();

    const clientFlags = (user: (typeof USERS)[number]) => [
      `--kubeconfig=${this.writeKubeconfig(this.endpointOf(user).token)}`,
      "--secure-port=0",
      "--leader-elect=false",
      "--kube-api-qps=500",
      "--kube-api-burst=1000",
    ];
    this.#schedulerFlags = clientFlags("system:kube-scheduler");
    await this.#run("kube-scheduler", this.#schedulerFlags);
    await this.#run("kube-controller-manager", [
      ...clientFlags("system:kube-controller-manager"),
      `--controllers=${CONTROLLERS}`,
    ]);
    await this.#waitFor("the controller manager", "/api/v1/namespaces/default/serviceaccounts/default");
  }

  /** With a version, that API server takes over the same etcd, beside the scheduler and controllers that run. */
  async startApiServer(version = this.#version): Promise<void> {
    this.#version = version;
    await this.#run("kube-apiserver", this.#apiServerFlags);
    await this.#waitFor("the API server", "/readyz");
  }

  async killApiServer(): Promise<void> {
    await this.#processes.get("kube-apiserver")?.kill();
    this.#processes.delete("kube-apiserver");
  }

  /** A new scheduler then finds all the waiting pods in its queue at once, and none of them backing off. */
  async withoutScheduler(action: () => Promise<unknown>): Promise<void> {
    await this.#processes.get("kube-scheduler")?.kill();
    await action().finally(() => this.#run("kube-scheduler", this.#schedulerFlags));
  }

  endpointOf(user: (typeof USERS)[number]): Endpoint {
    return { server: this.server, ca: this.certificate.cert, token: this.#tokens.get(user)! };
  }

  /** Returns the new file's path. */
  writeKubeconfig(token: string): string {
    const cluster = { server: this.server, "certificate-authority-data": base64(this.certificate.cert) };
    const kubeconfig = {
      apiVersion: "v1",
      kind: "Config",
      "current-context": "sandbox",
      clusters: [{ name: "sandbox", cluster }],
      users: [{ name: "sandbox", user: { token } }],
      contexts: [{ name: "sandbox", context: { cluster: "sandbox", user: "sandbox" } }],
    };
    return this.#write(`kubeconfig-${randomUUID().slice(0, 8)}`, JSON.stringify(kubeconfig, null, 2));
  }

  /** What "etcd", "kube-apiserver", "kube-controller-manager" or "kube-scheduler" has logged. */
  log(binary: string): string {
    return this.#processes.get(binary)?.output() ?? "";
  }

  async stop(): Promise<void> {
    this.api?.close();
    await Promise.all(this.#processes.values().map((running) => running.kill()));
    this.#releasePorts?.();
  }

  #credentialFlags(): string[] {
    const { cert, key } = this.certificate;
    const tokens = USERS.map((user) => `${this.#tokens.get(user)},${user},${user},system:masters\n`);
    const publicKey = createPublicKey(key).export({ type: "spki", format: "pem" }).toString();
    const keyFile = this.#write("server.key", key);
    return [
      `--tls-cert-file=${this.#write("server.crt", cert)}`,
      `--tls-private-key-file=${keyFile}`,
      `--token-auth-file=${this.#write("tokens.csv", tokens.join(""))}`,
      "--authorization-mode=RBAC",
      "--service-account-issuer=https://kubernetes.default.svc",
      `--service-account-key-file=${this.#write("server.pub", publicKey)}`,
      `--service-account-signing-key-file=${keyFile}`,
    ];
  }

  #write(name: string, contents: string): string {
    const file = path.join(this.#directory, name);
    writeFileSync(file, contents, { mode: 0o600 });
    return file;
  }

  async #run(binary: string, flags: string[]): Promise<void> {
    const folder = await ensureTool(binary === "etcd" ? "etcd" : `kubernetes-${this.#version}`);
    // Collecting less often, below a soft limit, trades memory for processor time.
    const env = { PATH: process.env.PATH, GOGC: "300", GOMEMLIMIT: "3GiB" };
    this.#processes.set(binary, startProcess(path.join(folder, binary), flags, { cwd: this.#directory, env }));
  }

  async #waitFor(what: string, url: string): Promise<void> {
    await waitFor(what, async () => {
      for (const [binary, { child, output }] of this.#processes) {
        if (child.exitCode !== null || child.signalCode) throw new Error(`${binary} exited:\n${output().slice(-3000)}`);
      }
      return (await this.api.request("GET", url).catch(() => undefined))?.code === 200;
    });
  }
}

const egressThrough = (udsName: string) => ({
  apiVersion: "apiserver.k8s.io/v1beta1",
  kind: "EgressSelectorConfiguration",
  egressSelections: [
    { name: "cluster", connection: { proxyProtocol: "HTTPConnect", transport: { uds: { udsName } } } },
  ],
});
