import type { Webhook } from "../admission/webhook.ts";
import type { Inventory } from "../inventory.ts";
import { and, type Truth } from "../truth.ts";
import { BackendGraph, type Edge, type GraphNode } from "./backend-graph.ts";
import type { Peer } from "./peers.ts";

/** The most edges that one finding shows of a ring, and the most rings that it ends. */
export const MOST_SHOWN = 8;

/** Edges tried in one search. A real cluster needs a few hundred, and the limit keeps any other input linear. */
const triesFor = (blockers: number): number => 10_000 + 2 * MOST_SHOWN * blockers;

/** The rings that one webhook closes. */
export interface Rings {
  /** The shortest of them, from this webhook on, up to MOST_SHOWN edges. */
  edges: Edge[];
  length: number;
  truth: Truth;
  /** This webhook's edge in each of them. */
  closing: Edge[];
}

interface Step {
  backend: GraphNode;
  /** What led here from the step before. */
  via?: Edge;
  /** The latest doubt on the way here. */
  truth: Truth;
  onward: Iterator<Edge, void>;
}

/**
 * A depth-first search. An edge back to a backend on the current path closes a ring, and without all such edges no ring
 * is left. So each ring is reported on one of its webhooks, where one edit ends it.
 */
class Search {
  readonly found = new Map<Webhook, Rings>();
  tries: number;
  readonly #graph: BackendGraph;
  readonly #follows: (edge: Edge) => boolean;
  readonly #unvisited: Set<GraphNode>;
  readonly #path: Step[] = [];
  readonly #depths = new Map<GraphNode, number>();

  constructor(graph: BackendGraph, follows: (edge: Edge) => boolean) {
    this.#graph = graph;
    this.#follows = follows;
    this.#unvisited = new Set(graph.backends);
    this.tries = triesFor(graph.backends.flatMap(({ blockers }) => blockers).length);
    for (const root of this.#unvisited) this.#explore(root);
  }

  #explore(root: GraphNode): void {
    this.#enter(root);
    for (let step = this.#path.at(-1); step; step = this.#path.at(-1)) {
      const { value: edge } = step.onward.next();
      if (edge) {
        this.#enter(edge.to, edge);
      } else {
        this.#depths.delete(step.backend);
        this.#path.pop();
      }
    }
  }

  #enter(backend: GraphNode, via?: Edge): void {
    this.#unvisited.delete(backend);
    const truth = and(via?.truth ?? true, this.#path.at(-1)?.truth ?? true);
    this.#path.push({ backend, via, truth, onward: this.#onward(backend) });
    for (const blocker of backend.blockers) this.#close(blocker, truth);
    this.#depths.set(backend, this.#path.length - 1);
  }

  #close(blocker: Peer, truth: Truth): void {
    const closing = this.#edges(blocker, this.#ancestors(blocker)).take(MOST_SHOWN).toArray();
    const [first] = closing;
    if (!first) return;
    const start = (this.#depths.get(first.to) ?? 0) + 1;
    const rest = this.#path.slice(start, start + MOST_SHOWN - 1).flatMap(({ via }) => via ?? []);
    const length = this.#path.length - start + 1;
    this.found.set(blocker.webhook, { edges: [first, ...rest], length, truth: and(first.truth, truth), closing });
  }

  /** The backends on the current path that the webhook may catch, the nearest first. */
  *#ancestors(blocker: Peer): Generator<GraphNode> {
    const depth = (backend: GraphNode): number => this.#depths.get(backend) ?? -1;
    const candidates = this.#graph.candidates(blocker);
    if (candidates)
      return yield* candidates.filter((backend) => depth(backend) >= 0).sort((a, b) => depth(b) - depth(a));
    for (let index = this.#path.length - 2; index >= 0; index--) yield (this.#path[index] as Step).backend;
  }

  *#onward({ blockers }: GraphNode): Generator<Edge, void> {
    for (const blocker of blockers)
      yield* this.#edges(blocker, this.#stillUnvisited(this.#graph.candidates(blocker) ?? this.#unvisited));
  }

  *#stillUnvisited(backends: Iterable<GraphNode>): Generator<GraphNode> {
    for (const backend of backends) if (this.#unvisited.has(backend)) yield backend;
  }

  *#edges(blocker: Peer, backends: Iterable<GraphNode>): Generator<Edge, void> {
    for (const backend of backends) {
      if (this.tries-- <= 0) return;
      const edge = this.#graph.edge(blocker, backend);
      if (edge && this.#follows(edge)) yield edge;
    }
  }
}

export interface RingReport {
  byWebhook: Map<Webhook, Rings>;
  /** Set if the search was cut short: the first webhook that it covers, so that this is said once. */
  unfinished?: Webhook;
}

/** The certain rings first, and then those that remain possible once these are ended. */
export function findRings(peers: Peer[], inventory: Inventory): RingReport {
  const graph = new BackendGraph(peers, inventory);
  const certain = new Search(graph, ({ truth }) => truth === true);
  const possible = new Search(graph, ({ blocker }) => !certain.found.has(blocker.webhook));
  const cutShort = certain.tries < 0 || (possible.tries < 0 && certain.found.size === 0);
  return {
    byWebhook: new Map([...possible.found, ...certain.found]),
    unfinished: cutShort ? graph.backends[0]?.blockers[0]?.webhook : undefined,
  };
}
