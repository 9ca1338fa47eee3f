/** The connections to the nodes' feeds, and what each of them has proved. */
import type { Feeds, KernelAudit } from "../../kubearmor/feeds/listener.ts";
import type { FeedName } from "../../kubearmor/feeds/protocol.ts";
import { nodeSource } from "../../kubearmor/feeds/sources.ts";
import { Receipts } from "../../kubearmor/receipts.ts";
import type { Alert, Missed } from "../../model/alert.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { Channel } from "./channel.ts";
import type { TrialSetting } from "./setting.ts";

/** Where an agent does not say for how long it drops a pod's alerts. */
const THROTTLED_FOR = 30;

export interface Link {
  agent: Channel;
  kernel?: Channel;
  hasLogs: boolean;
  /** What was asked for, as text. */
  request: string;
}

const podKey = (namespace?: string, name?: string): string => `${namespace}/${name}`;

export class Links {
  readonly #setting: TrialSetting;
  readonly #receipts: Receipts;
  /** By source. */
  readonly #links = new Map<string, Link>();
  /** By "namespace/name". */
  readonly #throttled = new Map<string, { until: number; cause: string }>();
  readonly #unaudited = new Set<string>();
  #feeds?: Feeds;

  constructor(setting: TrialSetting) {
    this.#setting = setting;
    this.#receipts = new Receipts(setting.reach.nodes, setting.serverNow);
  }

  async open(onAlert: (alert: Alert) => void): Promise<void> {
    const { clock, openFeeds } = this.#setting;
    this.#feeds ??= await openFeeds({
      onAlert,
      onMissed: (missed) => this.#miss(missed),
      onHeard: (source) => this.#links.get(source)?.kernel?.sign(clock.now()),
    });
  }

  close(): void {
    this.#feeds?.close();
  }

  of(node: string | undefined): Link | undefined {
    return this.#links.get(nodeSource(node ?? ""));
  }

  /** Where the kernel's feed has been out of reach for long, the agent's stands in. */
  hasKernel(node: string | undefined): boolean {
    const { clock, rollout } = this.#setting;
    const kernel = this.of(node)?.kernel;
    if (!kernel) return this.#receipts.of(node)?.feed !== undefined;
    return clock.now() < (kernel.failure?.since ?? Infinity) + milliseconds(rollout.probe.timeout);
  }

  isUnaudited({ metadata }: Pod): boolean {
    return this.#unaudited.has(podKey(metadata.namespace, metadata.name));
  }

  throttlingOf({ metadata }: Pod): { until: number; cause: string } | undefined {
    return this.#throttled.get(podKey(metadata.namespace, metadata.name));
  }

  /** To ask a node for more is to connect anew, which loses a moment. */
  listen(node: string, wantsLogs: boolean, audit: KernelAudit): void {
    const source = nodeSource(node);
    const before: Partial<Link> = this.#links.get(source) ?? {};
    const hasLogs = wantsLogs || before.hasLogs === true;
    const hasKernel = before.kernel !== undefined || this.hasKernel(node);
    const request = JSON.stringify([hasLogs, hasKernel && audit]);
    if (before.request === request) return;
    this.#feeds?.drop(source);
    const agent = this.#connect(source, hasLogs ? ["alerts", "logs"] : ["alerts"]);
    const kernel = hasKernel ? this.#connect(source, ["kernel"], audit, before.kernel) : undefined;
    this.#links.set(source, { agent, kernel, hasLogs, request });
  }

  /** Lets go of the nodes and the pods that have left. */
  forgetGone(exists: (namespace: string, pod: string) => boolean): void {
    const { clock, fleet } = this.#setting;
    const present = new Set(fleet.all("Node").map(({ metadata }) => nodeSource(metadata.name)));
    for (const source of this.#links.keys()) {
      if (!present.has(source) && this.#links.delete(source)) this.#feeds?.drop(source);
    }
    for (const [key, { until }] of this.#throttled) {
      const [namespace = "", name = ""] = key.split("/");
      if (clock.now() > until + THROTTLED_FOR * SECOND && !exists(namespace, name)) this.#throttled.delete(key);
    }
  }

  #connect(source: string, feeds: FeedName[], audit?: KernelAudit, earlier?: Channel): Channel {
    const { clock, rollout } = this.#setting;
    const cannot = `Cannot hear ${audit ? "the kernel of " : ""}${source}`;
    // A probe acts every two seconds, and later on a node that is short of processor time.
    const longestGap = Math.max(10 * SECOND, milliseconds(rollout.probe.timeout) / 8);
    const unanswered = { cause: `${cannot}: it has yet to answer.`, since: clock.now() };
    const channel = new Channel(longestGap, earlier?.failure ?? unanswered);
    void this.#feeds?.listen(source, feeds, audit).then((failure) => {
      if (failure === undefined) channel.connect(clock.now());
      else channel.disconnect(clock.now(), `${cannot}: ${failure}.`);
    });
    return channel;
  }

  #miss({ source, feed, reason, detail, namespace, pod, seconds }: Missed): void {
    const now = this.#setting.clock.now();
    const channel = this.#links.get(source)?.[feed ?? "agent"];
    const reactions = {
      unreachable: () => channel?.disconnect(now, detail),
      reconnected: () => channel?.connect(now),
      lost: () => channel?.lose(now),
      unaudited: () => this.#unaudited.add(podKey(namespace, pod)),
      throttled: () => {
        const until = now + (seconds || THROTTLED_FOR) * SECOND;
        this.#throttled.set(podKey(namespace, pod), { until, cause: detail });
      },
    };
    reactions[reason]();
  }
}
