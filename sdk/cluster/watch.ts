import type { WatchHandler } from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { ApiError, onApiError } from "../model/errors.ts";
import type { KubeObject } from "../model/kubernetes.ts";
import { address } from "./address.ts";
import type { Client } from "./client.ts";
import { retryDelay, OUTAGE } from "./failure.ts";
import { type Collection, readCollection } from "./list.ts";
import type { ApiRequest, ApiResponse } from "./transport.ts";

/**
 * A quiet watch and a dead one look alike. So the server is asked to end each stream after this long, and a stream that
 * stays silent for longer is dead.
 */
const STREAM_SECONDS = 15;
const LONGEST_SILENCE = (STREAM_SECONDS + 5) * SECOND;

type WatchEvent<T> =
  | { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: T }
  | { type: "ERROR"; object: { code?: number; message?: string } };

type Stream = ApiResponse | "expired";

/** Keeps a handler in step with a collection, across streams that end, break, expire or go silent. */
export class Watch<T extends KubeObject> {
  readonly #client: Client;
  readonly #collection: Collection;
  readonly #handler: WatchHandler<T>;
  readonly #stopping = new AbortController();
  readonly #signal: AbortSignal;
  readonly #known = new Set<string>();
  /** The resource version to watch from; undefined when the collection must be listed again. */
  #version: string | undefined;

  constructor(client: Client, collection: Collection, handler: WatchHandler<T>) {
    this.#client = client;
    this.#signal = AbortSignal.any([client.closed, this.#stopping.signal]);
    this.#collection = { ...collection, signal: this.#signal };
    this.#handler = handler;
  }

  async start(): Promise<() => void> {
    // A caller who may list but not watch should learn that now, rather than in the middle of its work.
    const first = await this.#open();
    this.#follow(first).catch((error: Error) => {
      if (!this.#signal.aborted) this.#handler.fail(error);
    });
    return () => this.#stopping.abort();
  }

  async #list(): Promise<void> {
    const listed = new Set<string>();
    this.#version = await readCollection<T>(this.#client, this.#collection, {
      item: (object) => {
        listed.add(object.metadata.uid);
        this.#set(object);
      },
      startOver: () => listed.clear(),
    });
    for (const uid of this.#known.difference(listed)) this.#delete(uid);
  }

  async #follow(first: Stream): Promise<void> {
    const { clock } = this.#client;
    let failures = 0;
    let failingSince = 0;
    for (let stream = first; ; stream = await this.#open()) {
      const [from, openedAt] = [this.#version, clock.now()];
      const problem = await this.#read(stream);
      const advanced = this.#version !== undefined && this.#version !== from;
      if (advanced || (!problem && clock.now() - openedAt >= SECOND)) {
        failures = 0;
        continue;
      }
      if (failures === 0) failingSince = clock.now();
      if (clock.now() - failingSince >= OUTAGE) {
        throw new ApiError(0, `Cannot watch ${this.#collection.type.plural}: ${problem ?? "each watch ends at once"}.`);
      }
      await this.#client.pause(retryDelay(failures++), this.#signal);
    }
  }

  /** Reads one stream to its end, and says what went wrong, if anything. What the handler throws is passed on. */
  async #read(stream: Stream): Promise<string | undefined> {
    if (stream === "expired") {
      this.#version = undefined;
      return "its place in the server's history keeps expiring";
    }
    for await (const event of eventsOf<T>(stream)) {
      if (event === "broken") return "its connection keeps breaking, or going silent";
      if (event.type === "ERROR") {
        // 504 is a version that this server has not reached, as after etcd is restored.
        if (event.object.code === 410 || event.object.code === 504) this.#version = undefined;
        return event.object.message ?? "the server ended it with an error";
      }
      if (event.type === "DELETED") this.#delete(event.object.metadata.uid);
      else if (event.type !== "BOOKMARK") this.#set(event.object);
      this.#version = event.object.metadata.resourceVersion;
    }
    return undefined;
  }

  /** Rejects once the watch is stopped. */
  async #open(): Promise<Stream> {
    if (this.#version === undefined) await this.#list();
    const { namespace, ...selectors } = this.#collection.query;
    const watching = { watch: "true", allowWatchBookmarks: "true", timeoutSeconds: STREAM_SECONDS };
    const request: ApiRequest = {
      ...address("watch", this.#collection.type, { namespace }),
      method: "GET",
      query: { ...selectors, ...watching, resourceVersion: this.#version },
      timeout: LONGEST_SILENCE,
      signal: this.#signal,
    };
    return this.#client
      .send<Stream>(request, (response) => response)
      .catch(onApiError([410], () => "expired" as const));
  }

  #set(object: T): void {
    this.#known.add(object.metadata.uid);
    if (!this.#signal.aborted) this.#handler.set(object);
  }

  #delete(uid: string): void {
    this.#known.delete(uid);
    if (!this.#signal.aborted) this.#handler.delete(uid);
  }
}

/** One event a line. A chunk may end anywhere, even inside a character. */
async function* eventsOf<T>({ body }: ApiResponse): AsyncGenerator<WatchEvent<T> | "broken"> {
  const decoder = new TextDecoder();
  let partial = "";
  try {
    for await (const chunk of body as AsyncIterable<Buffer>) {
      const lines = (partial + decoder.decode(chunk, { stream: true })).split("\n");
      partial = lines.pop() ?? "";
      for (const line of lines.filter(Boolean)) yield JSON.parse(line) as WatchEvent<T>;
    }
  } catch {
    yield "broken";
  }
}
