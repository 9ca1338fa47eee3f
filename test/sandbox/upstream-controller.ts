import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import https from "node:https";
import path from "node:path";
import { admissionHandler } from "./admission.ts";
import type { ContainerContext } from "./containers.ts";
import { annotate } from "./kubearmor-mutation.ts";
import type { Mirrors } from "./mirror.ts";
import { answersOk, flagValue, type Replica } from "./own-controller.ts";
import { isAgent } from "./pods.ts";

const SERVING_CERTS = "k8s-webhook-server/serving-certs";

export const isUpstreamController = ({ image }: any): boolean => image.includes("kubearmor-controller");

/** Runs the upstream binary that KUBEARMOR_CONTROLLER names, or else a stand-in for its webhook. */
export async function runUpstreamController(context: ContainerContext, mirrors: Mirrors): Promise<Replica> {
  const { command = [], args = [] } = context.container;
  const flags = [...command, ...args].filter((arg) => arg.startsWith("-"));
  const certificates = (await context.mount()).path(`/tmp/${SERVING_CERTS}`);
  if (!certificates) throw new Error(`open /tmp/${SERVING_CERTS}/tls.crt: no such file or directory`);
  const [port, healthPort] = await context.ports();
  const replica = { containerPort: Number(flagValue(flags, "--webhook-port") ?? 9443), port, certificates };

  const binary = process.env.KUBEARMOR_CONTROLLER;
  if (!binary) return serveStandIn(context, mirrors, replica).then(() => replica);
  const link = path.join(context.directory, "tmp", SERVING_CERTS);
  mkdirSync(path.dirname(link), { recursive: true });
  rmSync(link, { force: true });
  symlinkSync(certificates, link);
  // Of a repeated flag, the last counts.
  const own = [`--webhook-port=${port}`, `--health-probe-bind-address=127.0.0.1:${healthPort}`];
  const { kubeconfig } = await context.serviceAccount();
  context.spawn(binary, [...flags, ...own], { KUBECONFIG: kubeconfig, TMPDIR: path.join(context.directory, "tmp") });
  await context.probe(() => answersOk(healthPort, "/readyz"));
  return replica;
}

async function serveStandIn({ api, signal }: ContainerContext, mirrors: Mirrors, replica: Replica): Promise<void> {
  const activeNodes = trackActiveNodes(mirrors, signal);
  const handle = admissionHandler(async (object, { kind: { kind }, namespace, name }) => {
    if (kind === "Binding") {
      const pod = await api.get(`/api/v1/namespaces/${namespace}/pods/${name}`).catch(() => undefined);
      annotate(object, pod, namespace, activeNodes.has(object.target.name));
    } else if (object.spec?.nodeName) {
      annotate(object, object, namespace, activeNodes.has(object.spec.nodeName));
    }
  });
  const read = (file: string) => readFileSync(path.join(replica.certificates, file));
  const server = https.createServer({ keepAliveTimeout: 0 }, (request, response) => {
    if (signal.aborted) response.setHeader("connection", "close");
    if (request.url!.startsWith("/mutate-pods?")) void handle(request, response);
    else response.writeHead(404).end();
  });
  // Upstream reloads its certificate when the Secret changes, so each connection reads it afresh.
  server.prependListener("connection", (socket) => {
    try {
      server.setSecureContext({ cert: read("tls.crt"), key: read("tls.key") });
    } catch {
      socket.destroy();
    }
  });
  signal.addEventListener("abort", () => server.close());
  await once(server.listen(replica.port, "127.0.0.1"), "listening");
}

/** Like upstream, it looks for a node's agent only when the Node changes, and overlooks the label's removal. */
function trackActiveNodes({ nodes, pods }: Mirrors, signal: AbortSignal): Set<string> {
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
