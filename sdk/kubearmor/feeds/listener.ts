import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Forward, portForwarder } from "../../cluster/port-forward.ts";
import type { Alert, Missed } from "../../model/alert.ts";
import { type Cluster, type Connection, RESOURCES } from "../../model/cluster.ts";
import { formatDuration, SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import { AGENT_APP } from "../../model/installation.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { backOff } from "../../model/retry.ts";
import { excerpt } from "../../model/wording.ts";
import { toAlert, toThrottling } from "./events.ts";
import type { FeedName, WireEvent } from "./protocol.ts";
import { RELAY_APP, type Source, sourceOf } from "./sources.ts";
import { stream } from "./stream.ts";
import { readTls } from "./tls.ts";

const RETRIES = { first: SECOND / 4, longest: 10 * SECOND };

export interface Handlers {
  onAlert(alert: Alert): void;
  onMissed(missed: Missed): void;
}

/** Connections to the agents' feeds. Each `listen` holds until it is dropped or the listener closed. */
export interface Feeds {
  /** The agents and the relay that the cluster has now. */
  sources(): Source[];
  /** Resolves after the first attempt, with why that failed, if it did. Further ones follow by themselves. */
  listen(id: string, feeds: readonly FeedName[]): Promise<string | undefined>;
  drop(id: string): void;
  close(): void;
}

export type OpenFeeds = (handlers: Handlers) => Promise<Feeds>;

export function feedsOf(cluster: Cluster, connection: Connection, onSource?: (source: Source) => void): OpenFeeds {
  return async (handlers) => {
    const listener = new Listener(cluster, connection, handlers);
    await listener.start(onSource);
    return listener;
  };
}

/** Keeps connections to feeds open, through restarts of their pods, and tells of the time that each was down. */
class Listener implements Feeds {
  readonly #cluster: Cluster;
  readonly #handlers: Handlers;
  readonly #forward: Forward;
  readonly #closing = new AbortController();
  readonly #pods = new Map<string, Source>();
  readonly #connections = new Map<string, { stop: AbortController; first: Promise<string | undefined> }>();
  #stopWatching?: () => void;
  /** Set once the pods can no longer be watched, so that a replaced agent would never be found. */
  #watchFailure?: string;

  constructor(cluster: Cluster, connection: Connection, handlers: Handlers) {
    setMaxListeners(0, this.#closing.signal);
    this.#cluster = cluster;
    this.#handlers = handlers;
    this.#forward = portForwarder(connection, this.#closing.signal);
  }

  async start(onSource?: (source: Source) => void): Promise<void> {
    this.#stopWatching = await this.#cluster.watch<Pod>(
      RESOURCES.Pod,
      { labelSelector: `${KUBEARMOR_APP_LABEL} in (${AGENT_APP},${RELAY_APP})` },
      {
        set: (pod) => {
          const source = sourceOf(pod);
          if (!source) return;
          this.#pods.set(source.uid, source);
          onSource?.(source);
        },
        delete: (uid) => this.#pods.delete(uid),
        fail: (error) => {
          this.#watchFailure = error.message;
          const detail = `Agents that start from now on are not found. ${error.message}`;
          this.#handlers.onMissed({ source: "the cluster", reason: "unreachable", detail });
        },
      },
    );
  }

  sources(): Source[] {
    return [...this.#pods.values()];
  }

  listen(id: string, feeds: readonly FeedName[]): Promise<string | undefined> {
    let connection = this.#connections.get(id);
    if (!connection) {
      const { promise: first, resolve } = Promise.withResolvers<string | undefined>();
      this.#connections.set(id, (connection = { stop: new AbortController(), first }));
      void this.#hold(id, feeds, AbortSignal.any([connection.stop.signal, this.#closing.signal]), resolve);
    }
    return connection.first;
  }

  drop(id: string): void {
    this.#connections.get(id)?.stop.abort();
    this.#connections.delete(id);
  }

  close(): void {
    this.#closing.abort();
    this.#stopWatching?.();
  }

  async #hold(
    id: string,
    feeds: readonly FeedName[],
    signal: AbortSignal,
    report: (failure?: string) => void,
  ): Promise<void> {
    let downSince: number | undefined;
    let retry = 0;
    const onOpen = (): void => {
      if (downSince !== undefined) {
        const detail = `Hearing ${id} again. Its alerts of the last ${formatDuration(Date.now() - downSince)} are lost.`;
        this.#handlers.onMissed({ source: id, reason: "reconnected", detail });
      }
      [downSince, retry] = [undefined, 0];
      report();
    };
    while (!signal.aborted) {
      const cause = excerpt(await this.#attempt(id, { feeds, signal, onOpen }).catch(messageOf));
      if (downSince === undefined && !signal.aborted) {
        downSince = Date.now();
        this.#handlers.onMissed({ source: id, reason: "unreachable", detail: `Cannot hear ${id}: ${cause}.` });
      }
      report(cause);
      await sleep(backOff(RETRIES, retry++), undefined, { signal }).catch(() => undefined);
    }
    report("it was stopped");
  }

  async #attempt(
    id: string,
    options: { feeds: readonly FeedName[]; signal: AbortSignal; onOpen: () => void },
  ): Promise<string> {
    const source = this.sources().find((candidate) => candidate.id === id && candidate.running);
    if (!source) return this.#watchFailure ?? "no pod of KubeArmor runs there";
    const tls = await readTls(this.#cluster, source);
    return stream({ ...options, forward: this.#forward, source, tls, onEvent: (event) => this.#take(event) });
  }

  #take(event: WireEvent): void {
    const throttling = toThrottling(event);
    if (throttling) this.#handlers.onMissed(throttling);
    else this.#handlers.onAlert(toAlert(event));
  }
}
