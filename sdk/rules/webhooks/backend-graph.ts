import { matchesRules, reach } from "../admission/match.ts";
import type { Selector } from "../admission/selector.ts";
import type { Inventory } from "../inventory.ts";
import { and, isKnown, type Truth } from "../truth.ts";
import { type Caught, caught } from "./caught.ts";
import type { Probe } from "./critical-requests.ts";
import { knownService, ownPodProbes } from "./lockout.ts";
import type { Peer } from "./peers.ts";

/** A Service in the cluster, with the webhooks on pods that fail closed while it is down. */
export interface Backend {
  namespace: string;
  gates: Peer[];
  /** What its pods need in order to start. */
  probes: Probe[];
}

/** A webhook keeps a backend's pods from starting. */
export interface Edge {
  gate: Peer;
  to: Backend;
  hit: Caught;
  truth: Truth;
}

/** An opt-in that selects more backends than this is not worth looking up. */
const FEW = 32;
const UNRESOLVED_VALUE = "?";

/** Which backends wait for which. There may be an edge for every pair, so each is worked out only when asked for. */
export class BackendGraph {
  readonly backends: Backend[];
  readonly #byLabel = new Map<string, Set<Backend>>();

  constructor(peers: Peer[], inventory: Inventory) {
    const closed = peers.filter(({ webhook }) => webhook.failsClosed !== false && knownService(webhook));
    const byService = Map.groupBy(closed, ({ webhook }) => JSON.stringify(knownService(webhook)));
    this.backends = [...byService.values()].flatMap((served) => {
      const probes = served[0] ? ownPodProbes(served[0].webhook, inventory) : [];
      const namespace = probes[0]?.request.namespace?.name;
      const gates = served.filter(({ webhook }) =>
        probes.some(({ request }) => matchesRules(webhook, request) !== false),
      );
      return gates.length > 0 && typeof namespace === "string" ? [{ namespace, gates, probes }] : [];
    });
    for (const backend of this.backends) this.#index(backend);
  }

  edge(gate: Peer, to: Backend): Edge | undefined {
    const hit = caught(to.probes, (request) => reach(gate.webhook, request));
    return hit && { gate, to, hit, truth: and(gate.webhook.failsClosed, hit.truth) };
  }

  /** The only backends that the gate can catch, where an opt-in leaves few. Undefined where it may catch any. */
  candidates({ webhook }: Peer): Backend[] | undefined {
    const found = [
      ...this.#optIns("namespace", webhook.namespaceSelector),
      ...this.#optIns("pod", webhook.objectSelector),
    ];
    const size = (sets: Set<Backend>[]): number => sets.reduce((total, set) => total + set.size, 0);
    const few = found.find((sets) => size(sets) <= FEW);
    return few && [...new Set(few.flatMap((set) => [...set]))];
  }

  #optIns(of: string, selector: Selector): Set<Backend>[][] {
    return selector.filter(isKnown).flatMap(({ key, operator, values }) => {
      if (operator === "NotIn" || operator === "DoesNotExist") return [];
      const byValue = operator === "In" && values.every((value) => isKnown(value));
      const labels = byValue ? [...values, UNRESOLVED_VALUE].map((value) => `${key}=${value}`) : [key];
      return [labels.flatMap((label) => this.#byLabel.get(`${of} ${label}`) ?? [])];
    });
  }

  #index(backend: Backend): void {
    const add = (label: string): unknown =>
      this.#byLabel.set(label, (this.#byLabel.get(label) ?? new Set<Backend>()).add(backend));
    for (const { request } of backend.probes) {
      for (const [of, labels] of Object.entries({
        namespace: request.namespace?.labels,
        pod: request.labels?.object,
      })) {
        for (const [key, value] of labels?.known ?? []) {
          add(`${of} ${key}`);
          add(`${of} ${key}=${isKnown(value) ? value : UNRESOLVED_VALUE}`);
        }
      }
    }
  }
}
