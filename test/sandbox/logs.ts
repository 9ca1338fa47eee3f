import { createServer } from "node:https";
import { selfSigned } from "./certificate.ts";
import type { Sandbox } from "./index.ts";

/** Has every kubelet give `log` for any container. The list that it resolves with grows by each request. */
export async function serveLogs(sandbox: Sandbox, log: string) {
  const asked: { namespace?: string; pod?: string; container?: string; previous: boolean }[] = [];
  const kubelet = createServer(await selfSigned("kubelet"), (request, response) => {
    const { pathname, searchParams } = new URL(request.url!, "https://kubelet");
    const [, service, namespace, pod, container] = pathname.split("/");
    if (service !== "containerLogs") return void response.writeHead(404).end();
    asked.push({ namespace, pod, container, previous: searchParams.get("previous") === "true" });
    const lines = log.split(/(?<=\n)/).slice(-Number(searchParams.get("tailLines")));
    response.setHeader("content-type", "text/plain").end(lines.join(""));
  });
  sandbox.routes.push((_host, port) =>
    port === 10250 ? (socket) => void kubelet.emit("connection", socket) : undefined,
  );
  return asked;
}
