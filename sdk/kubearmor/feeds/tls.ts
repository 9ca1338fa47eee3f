/** A client's side of a feed's mutual TLS. */
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import type { Socket } from "node:net";
import { connect, type TLSSocket } from "node:tls";
import { CallCredentials, ChannelCredentials, type experimental } from "@grpc/grpc-js";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import { LOG_TLS_SECRETS } from "../../model/installation.ts";
import type { Labels } from "../../model/kubernetes.ts";
import type { Source } from "./sources.ts";

export interface ClientTls {
  ca: Buffer;
  cert: Buffer;
  key: Buffer;
}

/** The relay's Secret has a client's pair. An agent's has only its CA, which the agent takes from a client as it is. */
const TLS_LAYOUTS = [
  ["ca.crt", "client.crt", "client.key"],
  ["tls.crt", "tls.crt", "tls.key"],
];

const SERVER_AUTH = "1.3.6.1.5.5.7.3.1";

export async function readTls(cluster: Cluster, { namespace, tlsSecrets }: Source): Promise<ClientTls | undefined> {
  if (!tlsSecrets) return undefined;
  for (const mounted of tlsSecrets) {
    // With `logTls` a listener needs no right to the authority's key.
    const name = mounted === LOG_TLS_SECRETS.authority ? LOG_TLS_SECRETS.certificates : mounted;
    const data = await readSecret(cluster, namespace, name);
    const layout = TLS_LAYOUTS.find((keys) => keys.every((key) => data[key])) ?? [];
    const [ca, cert, key] = layout.map((entry) => Buffer.from(data[entry] ?? "", "base64"));
    if (ca && cert && key) return { ca, cert, key };
  }
  throw new Error("it has TLS on, and mounts no Secret with a certificate and its key");
}

async function readSecret(cluster: Cluster, namespace: string, name: string): Promise<Labels> {
  try {
    return (await cluster.get<{ data?: Labels }>(RESOURCES.Secret, { namespace, name }))?.data ?? {};
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    const message = `it asks for a client certificate; grant this user get on the Secret ${namespace}/${name}`;
    throw new Error(message, { cause: error });
  }
}

/**
 * Trusts a server whose certificate the feeds' authority signed, whatever its name and dates. The API server has led
 * the connection to the pod, whose certificate names its node's address and not the tunnel's. And an agent signs its
 * own as it starts, for a year by its node's clock, and never again. The library's credentials cannot overlook a date.
 */
export class FeedCredentials extends ChannelCredentials {
  readonly #tls: ClientTls;

  constructor(tls: ClientTls) {
    super();
    this.#tls = tls;
  }

  _isSecure(): boolean {
    return true;
  }

  _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(): experimental.SecureConnector {
    return {
      connect: async (socket) => ({ socket: await handshake(socket, this.#tls), secure: true }),
      waitForReady: () => Promise.resolve(),
      getCallCredentials: () => CallCredentials.createEmpty(),
      destroy: () => undefined,
    };
  }
}

export async function handshake(socket: Socket, tls: ClientTls): Promise<TLSSocket> {
  const checkedBelow = { rejectUnauthorized: false, checkServerIdentity: () => undefined };
  const secured = connect({ socket, ...tls, ALPNProtocols: ["h2"], ...checkedBelow });
  // A server may refuse our certificate after the handshake, before the library listens. It then sees the close.
  secured.on("error", () => secured.destroy());
  await once(secured, "secureConnect");
  if (secured.authorized || isServerOf(new X509Certificate(tls.ca), secured.getPeerX509Certificate())) return secured;
  secured.destroy();
  throw new Error("its certificate is not one that the authority in its Secret gave a server");
}

/** The sidecar cannot sign, so it shows the authority's own certificate, whose key it has. */
function isServerOf(authority: X509Certificate, certificate?: X509Certificate): boolean {
  if (certificate?.raw.equals(authority.raw)) return true;
  return certificate?.keyUsage?.includes(SERVER_AUTH) === true && certificate.verify(authority.publicKey);
}
