import { isAllowed } from "../../model/access.ts";
import { type Alert, isDenial } from "../../model/alert.ts";
import type { Cluster, Connection } from "../../model/cluster.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { excerpt, plural } from "../../model/wording.ts";
import { findAgents } from "../agents.ts";
import type { Feeds, Handlers } from "./listener.ts";
import { nodeSource } from "./sources.ts";

const MOST_QUOTED = 5;
const MOST_KEPT = 50;
/** A node's log feed is busy, so only the nodes that were used last are listened to. */
const MOST_NODES = 10;

type Open = (handlers: Handlers) => Promise<Feeds | undefined>;

/** The gRPC libraries are large, so they load only where there are agents that this user may reach. */
export function denialsIn(cluster: Cluster, connection: Connection): Denials {
  return new Denials(async (handlers) => {
    const [pool] = await findAgents(cluster);
    const forward = { namespace: pool?.metadata.namespace, verb: "get", resource: "pods", subresource: "portforward" };
    if (!pool || !(await isAllowed(cluster, forward))) return undefined;
    return (await import("./listener.ts")).feedsOf(cluster, connection)(handlers);
  });
}

/**
 * Collects what the kernel denied to the pods that it follows, to be quoted when one fails. It decides nothing, so its
 * own errors are ignored. A denial can name a secret path, so it is shown and never stored.
 */
export class Denials {
  readonly #open: Open;
  #feeds?: Promise<Feeds | undefined>;
  /** By pod UID. */
  readonly #names = new Map<string, string>();
  /** By "namespace/pod": how often each denial was heard. */
  readonly #heard = new Map<string, Map<string, number>>();
  readonly #nodes = new Set<string>();
  /** The nodes whose agents did not answer. They are not tried again. */
  readonly #unreachable = new Set<string>();

  constructor(open: Open) {
    this.#open = open;
  }

  follow({ metadata: { uid, namespace, name }, spec: { nodeName } }: Pod): void {
    if (!nodeName || this.#names.has(uid)) return;
    this.#names.set(uid, `${namespace}/${name}`);
    this.#heard.set(`${namespace}/${name}`, new Map());
    void this.#listenOn(nodeSource(nodeName));
  }

  quote(podUid: string): string | undefined {
    const name = this.#names.get(podUid) ?? "";
    const denials = [...(this.#heard.get(name) ?? [])];
    if (denials.length === 0) return undefined;
    const quoted = denials.slice(-MOST_QUOTED).map(([denial, count]) => `${denial}, ${plural(count, "time")}`);
    return `Pod ${name} was denied: ${quoted.join("; ")}.`;
  }

  async close(): Promise<void> {
    (await this.#feeds)?.close();
  }

  async #listenOn(source: string): Promise<void> {
    const handlers = { onAlert: (alert: Alert) => this.#take(alert), onMissed: () => undefined };
    const feeds = await (this.#feeds ??= this.#open(handlers).catch(() => undefined));
    if (this.#unreachable.has(source) || !feeds?.sources().some(({ id }) => id === source)) return;
    this.#nodes.delete(source);
    const [oldest] = this.#nodes.add(source);
    if (oldest !== undefined && this.#nodes.size > MOST_NODES) this.#leave(feeds, oldest);
    // A denial by the base profile matches no policy, and so is only logged.
    const failure = await feeds.listen(source, ["alerts", "logs"]);
    if (failure === undefined || !this.#nodes.has(source)) return;
    this.#unreachable.add(source);
    this.#leave(feeds, source);
  }

  #leave(feeds: Feeds, source: string): void {
    this.#nodes.delete(source);
    feeds.drop(source);
  }

  #take(alert: Alert): void {
    const counts = this.#heard.get(`${alert.namespace}/${alert.pod}`);
    if (!counts || !isDenial(alert)) return;
    const { operation, target, program, policy } = alert;
    const cause = policy ? `policy ${policy}` : "no policy: the base profile, or plain permissions";
    const denial = `${operation} ${excerpt(target, 200)} by ${excerpt(program, 200) || "its runtime"} (${cause})`;
    if (counts.has(denial) || counts.size < MOST_KEPT) counts.set(denial, (counts.get(denial) ?? 0) + 1);
  }
}
