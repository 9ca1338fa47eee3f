import { mkdirSync, writeFileSync } from "node:fs";
import https from "node:https";
import net from "node:net";
import path from "node:path";
import type { Duplex } from "node:stream";
import { waitFor } from "../support/wait.ts";
import { admissionHandler } from "./admission.ts";
import type { Api } from "./api.ts";
import type { Certificate } from "./certificate.ts";
import type { ContainerContext, ContainerRunner } from "./containers.ts";
import { annotate } from "./kubearmor-mutation.ts";
import type { Mirrors } from "./mirror.ts";
import { isAgent } from "./pods.ts";
import { reservePorts } from "./ports.ts";
import type { Backend } from "./services.ts";

/** `down` refuses connections, `hang` never answers, and `inert` answers but changes nothing. */
export type WebhookMode = "up" | "down" | "hang" | "inert";

const SERVING_CERTS = "k8s-webhook-server/serving-certs";

const isController = (container: any) => container.image.includes("kubearmor-controller");

interface Replica {
  port: number;
  connect(socket: Duplex): void;
}

/**
 * What runs in the containers of KubeArmor's controller: a stand-in for its webhook, or else the upstream binary that
 * KUBEARMOR_CONTROLLER names. Either serves the certificate that the pod mounts.
 */
export class KubeArmorController {
  readonly #api: Api;
  readonly #mirrors: Mirrors;
  readonly #replicas = new Map<string, Replica>();
  readonly #sockets = new Set<Duplex>();
  readonly #namespaceModes = new Map<string, WebhookMode>();
  #mode: WebhookMode = "up";
  /** The AdmissionRequests that the stand-in has had, in short. */
  readonly calls: { kind: string; operation: string; namespace: string; name?: string; dryRun: boolean }[] = [];

  constructor(api: Api, mirrors: Mirrors) {
    this.#api = api;
    this.#mirrors = mirrors;
  }

