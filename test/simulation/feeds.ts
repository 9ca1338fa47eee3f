import type { Handlers, OpenFeeds } from "../../sdk/kubearmor/feeds/listener.ts";
import { type Clock, sleep } from "../../sdk/model/clock.ts";

const TRAVEL_MS = 5;

interface Client {
  clock: Clock;
  handlers: Handlers;
  nodes: Set<string>;
}

/** The agents' feeds of alerts. They tell of denials alone, so they serve no trial. Nobody hears what came before. */
export class Feeds {
  #clock: Clock;
  #isUp: (node: string) => boolean;
  #clients = new Set<Client>();
  #cut = new Set<string>();

  constructor(clock: Clock, isUp: (node: string) => boolean) {
    this.#clock = clock;
    this.#isUp = isUp;
  }

  /** The nodes that somebody listens to. */
  get heard() {
    return [...this.#clients].flatMap(({ nodes }) => [...nodes]);
  }

  /** `clock` is that of the listening process, and stops when it is killed. */
  opener(clock: Clock): OpenFeeds {
    return async (handlers) => {
      const client = { clock, handlers, nodes: new Set<string>() };
      this.#clients.add(client);
      const listen = async (source: string) => {
        const node = source.replace("node ", "");
        await sleep(clock, TRAVEL_MS);
        client.nodes.add(node);
        return this.#cut.has(node) ? "no route" : undefined;
      };
      return { sources: () => [], listen, drop: () => {}, close: () => void this.#clients.delete(client) };
    };
  }

  deny({ metadata: { namespace, name }, spec: { nodeName: node, containers } }: any, target: string) {
    if (this.#cut.has(node) || !this.#isUp(node)) return;
    const subject = { time: new Date(this.#clock.now()).toISOString(), node, namespace, pod: name };
    const act = { operation: "Process", program: "/entrypoint.sh", target, resource: `${target} --token hunter2` };
    const alert = { ...subject, container: containers[0].name, ...act, data: "", result: "Permission denied" };
    this.#tell(node, (handlers) => handlers.onAlert(alert));
  }

  /** Nobody can hear this node, although its agent is Ready. Returns the cure. */
  cut(node: string) {
    const source = `node ${node}`;
    this.#cut.add(node);
    this.#tell(node, (handlers) => handlers.onMissed({ source, reason: "unreachable", detail: "no route" }));
    return () => {
      this.#cut.delete(node);
      this.#tell(node, (handlers) => handlers.onMissed({ source, reason: "reconnected", detail: "" }));
    };
  }

  #tell(node: string, tell: (handlers: Handlers) => void) {
    for (const { clock, handlers, nodes } of this.#clients) {
      if (nodes.has(node)) clock.after(TRAVEL_MS, () => tell(handlers));
    }
  }
}
