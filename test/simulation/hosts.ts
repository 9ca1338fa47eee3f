/** What the agents make of host and network policies: programs by their path, and TCP by its port. */
import { isAgent } from "./agents.ts";
import type { Feeds } from "./feeds.ts";
import { isServing } from "./pods.ts";
import type { Store } from "./store.ts";

export const NODE_POLICY_KINDS = ["KubeArmorHostPolicy", "KubeArmorNetworkPolicy"];

export type HostAct = { run: string } | { egress: number } | { ingress: number };

const LOAD_MS = 50;

export class Hosts {
  /** All that any node was denied. */
  readonly denials: { at: number; node: string; act: HostAct }[] = [];
  /** Called whenever a node has loaded the policies. */
  onLoad: (node: string) => void = () => {};
  /** As the agents of v1.7.4 do. */
  takesLists = true;
  #store: Store;
  #feeds: Feeds;
  /** By node, in the order in which they were created. */
  #loaded = new Map<string, any[]>();

  constructor(store: Store, feeds: Feeds) {
    this.#store = store;
    this.#feeds = feeds;
    for (const kind of NODE_POLICY_KINDS) store.listen(kind, () => store.clock.after(LOAD_MS, () => this.#load()));
  }

  blocks(node: string, act: HostAct) {
    return this.#verdict(node, act)?.action === "Block";
  }

  /** The node tries this, and goes on either way. */
  attempt(node: string, act: HostAct) {
    const { action, policy } = this.#verdict(node, act) ?? { action: "Allow" };
    if (action === "Allow") return;
    if (action === "Block") this.denials.push({ at: this.#store.clock.now(), node, act });
    const [[way, value]] = Object.entries(act);
    const data = `SourceIP=10.1.0.1 SourcePort=40000 DestinationIP=10.2.0.2 DestinationPort=${value} Protocol=TCP`;
    const event =
      way === "run"
        ? { operation: "Process", program: "/bin/bash", target: value, resource: `${value} --token hunter2`, data: "" }
        : { operation: "NetworkFirewall", program: "", target: way.toUpperCase(), resource: way.toUpperCase(), data };
    const result = action === "Block" ? "Permission denied" : "Passed";
    this.#feeds.alertOn(node, { time: "", node, policy, action, ...event, result });
  }

  /** For traffic the first rule decides, even one that only audits. For a program any Block does. */
  #verdict(node: string, act: HostAct) {
    const [[way, value]] = Object.entries(act);
    const verdicts = (this.#loaded.get(node) ?? []).flatMap(({ metadata, spec }) =>
      ((way === "run" ? spec.process?.matchPaths : spec[way]) ?? [])
        .filter(({ path, ports }: any) =>
          way === "run" ? path === value : (ports?.some(({ port }: any) => +port === value) ?? true),
        )
        .map(({ action = spec.action ?? "Block" }: any) => ({ action, policy: metadata.name })),
    );
    return (way === "run" && verdicts.find(({ action }) => action === "Block")) || verdicts[0];
  }

  /** A node that cannot be reached keeps what it has. */
  #load() {
    const policies = NODE_POLICY_KINDS.flatMap((kind) => this.#store.all(kind));
    for (const {
      metadata: { name, labels },
    } of this.#store.all("Node")) {
      if (!this.#store.podsOn(name).some((pod) => isAgent(pod) && isServing(pod))) continue;
      const has = ([key, value]: [string, any]) =>
        key === "kubernetes.io/hostname" && this.takesLists
          ? value.split(",").includes(labels[key])
          : labels[key] === value;
      this.#loaded.set(
        name,
        policies.filter(({ spec }) => Object.entries(spec.nodeSelector?.matchLabels ?? { none: "" }).every(has)),
      );
      this.onLoad(name);
    }
  }
}
