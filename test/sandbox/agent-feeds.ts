import { createServer } from "node:https";
import { connect, type Socket } from "node:net";
import { Server, ServerCredentials, type ServerWritableStream } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { WebSocketServer, type WebSocket } from "ws";
import { receiptOf } from "../../sdk/model/receipt.ts";
import { feedPort, feedTls } from "./agent-tls.ts";
import { selfSigned } from "./certificate.ts";
import type { Sandbox } from "./index.ts";

// Written apart from the product's description, with the agent's own names.
const schema = protobuf.parse(
  `syntax = "proto3";
  message Request { string Filter = 1; }
  message Owner { string Ref = 1; string Name = 2; string Namespace = 3; }
  message Alert {
    int64 Timestamp = 1; string UpdatedTime = 2; string HostName = 4; string NamespaceName = 5; string PodName = 6;
    string ContainerName = 8; string PolicyName = 13; string Severity = 14; string Type = 17; string Source = 18;
    string Operation = 19; string Resource = 20; string Data = 21; string Action = 22; string Result = 23;
    string ParentProcessName = 25; string ProcessName = 26; Owner Owner = 31; int32 DroppingAlertsInterval = 35;
    string ClusterName = 3; string Tags = 15;
  }
  message Log {
    int64 Timestamp = 1; string UpdatedTime = 2; string HostName = 4; string NamespaceName = 5; string PodName = 6;
    string ContainerName = 8; string Type = 13; string Source = 14; string Operation = 15; string Resource = 16;
    string Data = 17; string Result = 18; string ParentProcessName = 20; string ProcessName = 21; Owner Owner = 24;
  }`,
  { keepCase: true },
).root;

export type FeedEvent = Record<string, unknown> & { HostName: string };
type Feed = "Alert" | "Log";
const RELAY = "relay";

const method = (feed: Feed): any => ({
  path: `/feeder.LogService/Watch${feed}s`,
  responseStream: true,
  requestDeserialize: (bytes: Buffer) => schema.lookupType("Request").decode(bytes),
  responseSerialize: (event: object) => Buffer.from(schema.lookupType(feed).encode(event).finish()),
});

/**
 * The agents' and the relay's gRPC feeds, each behind its kubelet's port forward. What is sent to a node goes to the
 * clients of that node's agent, and to those of the relay. Each has the port and the TLS that its pod's flags say.
 */
export class AgentFeeds {
  /** By node: when its agent started, by its own clock, if not just now. Set it before that pod's first client. */
  readonly startedAt = new Map<string, Date>();
  readonly #sandbox: Sandbox;
  /** By pod UID. */
  readonly #servers = new Map<string, Promise<{ server: Server; port: number }>>();
  readonly #calls = new Set<{ host: string; feed: Feed; call: ServerWritableStream<any, object> }>();
  readonly #links = new Set<{ host: string; uid: string; link: WebSocket }>();
  readonly #cut = new Set<string>();

  constructor(sandbox: Sandbox) {
    this.#sandbox = sandbox;
  }

  async start(): Promise<this> {
    const kubelet = createServer(await selfSigned("kubelet"));
    new WebSocketServer({ server: kubelet }).on("connection", (link, { url }) => void this.#forward(link, url!));
    const take = (socket: Socket) => void kubelet.emit("connection", socket);
    this.#sandbox.routes.push((_host, port) => (port === 10250 ? take : undefined));
    this.#sandbox.mirrors.pods.subscribe(({ metadata }, deleted) => {
      for (const { uid, link } of this.#links) if (deleted && uid === metadata.uid) link.terminate();
    });
    return this;
  }

