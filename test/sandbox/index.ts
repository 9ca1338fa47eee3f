import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { temporaryDirectory } from "../support/processes.ts";
import { waitFor } from "../support/wait.ts";
import { runAgentContainer, runAgentInit } from "./agent-containers.ts";
import { Api, ignoring, type Endpoint } from "./api.ts";
import { applyObjects } from "./apply.ts";
import { followAuditLog, type AuditEntry } from "./audit-log.ts";
import type { ChooseBehaviour } from "./behaviour.ts";
import { ControlPlane, type ControlPlaneOptions } from "./control-plane.ts";
import { KubeArmorController } from "./kubearmor-controller.ts";
import { installKubeArmor, type InstallOptions } from "./kubearmor-install.ts";
import { Kubelets } from "./kubelets.ts";
import { readManifests } from "./manifests.ts";
import { createMirrors, type Mirrors } from "./mirror.ts";
import { Nodes, type NodeOptions } from "./nodes.ts";
import { workloadOf } from "./pods.ts";
import { serveRoutes, serviceRoute, type Route } from "./services.ts";
import { waitUntilSettled } from "./settling.ts";
import { addUrlWebhook, type UrlWebhook, type WebhookOptions } from "./url-webhook.ts";
import { runVerifyContainer } from "./verify-container.ts";
import { supplyVolumes } from "./volumes.ts";
import { startWatcher, type Watcher } from "./watcher.ts";

export { waitFor } from "../support/wait.ts";
export { ApiFailure, podPath } from "./api.ts";
export { LEAN_INSTALL, WEBHOOK_CONFIGURATION } from "./kubearmor-install.ts";
export { readManifests } from "./manifests.ts";
export { isConfined, isReady, workloadOf } from "./pods.ts";
export type { Sandbox };

export interface SandboxOptions extends ControlPlaneOptions {
  /** How many, or each one's options. @default 3 */
  nodes?: number | NodeOptions[];
}

export interface Identity {
  username: string;
  token: string;
  /** A path. */
  kubeconfig: string;
  api: Api;
}

/** Objects, nested as they come, and paths of manifest files. */
type Manifests = object | string | Manifests[];

/** A real control plane with simulated kubelets. See README.md. */
export async function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  const sandbox = new Sandbox();
  try {
    await sandbox.start(options);
  } catch (error) {
    await sandbox.stop();
    throw error;
  }
  return sandbox;
}

class Sandbox {
  /** Removed at the end; tests may keep files in it. */
  readonly directory = temporaryDirectory("sandbox");
  readonly controlPlane = new ControlPlane(this.directory);
  /** The path of a kubeconfig for the product, as the user `admin`. */
  kubeconfig!: string;
  /** What that kubeconfig holds. */
  endpoint!: Endpoint;
  /** The API server's, such as "v1.34.3". */
  version!: string;
  /** For the tests' own requests, which the audit log leaves out. */
  api!: Api;
  mirrors!: Mirrors;
  nodes!: Nodes;
  kubelets!: Kubelets;
  /** KubeArmor's webhook, whoever installed it. */
  webhook!: KubeArmorController;
  /** Where the API server's calls into the cluster go. Services are routed already. */
  readonly routes: Route[] = [];
  /** A broken agent's container crashes, in this pod and the next, until it is mended. Its sidecar runs on. */
  readonly agents = {
    break: (node: string) => this.nodes.get(node)!.agent.stop(),
    mend: (node: string) => this.nodes.get(node)!.agent.start(),
  };
  readonly #stopping = new AbortController();
  readonly #releases: (() => void)[] = [];
  #readAuditLog?: () => AuditEntry[];

