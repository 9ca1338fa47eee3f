import { createServer, type Server } from "node:http";

interface Health {
  /** Why this replica should get no reviews, if so. */
  unready(): string | undefined;
  metrics(): string;
}

export function healthServer(health: Health): Server {
  function page(path: string | undefined): [status: number, text: string] {
    if (path === "/metrics") return [200, health.metrics()];
    if (path === "/healthz") return [200, "ok\n"];
    if (path !== "/readyz") return [404, "Try /healthz, /readyz or /metrics.\n"];
    const reason = health.unready();
    return reason === undefined ? [200, "ok\n"] : [503, `${reason}\n`];
  }

  return createServer((request, response) => {
    const [status, text] = page(request.url?.split("?", 1)[0]);
    response.writeHead(status, { "content-type": "text/plain; version=0.0.4; charset=utf-8" }).end(text);
  });
}
