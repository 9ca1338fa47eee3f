import { once } from "node:events";
import http from "node:http";
import type { Duplex } from "node:stream";
import type { Api } from "./api.ts";
import type { Mirror } from "./mirror.ts";
import { isReady, selects } from "./pods.ts";

/** What listens in a pod: given the port, the taker of the connection, or undefined to refuse it. */
export type Backend = (pod: any, port: number) => Promise<((socket: Duplex) => void) | undefined>;

/**
 * Stands in for kube-proxy. The API server tunnels each call to a Service through this Unix socket, so no address is
 * bound or dialled: sandboxes cannot collide, and port 443 needs no privilege.
 */
export async function routeServices(socketPath: string, cluster: { api: Api; pods: Mirror }, backend: Backend) {
  const sockets = new Set<Duplex>();

  async function find(address: string) {
    const [host, port] = address.split(":");
    const service = (await cluster.api.list("/api/v1/services")).find(({ spec }) => spec.clusterIP === host);
    const target = service?.spec.ports.find((it: any) => it.port === Number(port))?.targetPort;
    if (!target || !service.spec.selector) return undefined;
    // The API server may know of a Ready pod before our watch does.
    await cluster.pods.catchUp(service.metadata.namespace);
    const pod = cluster.pods
      .all(service.metadata.namespace)
      .find((it) => isReady(it) && selects({ matchLabels: service.spec.selector }, it.metadata.labels));
    if (!pod) return undefined;
    const named = pod.spec.containers.flatMap((it: any) => it.ports ?? []).find((it: any) => it.name === target);
    const take = await backend(pod, named?.containerPort ?? target);
    return take && { pod, take };
  }

  const server = http.createServer().on("connect", async (request, socket) => {
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
    const found = await find(request.url!).catch(() => undefined);
    if (!found) return void socket.end("HTTP/1.1 502 Connection refused\r\n\r\n");
    const unsubscribe = cluster.pods.subscribe((pod, deleted) => {
      if (pod.metadata.uid === found.pod.metadata.uid && (deleted || !isReady(pod))) socket.destroy();
    });
    socket.on("close", unsubscribe).write("HTTP/1.1 200 OK\r\n\r\n");
    found.take(socket);
  });
  await once(server.listen(socketPath), "listening");

  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}
