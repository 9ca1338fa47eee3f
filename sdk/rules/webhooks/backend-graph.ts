import { cached } from "../../model/cached.ts";
import { matchesRules, reach } from "../admission/match.ts";
import type { SeenLabels, Selector } from "../admission/selector.ts";
import type { Inventory } from "../inventory.ts";
import type { PodSet } from "../pods/pod-set.ts";
import { issueToken } from "../pods/pod.ts";
import { and, isKnown, type Truth } from "../truth.ts";
import { type Backend, backendOf, backendProbes, knownService } from "./backend.ts";
import { type Caught, caught } from "./caught.ts";
import type { Peer } from "./peers.ts";

/**
 * A backend in the cluster, and those of its webhooks that fail closed and have rules for a request that backends need.
 */
export interface GraphNode extends Backend {
  blockers: Peer[];
}

/** A webhook keeps a backend from coming back. */
export interface Edge {
  blocker: Peer;
  to: GraphNode;
  hit: Caught;
  truth: Truth;
}

/** The index by label is used only for a selector that leaves at most this many backends. */
const FEW = 32;
const UNRESOLVED_VALUE = "?";
const ANY_POD = { objectSelector: [], conditions: [] };

/** Which backends wait for which. There may be an edge for every pair, so each is worked out only when asked for. */
export class BackendGraph {
  readonly backends: GraphNode[];
  readonly #byLabel = new Map<string, Set<GraphNode>>();

  constructor(peers: Peer[], inventory: Inventory) {
    const closed = peers.filter(({ webhook }) => webhook.failsClosed !== false && knownService(webhook));
    const byBackend = Map.groupBy(closed, ({ webhook }) => backendOf(webhook, inventory));
    this.backends = [...byBackend].flatMap(([backend, served]) => {
      if (!backend) return [];
      // The token request is always included, since another backend may need one even if this one does not.
      const requests = [
        ...backendProbes(backend, ANY_POD).map(({ request }) => request),
        issueToken(backend.namespace),
      ];
      const blockers = served.filter(({ webhook }) =>
        requests.some((request) => matchesRules(webhook, request) !== false),
      );
      return blockers.length > 0 ? [{ ...backend, blockers }] : [];
    });
    for (const [pods, sharing] of Map.groupBy(this.backends, ({ pods }) => pods)) this.#index(pods, sharing);
  }

  edge(blocker: Peer, to: GraphNode): Edge | undefined {
    const hit = caught(backendProbes(to, blocker.webhook), (request) => reach(blocker.webhook, request));
    return hit && { blocker, to, hit, truth: and(blocker.webhook.failsClosed, hit.truth) };
  }

  /** The only backends that the blocker can catch, where an opt-in leaves few. Undefined where it may catch any. */
  candidates({ webhook }: Peer): GraphNode[] | undefined {
    const found = [
      ...this.#optIns("namespace", webhook.namespaceSelector),
      ...this.#optIns("object", webhook.objectSelector),
    ];
    const size = (sets: Set<GraphNode>[]): number => sets.reduce((total, set) => total + set.size, 0);
    const few = found.find((sets) => size(sets) <= FEW);
    return few && [...new Set(few.flatMap((set) => [...set]))];
  }

  #optIns(of: string, selector: Selector): Set<GraphNode>[][] {
    return selector.filter(isKnown).flatMap(({ key, operator, values }) => {
      if (operator === "NotIn" || operator === "DoesNotExist") return [];
      const byValue = operator === "In" && values.every((value) => isKnown(value));
      const labels = byValue ? [...values, UNRESOLVED_VALUE].map((value) => `${key}=${value}`) : [key];
      return [labels.flatMap((label) => this.#byLabel.get(`${of} ${label}`) ?? [])];
    });
  }

  #index({ pods }: PodSet, sharing: GraphNode[]): void {
    for (const backend of sharing) {
      this.#add("namespace", backend.namespace.labels, backend);
      for (const { request } of backend.others) this.#add("object", request.labels?.object, backend);
    }
    // These backends share their pods. FEW + 1 of them are enough for `candidates` to give up on a label.
    for (const backend of sharing.slice(0, FEW + 1))
      for (const { labels } of pods) this.#add("object", labels, backend);
  }

  #add(of: string, labels: SeenLabels | undefined, backend: GraphNode): void {
    for (const [key, value] of labels?.known ?? []) {
      for (const label of [`${of} ${key}`, `${of} ${key}=${isKnown(value) ? value : UNRESOLVED_VALUE}`]) {
        cached(this.#byLabel, label, () => new Set()).add(backend);
      }
    }
  }
}
