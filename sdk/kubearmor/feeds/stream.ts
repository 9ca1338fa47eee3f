/** One connection to one feed. */
import { Client, credentials } from "@grpc/grpc-js";
import type { Forward } from "../../cluster/port-forward.ts";
import { SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import { type AgentFeed, LOG_SERVICE, type WireEvent } from "./protocol.ts";
import type { Source } from "./sources.ts";
import { type ClientTls, FeedCredentials } from "./tls.ts";

const CONNECT_TIMEOUT = 30 * SECOND;
/** An agent pings an idle client every second. */
const AGENT_SILENCE = 30 * SECOND;

/** What any feed is reached by. */
export interface Link {
  forward: Forward;
  source: Source;
  tls?: ClientTls;
  signal: AbortSignal;
  onOpen: () => void;
}

interface StreamOptions extends Link {
  feeds: readonly AgentFeed[];
  onEvent: (event: WireEvent) => void;
}

/** Resolves with why it ended. */
export async function stream({ forward, source, tls, feeds, signal, onOpen, onEvent }: StreamOptions): Promise<string> {
  const security = tls ? new FeedCredentials(tls) : credentials.createInsecure();
  const tunnel = await forward(source, source.node === undefined ? undefined : AGENT_SILENCE);
  const client = new Client(`ipv4:127.0.0.1:${tunnel.port}`, security, {
    "grpc.enable_http_proxy": 0,
    "grpc.use_local_subchannel_pool": 1,
  });
  const { promise: ended, resolve: end } = Promise.withResolvers<string>();
  const stop = (): void => end("it was stopped");
  if (signal.aborted) stop();
  signal.addEventListener("abort", stop);

  const calls = feeds.map((feed) => {
    const { path, requestSerialize, responseDeserialize } = LOG_SERVICE[feed];
    return client
      .makeServerStreamRequest(path, requestSerialize, responseDeserialize, { filter: "all" })
      .on("data", onEvent)
      .on("error", (error: Error & { details?: string }) => end(tunnel.failure() ?? error.details ?? messageOf(error)))
      .on("end", () => end("it ended the stream"));
  });
  // The library's own deadline would outlive the client, and keep the process alive.
  const timer = setTimeout(() => end("it did not answer"), CONNECT_TIMEOUT);
  // The service sends no headers before its first event, so a ready channel is the only sign of life.
  client.waitForReady(Infinity, (error) => {
    clearTimeout(timer);
    if (!error) onOpen();
  });

  const cause = await ended;
  clearTimeout(timer);
  signal.removeEventListener("abort", stop);
  for (const call of calls) call.cancel();
  client.close();
  tunnel.close();
  return cause;
}
