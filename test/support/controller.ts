/** The controller's bundle as a process, in front of a mock API server that only lists, watches and reads. */
import { once } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { text } from "node:stream/consumers";
import { CONTROLLER_ENV, CONTROLLER_FLAGS, controllerBundle } from "../../sdk/kubearmor/controller/bundle.ts";
import { LOOP_LABEL } from "../../sdk/kubearmor/injection/comparing-operators.ts";
import type { NodeGroup } from "../../sdk/kubearmor/injection/node-index.ts";
import { type Certificate, selfSigned } from "../sandbox/certificate.ts";
import { startProcess, temporaryDirectory } from "./processes.ts";
import { waitFor } from "./wait.ts";

export const ENFORCER = "kubearmor.io/enforcer";

export const aNode = (name: string, enforcer?: string, { labels = {}, ...rest }: any = {}): any => ({
  metadata: {
    name,
    uid: `node-${name}`,
    labels: { "kubernetes.io/hostname": name, ...(enforcer && { [ENFORCER]: enforcer }), ...labels },
  },
  ...rest,
});

export const anAgent = (node: string, unreadySince?: number): any => ({
  metadata: {
    name: `agent-${node}`,
    namespace: "kubearmor",
    uid: `agent-${node}`,
    labels: { "kubearmor-app": "kubearmor" },
    ownerReferences: [{ kind: "DaemonSet", name: "kubearmor", controller: true }],
  },
  spec: { nodeName: node, containers: [] },
  status: {
    conditions: [
      unreadySince === undefined
        ? { type: "Ready", status: "True" }
        : { type: "Ready", status: "False", lastTransitionTime: new Date(unreadySince).toISOString() },
    ],
  },
});

/** A pod of the Deployment `shop/web`, as it comes to be created. */
export const aPod = (spec: object = {}, metadata: object = {}): any => ({
  metadata: {
    namespace: "shop",
    generateName: "web-5d9c7b6f4-",
    labels: { "pod-template-hash": "5d9c7b6f4" },
    ownerReferences: [{ apiVersion: "apps/v1", kind: "ReplicaSet", name: "web-5d9c7b6f4", controller: true }],
    ...metadata,
  },
  spec: { containers: [{ name: "app" }], ...spec },
});

export const namesIn = (group: NodeGroup): string[] => [...group.members()].map(({ metadata }) => metadata.name);

export const aBinding = (name: string, node: string): any => ({ metadata: { name }, target: { name: node } });

export const aReview = (object: any, uid = "the-uid"): any => ({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  request: {
    uid,
    operation: "CREATE",
    namespace: "shop",
    kind: { group: "", version: "v1", kind: object?.target ? "Binding" : "Pod" },
    object,
  },
});

type Plural = "nodes" | "pods" | "persistentvolumes";

/** `objects.pods` are the agents. Any other pod is found by name in `named`, whose entries may be promises. */
export async function mockApi(objects: Partial<Record<Plural, any[]>>) {
  const identity = await selfSigned("127.0.0.1");
  const watchers = new Map<string, ServerResponse>();
  const api = { requests: [] as string[], named: new Map<string, any>(), held: Promise.resolve() as Promise<unknown> };
  const server = https.createServer(identity, async (request, response) => {
    const { pathname, searchParams: query } = new URL(request.url!, "https://127.0.0.1");
    // The controller also follows operators' pods, of which there are none here.
    const last = query.get("labelSelector") === LOOP_LABEL ? "others" : pathname.split("/").at(-1)!;
    if (query.has("watch")) {
      response.flushHeaders();
      setTimeout(() => response.end(), Number(query.get("timeoutSeconds")) * 1000).unref();
      return void watchers.set(last, response);
    }
    api.requests.push(`${request.method} ${pathname}`);
    await api.held;
    if (pathname.includes("/namespaces/")) {
      const pod = await api.named.get(last);
      return void response.writeHead(pod ? 200 : 404).end(JSON.stringify(pod ?? {}));
    }
    const all = objects[last as Plural] ?? [];
    const from = Number(query.get("continue"));
    const to = from + Number(query.get("limit") ?? all.length);
    const metadata = { resourceVersion: "1", continue: to < all.length ? String(to) : undefined };
    response.end(JSON.stringify({ metadata, items: all.slice(from, to) }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(api, {
    authority: identity.cert,
    port: (server.address() as AddressInfo).port,
    emit: (plural: Plural, type: string, object: object) =>
      watchers.get(plural)!.write(`${JSON.stringify({ type, object })}\n`),
    stop() {
      server.close();
      server.closeAllConnections();
    },
  });
}

export function writeCertificate(folder: string, { cert, key }: Certificate): void {
  for (const [name, contents] of Object.entries({ "tls.crt": cert, "tls.key": key })) {
    writeFileSync(path.join(folder, "next"), contents);
    renameSync(path.join(folder, "next"), path.join(folder, name));
  }
}

/** An API server on loopback. */
interface Upstream {
  authority: string;
  port: number;
  token?: string;
}

export async function spawnController(api: Upstream, args: string[] = []) {
  const folder = temporaryDirectory("controller");
  const certificate = await selfSigned("127.0.0.1");
  writeCertificate(folder, certificate);
  const files = { "controller.mjs": controllerBundle(), token: api.token ?? "the-token", "ca.crt": api.authority };
  for (const [name, contents] of Object.entries(files)) writeFileSync(path.join(folder, name), contents);
  const flags = ["--port=0", "--health-port=0", "--bind-address=127.0.0.1", `--certificate-dir=${folder}`, ...args];
  const env = {
    PATH: process.env.PATH,
    ...CONTROLLER_ENV,
    CREDENTIALS_DIR: folder,
    KUBERNETES_SERVICE_HOST: "127.0.0.1",
    KUBERNETES_SERVICE_PORT: String(api.port),
  };
  const running = startProcess(process.execPath, [...CONTROLLER_FLAGS, "controller.mjs", ...flags], {
    cwd: folder,
    env,
  });
  return { ...running, folder, certificate };
}

/** Resolves once it listens, which may be before it is Ready. */
export async function startController(api: Upstream, args: string[] = []) {
  const running = await spawnController(api, args);
  const listening = () => /^.*"listening".*\n/m.exec(running.output())?.[0];
  const { port, healthPort } = JSON.parse(await waitFor(() => `it to listen: ${running.output()}`, listening, 30_000));
  const health = (page: string) => fetch(`http://127.0.0.1:${healthPort}${page}`);

  function send(body: string | Buffer, options: https.RequestOptions = {}) {
    const defaults = { host: "127.0.0.1", port, path: "/inject", method: "POST", ca: running.certificate.cert };
    return new Promise<{ status: number; headers: any; body: string }>((resolve, reject) => {
      const call = https.request({ ...defaults, ...options }, async (response) =>
        resolve({ status: response.statusCode!, headers: response.headers, body: await text(response) }),
      );
      call.on("error", reject).end(body);
    });
  }

  async function review(object: object, options?: https.RequestOptions) {
    const { response } = JSON.parse((await send(JSON.stringify(aReview(object)), options)).body);
    return { ...response, patch: JSON.parse(Buffer.from(response.patch ?? "", "base64").toString() || "[]") };
  }

  const ready = () => waitFor("the controller to be Ready", async () => (await health("/readyz")).ok);
  return { ...running, port: port as number, health, send, review, ready };
}
