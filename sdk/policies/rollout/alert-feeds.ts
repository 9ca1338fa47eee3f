import type { Session } from "../../engine/live/context.ts";
import type { Feeds, OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { nodeSource } from "../../kubearmor/feeds/sources.ts";
import type { Alert, Missed } from "../../model/alert.ts";
import { cached } from "../../model/cached.ts";
import { messageOf } from "../../model/errors.ts";
import { excerpt } from "../../model/wording.ts";

interface Listeners {
  onAlert: (alert: Alert) => void;
  onThrottled: (missed: Missed) => void;
  /** A source has been found or lost. */
  onLink?: () => void;
}

/** The alerts of some nodes, until the run ends. Nothing is opened before a node is asked for. */
export class AlertFeeds {
  readonly #session: Session;
  readonly #open: OpenFeeds;
  readonly #listeners: Listeners;
  #feeds?: Promise<Feeds>;
  /** By source: its first attempt to connect, and why it is not heard now. */
  readonly #attempts = new Map<string, Promise<void>>();
  readonly #unheard = new Map<string, string>();

  constructor(session: Session, open: OpenFeeds, listeners: Listeners) {
    this.#session = session;
    this.#open = open;
    this.#listeners = listeners;
  }

  /** Resolves after the first attempt, whatever came of it. */
  listen(node: string): Promise<void> {
    const source = nodeSource(node);
    return cached(this.#attempts, source, async () => {
      this.#unheard.set(source, "it has yet to answer");
      const feeds = (this.#feeds ??= this.#start());
      this.#note(source, await feeds.then((opened) => opened.listen(source, ["alerts"])).catch(messageOf));
    });
  }

  /** Undefined while it is heard, or if it was never asked for. */
  whyUnheard(node: string): string | undefined {
    return this.#unheard.get(nodeSource(node));
  }

  async close(): Promise<void> {
    await this.#feeds?.then(
      (feeds) => feeds.close(),
      () => undefined,
    );
  }

  async #start(): Promise<Feeds> {
    const { onAlert, onThrottled } = this.#listeners;
    const onMissed = (missed: Missed): void => {
      if (missed.reason === "throttled") onThrottled(missed);
      else this.#note(missed.source, missed.reason === "unreachable" ? missed.detail : undefined);
    };
    const feeds = await this.#open({ onAlert, onMissed });
    // Every waiter is rejected when the run ends.
    this.#session.waiters.until((wait) => wait.only([])).catch(() => feeds.close());
    return feeds;
  }

  #note(source: string, cause: string | undefined): void {
    if (cause === undefined) this.#unheard.delete(source);
    else this.#unheard.set(source, excerpt(cause));
    this.#listeners.onLink?.();
    this.#session.waiters.wake();
  }
}
