import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import { buffer } from "node:stream/consumers";
import tls from "node:tls";
import type { Certificate } from "./certificate.ts";
import type { ContainerContext, ContainerRunner } from "./containers.ts";
import type { Mirrors } from "./mirror.ts";
import { isOwnController, runOwnController, type Replica } from "./own-controller.ts";
import type { Backend } from "./services.ts";
import { isUpstreamController, runUpstreamController } from "./upstream-controller.ts";

/** `down` refuses connections, `hang` never answers, and `inert` answers but changes nothing. */
export type WebhookMode = "up" | "down" | "hang" | "inert";

export interface WebhookCall {
  kind: string;
  operation: string;
  namespace: string;
  name?: string;
  dryRun: boolean;
  /** The pod that took it. */
  replica: string;
}

interface Served extends Replica {
  pod: string;
  /** Every certificate that it was seen to have mounted, by fingerprint. */
  known: Map<string, Certificate>;
}

/**
 * The webhook behind KubeArmor's Service, whichever controller serves it. Each call passes through here on its way to a
 * replica, so that a test can list the calls and make them fail.
 */
export class KubeArmorController {
  readonly #mirrors: Mirrors;
  readonly #replicas = new Map<string, Served>();
  readonly #sockets = new Set<Duplex>();
  readonly #namespaceModes = new Map<string, WebhookMode>();
  #mode: WebhookMode = "up";
  /** The AdmissionRequests so far, in short. */
  readonly calls: WebhookCall[] = [];

  constructor(mirrors: Mirrors) {
    this.#mirrors = mirrors;
  }

  /** Its pods stay Ready in every mode. With a namespace, only requests for that one are affected. */
  setMode(mode: WebhookMode, namespace?: string): void {
    if (namespace) return void this.#namespaceModes.set(namespace, mode);
    this.#mode = mode;
    for (const socket of this.#sockets) socket.destroy();
  }

  readonly run: ContainerRunner = (context) => {
    if (isOwnController(context.container)) return this.#serve(context, runOwnController(context));
    if (!isUpstreamController(context.container)) return undefined;
    return this.#serve(context, runUpstreamController(context, this.#mirrors));
  };

  readonly backend: Backend = async (pod, port) => {
    const replica = this.#replicas.get(pod.metadata.uid);
    if (this.#mode === "down" || replica?.containerPort !== port) return undefined;
    const inner = tls.connect({ host: "127.0.0.1", port: replica.port, rejectUnauthorized: false });
    await once(inner.setNoDelay(), "secureConnect");
    inner.on("error", () => {});
    // The API server is shown the very certificate that the replica shows, and is the one to judge it.
    const certificate = remember(replica).get(inner.getPeerCertificate().fingerprint256);
    if (!certificate) return void inner.destroy();
    return (socket) => {
      this.#sockets.add(socket);
      socket.on("close", () => (this.#sockets.delete(socket), inner.destroy()));
      if (this.#mode !== "hang") this.#relay(socket, inner, certificate, replica.pod);
    };
  };

  async #serve({ pod }: ContainerContext, starting: Promise<Replica>): Promise<void> {
    const replica = { ...(await starting), pod: pod.metadata.name, known: new Map() };
    remember(replica);
    this.#replicas.set(pod.metadata.uid, replica);
  }

  /** One connection of the API server's is one to the replica, and ends with it. */
  #relay(socket: Duplex, inner: tls.TLSSocket, certificate: Certificate, replica: string): void {
    const agent = Object.assign(new http.Agent({ keepAlive: true }), { createConnection: () => inner });
    let answering = false;
    // Unread, a connection would not be seen to close before its first call.
    inner.resume().on("close", () => answering || socket.destroy());

    const answer = async (request: http.IncomingMessage, response: http.ServerResponse) => {
      answering = true;
      response.on("close", () => ((answering = false), inner.destroyed && socket.end()));
      const body = await buffer(request);
      const { request: review, ...envelope } = JSON.parse(body.toString());
      const { kind, operation, namespace, name, dryRun, uid } = review;
      this.calls.push({ kind: kind.kind, operation, namespace, name, dryRun, replica });
      const mode = this.#mode === "up" ? (this.#namespaceModes.get(namespace) ?? "up") : this.#mode;
      if (mode === "down" || inner.destroyed) return void socket.destroy();
      if (mode === "inert") {
        response.setHeader("content-type", "application/json");
        response.end(JSON.stringify({ ...envelope, response: { uid, allowed: true } }));
      }
      if (mode !== "up") return;
      const { method, url, headers } = request;
      const forwarded = http.request({ agent, method, path: url, headers }).end(body);
      const [reply] = (await once(forwarded, "response")) as [http.IncomingMessage];
      const replyBody = await buffer(reply);
      response.writeHead(reply.statusCode!, reply.headers).end(replyBody);
    };
    https
      .createServer({ ...certificate, keepAliveTimeout: 0 }, (request, response) => {
        answer(request, response).catch(() => socket.destroy());
      })
      .emit("connection", socket);
  }
}

/** Adds the certificate that is mounted now. A replica may go on showing an older one. */
function remember({ certificates, known }: Served): Served["known"] {
  const [cert, key] = ["tls.crt", "tls.key"].map((file) => readFileSync(`${certificates}/${file}`, "utf8"));
  try {
    known.set(new X509Certificate(cert!).fingerprint256, { cert: cert!, key: key! });
  } catch {
    // A test has damaged the Secret.
  }
  return known;
}
