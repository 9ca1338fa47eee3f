import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { base64, selfSigned } from "./certificate.ts";

/** One request on its way through the proxy. A fault does one of these things with it. */
export interface Exchange {
  method: string;
  path: string;
  query: URLSearchParams;
  /** A fault may change these before it forwards. */
  headers: IncomingHttpHeaders;
  isWrite: boolean;
  isWatch: boolean;
  /** The answer, as far as it has been passed back. */
  relayed(): string;
  /** Passes it on, and the answer back. */
  forward(): Promise<void>;
  /** Passes it on and keeps the answer, so the client is left waiting. Resolves with the status. */
  deliver(): Promise<number>;
  /** Answers in the server's place. */
  answer(code: number, body: string | object, headers?: object): void;
  hangUp(): void;
  /** Passes nothing more to the client, not even the end, and leaves its connection open. */
  silence(): void;
  /** Ends a streamed answer cleanly, after a last line if there is one. */
  end(lastLine?: object): void;
}

export type Fault = (exchange: Exchange) => unknown;
type Rewrite = (url: string, body: string) => [url: string, body: string];
export type FaultProxy = Awaited<ReturnType<typeof startProxy>>;

/** Stands between a client and the API server, on loopback. It ends TLS, so only tokens pass through it. */
export async function startProxy(
  upstream: { server: string; ca: string },
  rewrite: Rewrite = (url, body) => [url, body],
) {
  const identity = await selfSigned("127.0.0.1");
  const agent = new https.Agent({ ca: upstream.ca, keepAlive: true });
  const watches = new Set<Exchange>();
  let fault: Fault | undefined;

  const server = https.createServer({ ...identity, keepAliveTimeout: 90_000 }, async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const exchange = exchangeOf(request, response, () => send(request, body));
    if (exchange.isWatch) watches.add(exchange);
    response.on("close", () => watches.delete(exchange));
    await (fault ? fault(exchange) : exchange.forward());
  });

  function send({ method, url, headers }: IncomingMessage, body: string) {
    const { host, ...passed } = headers;
    const [path, payload] = rewrite(url!, body);
    const options = { agent, method, path, headers: { ...passed, "content-length": Buffer.byteLength(payload) } };
    return new Promise<IncomingMessage>((resolve, reject) => {
      https.request(upstream.server, options, resolve).on("error", reject).end(payload);
    });
  }

  await once(server.listen(0, "127.0.0.1"), "listening");
  const cluster = {
    server: `https://127.0.0.1:${(server.address() as AddressInfo).port}`,
    "certificate-authority-data": base64(identity.cert),
  };

  return {
    /** The watches that are open now. */
    watches: () => [...watches],
    /** Hands every request from now on to `next`; without it, all are forwarded again. */
    inject: (next?: Fault) => void (fault = next),
    /** The contents of a kubeconfig that leads here. */
    kubeconfig: (user: object, clusterFields = {}) =>
      JSON.stringify({
        apiVersion: "v1",
        kind: "Config",
        "current-context": "proxy",
        contexts: [{ name: "proxy", context: { cluster: "proxy", user: "proxy" } }],
        clusters: [{ name: "proxy", cluster: { ...cluster, ...clusterFields } }],
        users: [{ name: "proxy", user }],
      }),
    stop() {
      server.close();
      server.closeAllConnections();
      agent.destroy();
    },
  };
}

function exchangeOf(
  request: IncomingMessage,
  response: ServerResponse,
  send: () => Promise<IncomingMessage>,
): Exchange {
  const { pathname: path, searchParams: query } = new URL(request.url!, "https://127.0.0.1");
  let muted = false;
  const relayed: Buffer[] = [];
  return {
    method: request.method!,
    path,
    query,
    headers: request.headers,
    isWrite: request.method !== "GET" && !query.has("dryRun") && !path.endsWith("/selfsubjectaccessreviews"),
    isWatch: query.has("watch"),
    relayed: () => Buffer.concat(relayed).toString(),
    async forward() {
      try {
        const answer = await send();
        if (response.destroyed || muted) return void answer.destroy();
        response.on("close", () => answer.destroy());
        response.writeHead(answer.statusCode!, answer.headers).flushHeaders();
        await pipeline(answer, async (chunks) => {
          for await (const chunk of chunks) {
            if (muted) continue;
            relayed.push(chunk);
            response.write(chunk);
          }
        });
        if (!muted) response.end();
      } catch {
        if (!muted) response.destroy();
      }
    },
    deliver: () =>
      send().then(
        (answer) => answer.resume().statusCode!,
        () => 0,
      ),
    answer(code, body, headers = {}) {
      response.writeHead(code, { ...headers }).end(typeof body === "string" ? body : JSON.stringify(body));
    },
    hangUp: () => void response.destroy(),
    silence: () => void (muted = true),
    end(lastLine) {
      if (muted) return;
      muted = true;
      const atLineEnd = (relayed.at(-1)?.at(-1) ?? 0x0a) === 0x0a;
      response.end(lastLine && atLineEnd ? `${JSON.stringify(lastLine)}\n` : undefined);
    },
  };
}
