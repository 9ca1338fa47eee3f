import { once } from "node:events";
import http from "node:http";
import type { Duplex } from "node:stream";
import type { Api } from "./api.ts";
import type { Mirror } from "./mirror.ts";
import { isReady, selects } from "./pods.ts";

export type Taker = (socket: Duplex) => void;

/** Given an address that the API server dials, the taker of the connection; undefined leaves it to the next route. */
export type Route = (host: string, port: number) => Taker | undefined | Promise<Taker | undefined>;

/** What listens in a pod: given the port, the taker of the connection, or undefined to refuse it. */
export type Backend = (pod: any, port: number) => Promise<Taker | undefined>;

/** Stands in for kube-proxy: Ready pods take new connections in turn, and keep those that they have. */
export function serviceRoute(api: Api, pods: Mirror, backend: Backend): Route {
  let turn = 0;
  return async (host, port) => {
    const service = (await api.list("/api/v1/services")).find(({ spec }) => spec.clusterIP === host);
    const target = service?.spec.ports.find((it: any) => it.port === port)?.targetPort;
    if (!target || !service.spec.selector) return undefined;
    // The API server may know of a Ready pod before our watch does.
    await pods.catchUp(service.metadata.namespace);
    const ready = pods
      .all(service.metadata.namespace)
      .filter((it) => isReady(it) && selects({ matchLabels: service.spec.selector }, it.metadata.labels));
    const pod = ready[turn++ % ready.length];
    if (!pod) return undefined;
    const named = pod.spec.containers.flatMap((it: any) => it.ports ?? []).find((it: any) => it.name === target);
    return backend(pod, named?.containerPort ?? target);
  };
}

/**
 * The API server tunnels each call into the cluster through this Unix socket, so no address is bound or dialled:
 * sandboxes cannot collide, and port 443 needs no privilege.
 */
export async function serveRoutes(socketPath: string, routes: Route[]) {
  const sockets = new Set<Duplex>();

  async function find(address: string) {
    const [host, port] = address.split(":");
    for (const route of routes) {
      const take = await route(host!, Number(port));
      if (take) return take;
    }
    return undefined;
  }

  const server = http.createServer().on("connect", async (request, socket) => {
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
    const take = await find(request.url!).catch(() => undefined);
    if (!take) return void socket.end("HTTP/1.1 502 Connection refused\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    take(socket);
  });
  await once(server.listen(socketPath), "listening");

  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}