  /** How many clients a node's agent, or "relay", has. */
  clients(host: string, feed: Feed = "Alert"): number {
    return [...this.#calls].filter((each) => each.host === host && each.feed === feed).length;
  }

  send(feed: Feed, event: FeedEvent): void {
    const stamped = { Timestamp: Math.floor(Date.now() / 1000), UpdatedTime: new Date().toISOString(), ...event };
    for (const each of this.#calls) {
      if (each.feed === feed && [RELAY, event.HostName].includes(each.host)) each.call.write(stamped);
    }
  }

  /** Ends the connections to a node's agent, and refuses new ones until the returned function is called. */
  cut(host: string): () => void {
    this.#cut.add(host);
    for (const each of this.#links) if (each.host === host) each.link.terminate();
    return () => this.#cut.delete(host);
  }

  async stop(): Promise<void> {
    for (const { link } of this.#links) link.terminate();
    for (const started of this.#servers.values()) (await started.catch(() => undefined))?.server.forceShutdown();
  }

  /** A kubelet opens a channel for data and one for errors. Each message begins with its channel, the first with the port. */
  async #forward(link: WebSocket, url: string): Promise<void> {
    const { pathname, searchParams } = new URL(url, "https://kubelet");
    const [, , namespace, name] = pathname.split("/");
    const pod = this.#sandbox.pods(namespace).find(({ metadata }) => metadata.name === name);
    const host = pod?.metadata.labels["kubearmor-app"] === "kubearmor-relay" ? RELAY : pod?.spec.nodeName;
    const port = Number(searchParams.get("port"));
    const write = (channel: number, data: Buffer) => link.send(Buffer.concat([Buffer.of(channel), data]));
    for (const channel of [0, 1]) write(channel, Buffer.of(port & 255, port >> 8));
    const refuse = (cause: string) => {
      write(1, Buffer.from(`error forwarding port ${port} to pod ${name}: ${cause}`));
      link.close();
    };
    // The real sidecar serves the kernel's feed itself.
    const isSidecars = port === receiptOf(pod)?.feed?.port;
    if (!host || this.#cut.has(host) || (port !== feedPort(pod) && !isSidecars)) return refuse("connection refused");
    link.pause();
    const served = isSidecars ? { port } : await this.#serve(host, pod).catch((error: Error) => error);
    if (served instanceof Error) return (link.resume(), refuse(`connection refused, since ${served.message}`));
    const socket = connect(served.port, "127.0.0.1");
    const entry = { host, uid: pod.metadata.uid, link };
    this.#links.add(entry);
    socket.on("data", (data: Buffer) => write(0, data));
    socket.on("error", () => undefined).on("close", () => link.terminate());
    link.on("message", (data: Buffer) => data[0] === 0 && socket.write(data.subarray(1)));
    link.on("close", () => (this.#links.delete(entry), socket.destroy()));
    socket.once("connect", () => link.resume());
  }

  #serve(host: string, pod: any) {
    const { uid } = pod.metadata;
    if (!this.#servers.has(uid)) this.#servers.set(uid, this.#startServer(host, pod));
    return this.#servers.get(uid)!;
  }

  async #startServer(host: string, pod: any) {
    const tls = await feedTls(this.#sandbox.api, pod, this.startedAt.get(host) ?? new Date());
    const server = new Server({ "grpc.keepalive_time_ms": 1000, "grpc.keepalive_timeout_ms": 120_000 });
    const watch = (feed: Feed) => (call: ServerWritableStream<any, object>) => {
      if (call.request.Filter !== "all") return void call.end();
      const entry = { host, feed, call };
      this.#calls.add(entry);
      call.on("cancelled", () => this.#calls.delete(entry));
    };
    server.addService({ Alert: method("Alert"), Log: method("Log") }, { Alert: watch("Alert"), Log: watch("Log") });
    const security = tls
      ? ServerCredentials.createSsl(
          Buffer.from(tls.ca),
          [{ cert_chain: Buffer.from(tls.cert), private_key: Buffer.from(tls.key) }],
          true,
        )
      : ServerCredentials.createInsecure();
    const port = await new Promise<number>((resolve, reject) =>
      server.bindAsync("127.0.0.1:0", security, (error, bound) => (error ? reject(error) : resolve(bound))),
    );
    return { server, port };
  }
}
