import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type Forward, portForwarder } from "../../cluster/port-forward.ts";
import type { Missed } from "../../model/alert.ts";
import { cached } from "../../model/cached.ts";
import { type Cluster, type Connection, RESOURCES } from "../../model/cluster.ts";
import { formatDuration, SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import { AGENT_APP } from "../../model/installation.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { backOff } from "../../model/retry.ts";
import { excerpt } from "../../model/wording.ts";
import { type Handlers, toAlert, toThrottling } from "./events.ts";
import { type KernelAudit, streamKernel } from "./kernel.ts";
import type { FeedName, WireEvent } from "./protocol.ts";
import { RELAY_APP, type Source, sourceOf } from "./sources.ts";
import { type Link, stream } from "./stream.ts";
import { readTls } from "./tls.ts";

const RETRIES = { first: SECOND / 4, longest: 10 * SECOND };

export type { Handlers, KernelAudit };

type Target = Pick<Missed, "source" | "feed">;

/** Resolves with why the connection ended. */
type Connect = (link: Link) => Promise<string>;

const nameOf = ({ source, feed }: Target): string => (feed ? `the kernel of ${source}` : source);

/** Connections to the agents' feeds. Each `listen` holds until it is dropped or the listener closed. */
export interface Feeds {
  /** The agents and the relay that the cluster has now. */
  sources(): Source[];
  /**
   * Resolves after the first attempt, with why that failed, if it did. Further ones follow by themselves. The kernel's
   * feed has a connection of its own, whose attempt succeeds once `audit` is in the node's profiles.
   */
  listen(id: string, feeds: readonly FeedName[], audit?: KernelAudit): Promise<string | undefined>;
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

  async listen(id: string, feeds: readonly FeedName[], audit: KernelAudit = {}): Promise<string | undefined> {
    const ofAgent = feeds.filter((feed) => feed !== "kernel");
    const toAgent: Connect = (link) => stream({ ...link, feeds: ofAgent, onEvent: (event) => this.#take(event) });
    const toKernel: Connect = (link) => streamKernel({ ...link, audit, handlers: this.#handlers });
    const failures = await Promise.all([
      ...(ofAgent.length > 0 ? [this.#connect({ source: id }, toAgent)] : []),
      ...(feeds.includes("kernel") ? [this.#connect({ source: id, feed: "kernel" }, toKernel)] : []),
    ]);
    return failures.find((failure) => failure !== undefined);
  }

  drop(id: string): void {
    for (const name of [nameOf({ source: id }), nameOf({ source: id, feed: "kernel" })]) {
      this.#connections.get(name)?.stop.abort();
      this.#connections.delete(name);
    }
  }

  close(): void {
    this.#closing.abort();
    this.#stopWatching?.();
  }

  #connect(target: Target, connect: Connect): Promise<string | undefined> {
    return cached(this.#connections, nameOf(target), () => {
      const { promise: first, resolve } = Promise.withResolvers<string | undefined>();
      const stop = new AbortController();
      void this.#hold(target, connect, AbortSignal.any([stop.signal, this.#closing.signal]), resolve);
      return { stop, first };
    }).first;
  }

  async #hold(
    target: Target,
    connect: Connect,
    signal: AbortSignal,
    report: (failure?: string) => void,
  ): Promise<void> {
    const name = nameOf(target);
    let downSince: number | undefined;
    let retry = 0;
    const onOpen = (): void => {
      if (downSince !== undefined) {
        const detail = `Hearing ${name} again. Its alerts of the last ${formatDuration(Date.now() - downSince)} are lost.`;
        this.#handlers.onMissed({ ...target, reason: "reconnected", detail });
      }
      [downSince, retry] = [undefined, 0];
      report();
    };
    while (!signal.aborted) {
      const cause = excerpt(await this.#attempt(target.source, connect, { signal, onOpen }).catch(messageOf));
      if (downSince === undefined && !signal.aborted) {
        downSince = Date.now();
        this.#handlers.onMissed({ ...target, reason: "unreachable", detail: `Cannot hear ${name}: ${cause}.` });
      }
      report(cause);
      await sleep(backOff(RETRIES, retry++), undefined, { signal }).catch(() => undefined);
    }
    report("it was stopped");
  }

  async #attempt(id: string, connect: Connect, options: Pick<Link, "signal" | "onOpen">): Promise<string> {
    const source = this.sources().find((candidate) => candidate.id === id && candidate.running);
    if (!source) return this.#watchFailure ?? "no pod of KubeArmor runs there";
    return connect({ ...options, forward: this.#forward, source, tls: await readTls(this.#cluster, source) });
  }

  #take(event: WireEvent): void {
    const throttling = toThrottling(event);
    if (throttling) this.#handlers.onMissed(throttling);
    else this.#handlers.onAlert(toAlert(event));
  }
}
