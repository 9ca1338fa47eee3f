/**
 * A pod's log, by @kubernetes/client-node's API, sent through this package's client. By itself the library would leave
 * out impersonated groups, wait without a deadline, and give up on an expired token.
 */
import { type LogTail, type ObjectRef, RESOURCES } from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { address } from "./address.ts";
import { type Client, readBody } from "./client.ts";

const LONGEST_LOG = 64 * 1024;
const TIMEOUT = 20 * SECOND;

/** It takes a second of CPU, so a caller who will be in a hurry loads it ahead. */
export const loadLogReader = (): Promise<typeof import("@kubernetes/client-node")> => import("@kubernetes/client-node");

export async function readLog(
  client: Client,
  pod: ObjectRef,
  { container, lines, previous }: LogTail,
): Promise<string> {
  const { action } = address("read the log of", RESOURCES.Pod, pod);
  const { CoreV1Api, createConfiguration, ResponseContext, ServerConfiguration, wrapHttpLibrary } =
    await loadLogReader();
  const httpApi = wrapHttpLibrary({
    async send(request) {
      const { pathname: path, searchParams } = new URL(request.getUrl());
      const query = Object.fromEntries(searchParams);
      const log = await client.send({ action, method: "GET", path, query, timeout: TIMEOUT }, readBody);
      const body = new Blob([log]);
      // Whatever a proxy calls it, a log is not to be parsed.
      return new ResponseContext(
        200,
        { "content-type": "text/plain" },
        {
          text: () => body.text(),
          binary: async () => Buffer.from(await body.bytes()),
          stream: () => body.stream(),
        },
      );
    },
  });
  // Only the path and the query are taken from the library's request.
  const baseServer = new ServerConfiguration("https://cluster.invalid", {});
  const tail = await new CoreV1Api(createConfiguration({ baseServer, httpApi })).readNamespacedPodLog({
    namespace: pod.namespace ?? "default",
    name: pod.name,
    container,
    previous,
    tailLines: lines,
  });
  // The server's `limitBytes` would keep the first of these lines, and the crash is in the last.
  return tail.slice(-LONGEST_LOG);
}