  async start({ nodes = 3, ...options }: SandboxOptions): Promise<void> {
    await this.controlPlane.start(options);
    const { serviceSocket, auditLog } = this.controlPlane.access;
    if (options.audit) this.#readAuditLog = followAuditLog(auditLog);
    const api = (this.api = this.controlPlane.api);
    this.endpoint = this.controlPlane.endpointOf("admin");
    this.kubeconfig = this.controlPlane.writeKubeconfig(this.endpoint.token);
    this.version = (await api.get("/version")).gitVersion;

    const mirrors = (this.mirrors = createMirrors(api));
    this.nodes = new Nodes(api, mirrors, this.version);
    this.kubelets = new Kubelets(this.controlPlane, mirrors, this.nodes);
    this.webhook = new KubeArmorController(mirrors);
    this.kubelets.runners.push(runAgentContainer, runVerifyContainer, this.webhook.run);
    this.kubelets.initRunners.push(runAgentInit);
    supplyVolumes(api, mirrors.claims, this.#stopping.signal);
    for (const part of [this.kubelets, ...Object.values(mirrors)]) this.#atStop(() => part.stop());
    this.routes.push(serviceRoute(api, mirrors.pods, this.webhook.backend));
    this.#atStop(await serveRoutes(serviceSocket, this.routes));
    await Promise.all(Object.values(mirrors).map((mirror) => mirror.start()));
    const wanted = typeof nodes === "number" ? Array.from({ length: nodes }, () => ({})) : nodes;
    await Promise.all(wanted.map((node) => this.nodes.add(node)));
  }

  /** Applies on the server's side, creating namespaces and ServiceAccounts as needed. Resolves with what was stored. */
  async apply(manifests: Manifests, namespace = "default"): Promise<any[]> {
    const sources = ([manifests] as unknown[]).flat(Infinity);
    const objects = await Promise.all(sources.map((it) => (typeof it === "string" ? readManifests(it) : it)));
    return applyObjects(this.api, objects.flat(), namespace);
  }

  /** Applies, and waits until the namespace has settled. */
  async deploy(namespace: string, manifests: Manifests): Promise<any[]> {
    const stored = await this.apply(manifests, namespace);
    await this.settled(namespace);
    return stored;
  }

  /** Waits until every workload is rolled out, every pod is Ready or finished, and every budget has counted them. */
  settled(namespace?: string, timeoutMs?: number): Promise<void> {
    return waitUntilSettled(this.mirrors, namespace, timeoutMs);
  }

  /** The pods that are not being deleted, as last seen by the watch, which `settled` and `verdict` bring up to date. */
  pods(namespace?: string, workload?: string): any[] {
    return this.mirrors.pods
      .all(namespace)
      .filter((pod) => !pod.metadata.deletionTimestamp && (!workload || workloadOf(pod).name === workload));
  }

  /** Chooses how pods that start from now on behave. Returns its undoing. */
  behave(choose: ChooseBehaviour): () => void {
    return this.kubelets.behave(choose);
  }

  /** Starts the independent watcher on these namespaces, or on all. */
  watch(...namespaces: string[]): Promise<Watcher> {
    return startWatcher(this.mirrors, namespaces);
  }

  installKubeArmor(options?: InstallOptions): Promise<void> {
    return installKubeArmor(this, options);
  }

  async addWebhook(options: WebhookOptions): Promise<UrlWebhook> {
    const webhook = await addUrlWebhook(this.api, this.controlPlane.certificate, options);
    this.#atStop(webhook.stop);
    return webhook;
  }

  /** Credentials of a ServiceAccount, which is created if need be. Each call gives a new token. */
  async serviceAccount(namespace: string, name: string): Promise<Identity> {
    const accounts = `/api/v1/namespaces/${namespace}/serviceaccounts`;
    await this.api.post(accounts, { metadata: { name } }).catch(ignoring(409));
    const { token } = (await this.api.post(`${accounts}/${name}/token`, { spec: {} })).status;
    const api = new Api({ ...this.endpoint, token });
    this.#atStop(() => api.close());
    const kubeconfig = this.controlPlane.writeKubeconfig(token);
    return { username: `system:serviceaccount:${namespace}:${name}`, token, kubeconfig, api };
  }

  /** A user with these cluster-wide RBAC rules, or with all rights. The audit log tells users apart. */
  async user(name: string, rules: object[] = EVERYTHING): Promise<Identity> {
    const identity = await this.serviceAccount("default", name);
    const apiGroup = "rbac.authorization.k8s.io";
    const common = { apiVersion: `${apiGroup}/v1`, metadata: { name: `sandbox:${name}` } };
    // A path that only this version of the role allows, by which we see that the authorizer has it.
    const marker = { nonResourceURLs: [`/sandbox/${randomUUID()}`], verbs: ["get"] };
    const roleRef = { apiGroup, kind: "ClusterRole", name: common.metadata.name };
    await this.apply([
      { ...common, kind: "ClusterRole", rules: [...rules, marker] },
      { ...common, kind: "ClusterRoleBinding", roleRef, subjects: [{ kind: "User", name: identity.username }] },
    ]);
    await waitFor(
      `the rights of ${name}`,
      async () => (await identity.api.request("GET", marker.nonResourceURLs[0]!)).code === 404,
    );
    return identity;
  }

  /** Every request so far but those of the sandbox and the control plane. Needs `audit: true`. */
  auditLog(): AuditEntry[] {
    if (!this.#readAuditLog) throw new Error("Start the sandbox with `audit: true`");
    return this.#readAuditLog();
  }

  /** Kills the API server, and starts it again on the same port and etcd: with a version, as an upgrade does. */
  async restartApiServer(version?: string): Promise<void> {
    await this.controlPlane.killApiServer();
    await this.controlPlane.startApiServer(version);
    this.version = (await this.api.get("/version")).gitVersion;
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    for (const release of this.#releases.splice(0)) release();
    await this.controlPlane.stop();
    await rm(this.directory, { recursive: true, force: true });
  }

  #atStop(release: () => void): void {
    this.#releases.push(release);
  }
}

const EVERYTHING = [
  { apiGroups: ["*"], resources: ["*"], verbs: ["*"] },
  { nonResourceURLs: ["*"], verbs: ["*"] },
];
