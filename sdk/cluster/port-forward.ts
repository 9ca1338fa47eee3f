/** @kubernetes/client-node's port forward, given this package's own reading of the kubeconfig and its credentials. */
import { once } from "node:events";
import type { RequestOptions } from "node:https";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { Writable } from "node:stream";
import type { Cluster as ClusterEntry, KubeConfig } from "@kubernetes/client-node";
import type { Connection } from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { ApiError, messageOf } from "../model/errors.ts";
import { type Credential, Credentials, impersonationHeaders } from "./credentials.ts";
import { type Host, thisHost } from "./host.ts";
import { findTarget, type Target } from "./kubeconfig.ts";
import { readPem } from "./pem.ts";
import { proxyFor } from "./proxy.ts";

const HANDSHAKE_TIMEOUT = 20 * SECOND;

export interface PodPort {
  namespace: string;
  name: string;
  port: number;
}

/** A port on loopback that takes one connection, and carries it to the pod. */
export interface Tunnel {
  port: number;
  /** Why the far side refused or dropped the connection, once it has. */
  failure(): string | undefined;
  close(): void;
}

/** The library's WebSocket, whose types are not installed. */
interface Link {
  terminate(): void;
  on(event: "close", listener: () => void): void;
}

/** With `idleTimeout`, a connection that carries nothing for that long is taken for dead. */
export type Forward = (pod: PodPort, idleTimeout?: number) => Promise<Tunnel>;

export function portForwarder(connection: Connection, signal: AbortSignal, host: Host = thisHost()): Forward {
  const target = findTarget(connection, host);
  const credentials = new Credentials(target, host, signal);
  return async (pod, idleTimeout = 0) => {
    const { PortForward } = await import("@kubernetes/client-node");
    const credential = await credentials.current();
    const forward = new PortForward(await kubeConfigOf(target, host, credential));
    let failure: string | undefined;
    let socket: Socket | undefined;
    const server = createServer();
    const close = (): void => {
      server.close();
      socket?.destroy();
    };
    const fail = (cause: string): void => {
      failure ??= cause;
      close();
    };
    const errors = new Writable({
      write(chunk: Buffer, _encoding, done) {
        if (chunk.length > 0) fail(chunk.toString());
        done();
      },
    });
    const carry = async (accepted: Socket): Promise<void> => {
      const link = (await forward.portForward(pod.namespace, pod.name, [pod.port], accepted, errors, accepted)) as Link;
      link.on("close", () => fail("the port forward was closed"));
      if (accepted.destroyed) link.terminate();
      accepted.on("close", () => link.terminate());
      accepted.setTimeout(idleTimeout, () => fail("the port forward fell silent"));
    };
    server.once("connection", (accepted: Socket) => {
      // Nobody else on this machine gets to use the caller's credentials.
      server.close();
      socket = accepted.on("error", close);
      carry(accepted).catch((error: unknown) => {
        const refusal = refusalOf(error, pod);
        if (refusal.code === 401) credentials.refused(credential);
        fail(refusal.message);
      });
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    return { port: (server.address() as AddressInfo).port, failure: () => failure, close };
  };
}

/** The library rejects with a WebSocket's error event, which holds the request and so the credentials. */
function refusalOf(error: unknown, { namespace }: PodPort): ApiError {
  const message = (error as { message?: string }).message ?? messageOf(error);
  const code = Number(/server response: (\d+)/.exec(message)?.[1] ?? 0);
  if (code === 403) return new ApiError(code, `this user may not get and create pods/portforward in ${namespace}`);
  return new ApiError(code, code ? `the API server answered ${code} to the port forward` : message);
}

async function kubeConfigOf(target: Target, host: Host, { authorization, cert, key }: Credential): Promise<KubeConfig> {
  const { KubeConfig } = await import("@kubernetes/client-node");
  const { server, cluster, user } = target;
  const base64 = (pem?: string): string | undefined => pem && Buffer.from(pem).toString("base64");
  const entry: ClusterEntry = {
    name: "cluster",
    server: server.href.replace(/\/+$/, ""),
    caData: base64(readPem(cluster, "certificate-authority")),
    skipTLSVerify: server.protocol === "http:" || (cluster["insecure-skip-tls-verify"] ?? false),
    tlsServerName: cluster["tls-server-name"],
    proxyUrl: proxyFor(target, host.env)?.href,
  };
  const config = new KubeConfig();
  config.loadFromClusterAndUser(entry, { name: "user", certData: base64(cert), keyData: base64(key) });

  const headers: Record<string, string[]> = authorization ? { authorization: [authorization] } : {};
  for (const [name, value] of impersonationHeaders(user)) (headers[name] ??= []).push(value);
  const applyOwn = config.applyToHTTPSOptions.bind(config);
  config.applyToHTTPSOptions = async (options: RequestOptions) => {
    await applyOwn(options);
    Object.assign(options, { headers, handshakeTimeout: HANDSHAKE_TIMEOUT, allowPartialTrustChain: true });
  };
  return config;
}
