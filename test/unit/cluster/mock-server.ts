import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import type { TLSSocket } from "node:tls";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import type { Host } from "../../../sdk/cluster/host.ts";
import { connect } from "../../../sdk/cluster/index.ts";
import type { Clock } from "../../../sdk/model/clock.ts";
import type { Connection } from "../../../sdk/model/cluster.ts";
import { base64, selfSigned } from "../../sandbox/certificate.ts";

export const serverIdentity = await selfSigned("127.0.0.1");

export interface Seen {
  method: string;
  path: string;
  query: Record<string, string>;
  headers: http.IncomingHttpHeaders;
  body: any;
  clientName?: string;
}
export type Answer = (response: http.ServerResponse, request: Seen) => unknown;

export const ok =
  (body: object = {}): Answer =>
  (response) =>
    response.end(JSON.stringify(body));
export const plain =
  (code: number, body: string, headers = {}): Answer =>
  (response) =>
    response.writeHead(code, headers).end(body);
export const status = (code: number, message: string, details = {}) =>
  plain(code, JSON.stringify({ kind: "Status", code, message, details }));
export const hangUp: Answer = (response) => response.destroy();

async function listen(server: net.Server) {
  const sockets: net.Socket[] = [];
  server.on("connection", (socket) => sockets.push(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(stop);
  return { port: (server.address() as net.AddressInfo).port, sockets, stop };
}

/** Gives the answers in turn, and the last one from then on. */
export async function mockServer(answers: Answer[] = [ok()], identity = serverIdentity) {
  const seen: Seen[] = [];
  const options = { ...identity, requestCert: true, rejectUnauthorized: false };
  const server = https.createServer(options, async (request, response) => {
    const url = new URL(request.url!, "https://127.0.0.1");
    const body = (await buffer(request)).toString();
    seen.push({
      method: request.method!,
      path: url.pathname,
      query: Object.fromEntries(url.searchParams),
      headers: request.headers,
      body: body ? JSON.parse(body) : undefined,
      clientName: (request.socket as TLSSocket).getPeerCertificate().subjectaltname?.replace("DNS:", ""),
    });
    (answers[seen.length - 1] ?? answers.at(-1)!)(response, seen.at(-1)!);
  });
  const { port, sockets, stop } = await listen(server);
  const entry = { server: `https://127.0.0.1:${port}`, "certificate-authority-data": base64(identity.cert) };
  return { seen, sockets, stop, port, entry };
}

/** An HTTP proxy that tunnels to `port` on loopback, whatever it is asked for. */
export async function mockTunnel(port: number) {
  const asked: { target: string; authorization?: string }[] = [];
  const server = http.createServer().on("connect", (request, socket) => {
    asked.push({ target: request.url!, authorization: request.headers["proxy-authorization"] });
    const upstream = net.connect(port, "127.0.0.1", () => {
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      upstream.pipe(socket).pipe(upstream);
    });
    upstream.on("error", () => socket.destroy());
    socket.on("error", () => upstream.destroy());
  });
  return { asked, address: `127.0.0.1:${(await listen(server)).port}` };
}

/** A SOCKS5 proxy that connects to `port` on loopback, whatever it is asked for. */
export async function mockSocks(port: number) {
  const server = net.createServer(async (socket) => {
    socket.on("error", () => {});
    await once(socket, "data");
    socket.write(Buffer.from([5, 0]));
    await once(socket, "data");
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    socket.pipe(net.connect(port, "127.0.0.1").on("error", () => socket.destroy())).pipe(socket);
  });
  return listen(server);
}

export function kubeconfigOf(cluster: object, user: object = { token: "the-token" }, name = "main") {
  return stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster }],
    users: [{ name, user }],
  });
}

export function tempFolder() {
  const root = mkdtempSync(path.join(tmpdir(), "kubeconfig-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const write = (name: string, contents: string | Buffer) => {
    const file = path.join(root, name);
    mkdirSync(path.dirname(file), { recursive: true });
    writeFileSync(file, contents, { mode: 0o700 });
    return file;
  };
  return { root, write };
}

/** Time that skips each wait shorter than `skipBelow`, and otherwise moves only by `advance`. */
export function testClock(skipBelow = 59_000) {
  let now = 0;
  const timers = new Set<{ due: number; callback: () => void }>();
  const advance = (ms: number) => {
    now += ms;
    for (const timer of [...timers]) if (timer.due <= now && timers.delete(timer)) timer.callback();
  };
  const clock: Clock = {
    now: () => now,
    after(ms, callback) {
      const timer = { due: now + ms, callback };
      timers.add(timer);
      if (ms < skipBelow) setImmediate(() => timers.has(timer) && advance(Math.max(0, timer.due - now) + 1e-6));
      return () => timers.delete(timer);
    },
  };
  return { ...clock, advance };
}

/** Connects from a machine that has no kubeconfig, proxy or service account but those given. */
export async function connectFrom(connection: Connection, host: Partial<Host> = {}) {
  const empty = tempFolder().root;
  const defaults = { env: {}, home: empty, serviceAccountDir: empty, hasTerminal: false, clock: testClock() };
  const cluster = await connect(connection, { ...defaults, ...host });
  onTestFinished(() => cluster.close());
  return cluster;
}

export async function mockCluster(answers: Answer[], user?: object, clock = testClock()) {
  const server = await mockServer(answers);
  return { ...server, clock, cluster: await connectFrom({ kubeconfig: kubeconfigOf(server.entry, user) }, { clock }) };
}

export function failureOf(call: Promise<unknown>): Promise<any> {
  return call.then(
    () => Promise.reject(new Error("The call succeeded.")),
    (error) => error,
  );
}