  /** Its pods stay Ready in every mode. With a namespace, only requests for that one are affected (stand-in only). */
  setMode(mode: WebhookMode, namespace?: string): void {
    if (namespace) return void this.#namespaceModes.set(namespace, mode);
    this.#mode = mode;
    for (const socket of this.#sockets) socket.destroy();
  }

  readonly run: ContainerRunner = (context) => (isController(context.container) ? this.#start(context) : undefined);

  readonly backend: Backend = async (pod, port) => {
    const replica = this.#replicas.get(pod.metadata.uid);
    if (this.#mode === "down" || replica?.port !== port) return undefined;
    return (socket) => {
      this.#sockets.add(socket.on("close", () => this.#sockets.delete(socket)));
      if (this.#mode !== "hang") replica.connect(socket);
    };
  };

  async #start(context: ContainerContext): Promise<void> {
    const { pod, container, signal } = context;
    const flags = [...(container.command ?? []), ...(container.args ?? [])].filter((arg) => arg.startsWith("-"));
    const port = Number(/--webhook-port=(\d+)/.exec(flags.join(" "))?.[1] ?? 9443);
    const certificate = await waitFor(
      `the certificate of ${pod.metadata.name}`,
      () => (signal.throwIfAborted(), this.#mountedCertificate(context)),
    );
    const upstream = process.env.KUBEARMOR_CONTROLLER;
    const connect = upstream ? await runUpstream(upstream, flags, certificate, context) : this.#standIn(context);
    this.#replicas.set(pod.metadata.uid, { port, connect });
  }

  async #mountedCertificate({ pod, container }: ContainerContext): Promise<Certificate | undefined> {
    const mount = container.volumeMounts?.find(
      ({ mountPath }: any) => path.resolve(mountPath) === `/tmp/${SERVING_CERTS}`,
    );
    const secretName = pod.spec.volumes?.find(({ name }: any) => name === mount?.name)?.secret?.secretName;
    if (!secretName) throw new Error(`open /tmp/${SERVING_CERTS}/tls.crt: no such file or directory`);
    const secret = await this.#api.find(`/api/v1/namespaces/${pod.metadata.namespace}/secrets/${secretName}`);
    const read = (key: string) => Buffer.from(secret.data[key], "base64").toString();
    return secret && { cert: read("tls.crt"), key: read("tls.key") };
  }

  #standIn(context: ContainerContext): Replica["connect"] {
    const activeNodes = this.#trackActiveNodes(context.signal);
    const handle = (socket: Duplex) =>
      admissionHandler(async (object, { kind: { kind }, operation, namespace, name, dryRun }) => {
        this.calls.push({ kind, operation, namespace, name, dryRun });
        const mode = this.#mode === "up" ? (this.#namespaceModes.get(namespace) ?? "up") : this.#mode;
        if (mode === "down") socket.destroy();
        if (mode === "hang") await new Promise(() => {});
        if (mode !== "up") return;
        if (kind === "Binding") {
          const pod = await this.#api.get(`/api/v1/namespaces/${namespace}/pods/${name}`).catch(() => undefined);
          annotate(object, pod, namespace, activeNodes.has(object.target.name));
        } else if (object.spec?.nodeName) {
          annotate(object, object, namespace, activeNodes.has(object.spec.nodeName));
        }
      });
    // Upstream reloads its certificate when the Secret changes, so each connection reads it afresh.
    return (socket) => {
      this.#mountedCertificate(context)
        .then((certificate) => {
          const server = https.createServer({ ...certificate, keepAliveTimeout: 0 }, (request, response) => {
            if (request.url!.startsWith("/mutate-pods?")) void handle(socket)(request, response);
            else response.writeHead(404).end();
          });
          server.emit("connection", socket);
        })
        .catch(() => socket.destroy());
    };
  }

  /** Like upstream, it looks for a node's agent only when the Node changes, and overlooks the label's removal. */
  #trackActiveNodes(signal: AbortSignal): Set<string> {
    const { nodes, pods } = this.#mirrors;
    const active = new Set<string>();
    const update = ({ metadata: { name, labels } }: any, deleted: boolean) => {
      const enforcer = labels?.["kubearmor.io/enforcer"];
      if (!enforcer && !deleted) return;
      const hasAgent = () => pods.all().some((pod) => isAgent(pod) && pod.spec.nodeName === name);
      if (!deleted && enforcer === "apparmor" && hasAgent()) active.add(name);
      else active.delete(name);
    };
    for (const node of nodes.all()) update(node, false);
    signal.addEventListener("abort", nodes.subscribe(update));
    return active;
  }
}

async function runUpstream(binary: string, flags: string[], { cert, key }: Certificate, context: ContainerContext) {
  const certificates = path.join(context.directory, SERVING_CERTS);
  mkdirSync(certificates, { recursive: true });
  writeFileSync(path.join(certificates, "tls.crt"), cert);
  writeFileSync(path.join(certificates, "tls.key"), key);
  const { kubeconfig } = await context.serviceAccount();
  const { ports, release } = await reservePorts();
  context.signal.addEventListener("abort", release);
  // Of a repeated flag, the last counts.
  const own = [`--webhook-port=${ports[0]}`, `--health-probe-bind-address=127.0.0.1:${ports[1]}`];
  context.spawn(binary, [...flags, ...own], { KUBECONFIG: kubeconfig, TMPDIR: context.directory });
  await waitFor(`${binary} to be ready`, async () => {
    context.signal.throwIfAborted();
    return (await fetch(`http://127.0.0.1:${ports[1]}/readyz`).catch(() => undefined))?.ok;
  });
  return (socket: Duplex) => {
    const webhook = net.connect(ports[0], "127.0.0.1").on("error", () => socket.destroy());
    socket.pipe(webhook).pipe(socket);
    socket.on("close", () => webhook.destroy());
  };
}
