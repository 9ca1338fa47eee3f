import { createServer, type Server } from "node:http";
import { Registry } from "@prometheus-io/client";

interface Health {
  /** Why this replica should get no reviews, if so. */
  unready(): string | undefined;
  metrics(): Promise<string>;
}

export function healthServer(health: Health): Server {
  async function page(path: string | undefined): Promise<[status: number, text: string]> {
    if (path === "/metrics") return [200, await health.metrics()];
    if (path === "/healthz") return [200, "ok\n"];
    if (path !== "/readyz") return [404, "Try /healthz, /readyz or /metrics.\n"];
    const reason = health.unready();
    return reason === undefined ? [200, "ok\n"] : [503, `${reason}\n`];
  }

  return createServer((request, response) => {
    page(request.url?.split("?", 1)[0]).then(
      ([status, text]) => response.writeHead(status, { "content-type": Registry.PROMETHEUS_CONTENT_TYPE }).end(text),
      () => response.destroy(),
    );
  });
}
