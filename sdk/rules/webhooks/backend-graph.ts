import { matchesRules, reach } from "../admission/match.ts";
import type { SeenLabels, Selector } from "../admission/selector.ts";
import type { Inventory } from "../inventory.ts";
import type { PodSet } from "../pods/pod-set.ts";
import { issueToken } from "../pods/pod.ts";
import { and, isKnown, type Truth } from "../truth.ts";
import { type Backend, backendOf, backendProbes, knownService } from "./backend.ts";
import { type Caught, caught } from "./caught.ts";
import type { Peer } from "./peers.ts";

/** A backend in the cluster, with the webhooks that fail closed while it is down, on what any backend needs. */
export interface GatedBackend extends Backend {
  gates: Peer[];
}

/** A webhook keeps a backend from coming back. */
export interface Edge {
  gate: Peer;
  to: GatedBackend;
  hit: Caught;
  truth: Truth;
}

/** An opt-in that selects more backends than this is not worth looking up. */
const FEW = 32;
const UNRESOLVED_VALUE = "?";
const ANY_POD = { objectSelector: [], conditions: [] };

/** Which backends wait for which. There may be an edge for every pair, so each is worked out only when asked for. */
export class BackendGraph {
  readonly backends: GatedBackend[];
  readonly #byLabel = new Map<string, Set<GatedBackend>>();

  constructor(peers: Peer[], inventory: Inventory) {
    const closed = peers.filter(({ webhook }) => webhook.failsClosed !== false && knownService(webhook));
    const byBackend = Map.groupBy(closed, ({ webhook }) => backendOf(webhook, inventory));
    this.backends = [...byBackend].flatMap(([backend, served]) => {
      if (!backend) return [];
      // Another backend may need a token, although this one does not.
      const requests = [
        ...backendProbes(backend, ANY_POD).map(({ request }) => request),
        issueToken(backend.namespace),
      ];
      const gates = served.filter(({ webhook }) =>
        requests.some((request) => matchesRules(webhook, request) !== false),
      );
      return gates.length > 0 ? [{ ...backend, gates }] : [];
    });
    for (const [pods, sharing] of Map.groupBy(this.backends, ({ pods }) => pods)) this.#index(pods, sharing);
  }

  edge(gate: Peer, to: GatedBackend): Edge | undefined {
    const hit = caught(backendProbes(to, gate.webhook), (request) => reach(gate.webhook, request));
    return hit && { gate, to, hit, truth: and(gate.webhook.failsClosed, hit.truth) };
  }

  /** The only backends that the gate can catch, where an opt-in leaves few. Undefined where it may catch any. */
  candidates({ webhook }: Peer): GatedBackend[] | undefined {
    const found = [
      ...this.#optIns("namespace", webhook.namespaceSelector),
      ...this.#optIns("object", webhook.objectSelector),
    ];
    const size = (sets: Set<GatedBackend>[]): number => sets.reduce((total, set) => total + set.size, 0);
    const few = found.find((sets) => size(sets) <= FEW);
    return few && [...new Set(few.flatMap((set) => [...set]))];
  }

  #optIns(of: string, selector: Selector): Set<GatedBackend>[][] {
    return selector.filter(isKnown).flatMap(({ key, operator, values }) => {
      if (operator === "NotIn" || operator === "DoesNotExist") return [];
      const byValue = operator === "In" && values.every((value) => isKnown(value));
      const labels = byValue ? [...values, UNRESOLVED_VALUE].map((value) => `${key}=${value}`) : [key];
      return [labels.flatMap((label) => this.#byLabel.get(`${of} ${label}`) ?? [])];
    });
  }

  #index({ pods }: PodSet, sharing: GatedBackend[]): void {
    for (const backend of sharing) {
      this.#add("namespace", backend.namespace.labels, backend);
      for (const { request } of backend.others) this.#add("object", request.labels?.object, backend);
    }
    // One more than a few is enough to show that a label is not worth looking up.
    for (const backend of sharing.slice(0, FEW + 1))
      for (const { labels } of pods) this.#add("object", labels, backend);
  }

  #add(of: string, labels: SeenLabels | undefined, backend: GatedBackend): void {
    for (const [key, value] of labels?.known ?? []) {
      for (const label of [`${of} ${key}`, `${of} ${key}=${isKnown(value) ? value : UNRESOLVED_VALUE}`]) {
        this.#byLabel.set(label, (this.#byLabel.get(label) ?? new Set<GatedBackend>()).add(backend));
      }
    }
  }
}
