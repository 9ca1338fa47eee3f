import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import type { Readable } from "node:stream";
import tls from "node:tls";
import { type Dispatcher, Pool, ProxyAgent } from "undici";
import type { WriteOptions } from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { InputError } from "../model/errors.ts";
import { FIELD_MANAGER } from "../model/names.ts";
import { pathAndQuery } from "./address.ts";
import { type Credential, impersonationHeaders } from "./credentials.ts";
import { codeOf } from "./host.ts";
import type { Target } from "./kubeconfig.ts";
import { readPem, trustedAuthorities } from "./pem.ts";
import { proxyFor, withoutBrackets } from "./proxy.ts";

const CONNECT_TIMEOUT = 10 * SECOND;
/** Under the idle timeout of the common load balancers, which drop a connection silently. */
const KEEP_ALIVE = 30 * SECOND;
const TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io";

export interface ApiRequest extends WriteOptions {
  /** What it does, to follow "Cannot": "list pods in shop". */
  action: string;
  method: "GET" | "POST" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | undefined>;
  body?: object;
  contentType?: string;
  /** The longest silence of one attempt, before the answer or within it. */
  timeout: number;
  /** Asks for the rows that kubectl prints, with no object behind them. */
  rowsOnly?: boolean;
  /** The answer may be large, so the server is asked to compress it. */
  large?: boolean;
  /** Goes ahead of the rate limit. */
  urgent?: boolean;
  suspectsWebhook?: boolean;
  signal?: AbortSignal;
}

export interface ApiResponse {
  statusCode: number;
  headers: IncomingHttpHeaders;
  body: Readable;
}

/** What makes single attempts for a Client. */
export type Sender = Pick<Transport, "route" | "send" | "close">;

/**
 * Single attempts, over connections that are kept open. It speaks HTTP/1.1, where each watch has a connection to itself:
 * with HTTP/2, one connection that dies in silence takes every watch and the lease with it.
 */
export class Transport {
  /** The server, and any proxy, for messages. */
  readonly route: string;
  readonly #target: Target;
  readonly #proxy: URL | undefined;
  readonly #authority: string | undefined;
  readonly #headers: string[];
  readonly #pools: { cert?: string; dispatcher: Dispatcher }[] = [];

  constructor(target: Target, env: NodeJS.ProcessEnv) {
    this.#target = target;
    this.#proxy = proxyFor(target, env);
    this.#authority = readPem(target.cluster, "certificate-authority");
    if (this.#authority && target.cluster["insecure-skip-tls-verify"]) {
      throw new InputError(
        "The kubeconfig sets both a certificate authority and insecure-skip-tls-verify. Remove one.",
      );
    }
    this.#headers = ["user-agent", FIELD_MANAGER, ...impersonationHeaders(target.user).flat()];
    this.route = target.server.origin + (this.#proxy ? ` through the proxy ${this.#proxy.host}` : "");
  }

  send(request: ApiRequest, credential: Credential, signal: AbortSignal): Promise<ApiResponse> {
    const { server, cluster } = this.#target;
    const headers = ["accept", request.rowsOnly ? TABLE : "application/json", ...this.#headers];
    const query = request.rowsOnly ? { ...request.query, includeObject: "None" } : request.query;
    if (credential.authorization) headers.push("authorization", credential.authorization);
    if (request.body) headers.push("content-type", request.contentType ?? "application/json");
    if (request.large && !cluster["disable-compression"]) headers.push("accept-encoding", "gzip");
    return this.#dispatcherFor(credential).request({
      origin: server.origin,
      path: server.pathname.replace(/\/+$/, "") + pathAndQuery({ ...request, query }),
      method: request.method,
      headers,
      body: request.body && JSON.stringify(request.body),
      headersTimeout: request.timeout,
      bodyTimeout: request.timeout,
      signal,
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#pools.splice(0).map(({ dispatcher }) => dispatcher.destroy()));
  }

  /** A client certificate belongs to a connection, so a new one needs a new pool. The old pool drains by itself. */
  #dispatcherFor(credential: Credential): Dispatcher {
    const latest = this.#pools.at(-1);
    if (latest && latest.cert === credential.cert) return latest.dispatcher;
    const connect = { ...this.#tlsOptions(credential), timeout: CONNECT_TIMEOUT, allowH2: false };
    const options = { allowH2: false, keepAliveTimeout: KEEP_ALIVE };
    const dispatcher = this.#proxy
      ? new ProxyAgent({ ...options, uri: this.#proxy.href, requestTls: connect })
      : new Pool(this.#target.server.origin, { ...options, connect });
    this.#pools.push({ cert: credential.cert, dispatcher });
    return dispatcher;
  }

  #tlsOptions({ cert, key }: Credential): tls.ConnectionOptions {
    const { server, cluster } = this.#target;
    const name = cluster["tls-server-name"] ?? withoutBrackets(server.hostname);
    const ca = this.#authority ?? trustedAuthorities();
    try {
      return {
        // kubectl trusts whatever the kubeconfig names, be it a root or not.
        secureContext: tls.createSecureContext({ ca, cert, key, allowPartialTrustChain: true }),
        rejectUnauthorized: !cluster["insecure-skip-tls-verify"],
        servername: isIP(name) ? undefined : name,
        checkServerIdentity: (_host, certificate) => tls.checkServerIdentity(name, certificate),
      };
    } catch (error) {
      throw new InputError(`The client certificate and key cannot be used (${codeOf(error)}). Check that they match.`);
    }
  }
}
