/** The admission webhook that runs in the cluster. docs/controller.md describes it. */
import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { sleep, systemClock } from "../../model/clock.ts";
import { RESOURCES } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { followCertificate, readCertificate } from "./certificate.ts";
import { ClusterView } from "./cluster-view.ts";
import { connect } from "./connect.ts";
import { healthServer } from "./health-server.ts";
import { log } from "./log.ts";
import { Metrics } from "./metrics.ts";
import { type Options, parseOptions } from "./options.ts";
import type { Reviewer } from "./review.ts";
import { VisibilityKeeper } from "./visibility.ts";
import { WebhookServer } from "./webhook-server.ts";

/** A Binding takes one read, and no scheduler binds pods this fast. */
const REQUESTS_PER_SECOND = 2000;
/** A Binding is admitted unchanged rather than kept waiting for longer. */
const READ_TIMEOUT = 2 * SECOND;
/** How long the requests that are still in flight after the drain are waited for. */
const LAST_ANSWERS = 3 * SECOND;
/** With the drain, this stays within the 30 seconds that the kubelet grants. */
const LAST_WRITES = 15 * SECOND;
/** In a burst the API server opens a connection for each pod, and Node's default would drop those past 511. */
const BACKLOG = 4096;

function inTime<T>(read: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = systemClock.after(READ_TIMEOUT, () => reject(new Error("the API server did not answer in time")));
    read.then(resolve, reject).finally(cancel);
  });
}

async function listen(server: Server, port: number, host: string | undefined): Promise<number> {
  await once(server.listen({ port, host, backlog: BACKLOG }), "listening");
  return (server.address() as AddressInfo).port;
}

async function serve(options: Options): Promise<void> {
  const stopped = Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]);
  const { mixedNodes, pools, bindAddress, certificateDir } = options;
  let certificate = readCertificate(certificateDir);
  let draining = false;
  const cluster = connect(REQUESTS_PER_SECOND);
  const view = new ClusterView(cluster, systemClock, pools);
  const metrics = new Metrics();
  const reviewer: Reviewer = {
    context: () => view.known && { ...view.known, mixedNodes, pools, now: Date.now() },
    readPod: (ref) => inTime(cluster.get<Pod>(RESOURCES.Pod, ref)),
    serverVersion: () => inTime(cluster.serverVersion()),
  };
  const webhook = new WebhookServer(certificate, reviewer, metrics);
  const health = healthServer({
    unready: () => (draining ? "shutting down" : view.known ? undefined : "the nodes are not known"),
    metrics: () => metrics.render(view.known?.nodes, certificate.expiresAt, view.stranded.length),
  });
  followCertificate(certificateDir, certificate, (next) => webhook.server.setSecureContext((certificate = next)));
  const port = await listen(webhook.server, options.port, bindAddress);
  const healthPort = await listen(health, options.healthPort, bindAddress);
  log("info", "listening", { port, healthPort, mixedNodes });
  void view.follow();
  const keeper = options.namespace ? new VisibilityKeeper(cluster, systemClock, options.namespace) : undefined;
  void keeper?.follow();

  await stopped;
  log("info", "draining");
  draining = true;
  webhook.drain();
  const left = keeper
    ?.stop()
    .catch((error: unknown) => log("warn", "visibilities may stay", { error: messageOf(error) }));
  await sleep(systemClock, options.drainSeconds * SECOND);
  await Promise.race([webhook.close(), sleep(systemClock, LAST_ANSWERS)]);
  await Promise.race([left, sleep(systemClock, LAST_WRITES)]);
}

try {
  await serve(parseOptions(process.argv.slice(2)));
  process.exit(0);
} catch (error) {
  log("error", messageOf(error));
  process.exit(1);
}
