/**
 * A thin client on undici. @kubernetes/client-node forwards ports and applies kuberc, each loaded on demand.
 * Lists, watches, retries and the kubeconfig are ours: test/e2e/cluster/like-kubectl.test.ts shows what the library
 * would do in their place.
 */
import type { Cluster, Connection } from "../model/cluster.ts";
import { apiCluster } from "./api-cluster.ts";
import { Client } from "./client.ts";
import { type Host, thisHost } from "./host.ts";
import { findTarget } from "./kubeconfig.ts";
import { Transport } from "./transport.ts";

/** Well above what a run needs at the default concurrency. The server's own limits come first: see Pacer. */
const DEFAULT_REQUESTS_PER_SECOND = 200;

/** Reads the kubeconfig, and rejects with an InputError if it is wrong. The server is first reached by the first call. */
export function connect(connection: Connection, host: Host = thisHost()): Promise<Cluster> {
  return new Promise((resolve) => {
    const rate = connection.requestsPerSecond ?? DEFAULT_REQUESTS_PER_SECOND;
    const target = findTarget(connection, host);
    resolve(apiCluster(new Client(target, new Transport(target, host.env), host, rate)));
  });
}

/** Connects for as long as `use` takes. */
export async function withCluster<T>(connection: Connection, use: (cluster: Cluster) => Promise<T>): Promise<T> {
  const cluster = await connect(connection);
  try {
    return await use(cluster);
  } finally {
    await cluster.close();
  }
}
