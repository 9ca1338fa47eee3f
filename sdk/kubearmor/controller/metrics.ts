/** Prometheus's text format, for a handful of series. A client library would be larger than the controller. */
import { FITNESSES } from "../injection/fitness.ts";
import type { NodeIndex } from "../injection/node-index.ts";
import type { Kind, Outcome } from "./review.ts";

const PREFIX = "kubearmor_controller_";
const BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, Infinity];

/** What follows the metric's name, and the value. */
type Sample = [string, number];

function family(name: string, type: string, help: string, samples: Sample[]): string {
  const lines = samples.map(([rest, value]) => `${name}${rest} ${value}\n`);
  return `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${lines.join("")}`;
}

const add = <Key>(counts: Map<Key, number>, key: Key): unknown => counts.set(key, (counts.get(key) ?? 0) + 1);

export class Metrics {
  readonly #decisions = new Map<string, number>();
  readonly #refusals = new Map<string, number>();
  readonly #durations = new Map<Kind, { sum: number; counts: Map<number | undefined, number> }>();

  decided(kind: Kind, outcome: Outcome, seconds: number): void {
    add(this.#decisions, `{kind="${kind}",outcome="${outcome}"}`);
    const histogram = this.#durations.get(kind) ?? { sum: 0, counts: new Map<number, number>() };
    this.#durations.set(kind, histogram);
    histogram.sum += seconds;
    const bucket = BUCKETS.find((limit) => seconds <= limit);
    add(histogram.counts, bucket);
  }

  refused(status: number): void {
    add(this.#refusals, `{code="${status}"}`);
  }

  render(nodes: NodeIndex | undefined, certificateExpiry: number, stranded: number): string {
    const groups = nodes?.groups() ?? [];
    const byFitness = FITNESSES.map((fitness): Sample => {
      const sizes = groups.filter((group) => group.fitness === fitness).map(({ size }) => size);
      return [`{state="${fitness}"}`, sizes.reduce((sum, size) => sum + size, 0)];
    });
    return [
      family(`${PREFIX}decisions_total`, "counter", "Reviews answered, by outcome.", [...this.#decisions]),
      family(`${PREFIX}review_duration_seconds`, "histogram", "From a request to its answer.", this.#histograms()),
      family(`${PREFIX}refused_requests_total`, "counter", "Requests that were no review.", [...this.#refusals]),
      family(`${PREFIX}nodes`, "gauge", "Nodes, by whether they could load a profile.", byFitness),
      family(`${PREFIX}stranded_nodes`, "gauge", "Nodes that have kept the startup taint for too long.", [
        ["", stranded],
      ]),
      family(`${PREFIX}ready`, "gauge", "1 while the nodes are known.", [["", nodes ? 1 : 0]]),
      family(`${PREFIX}certificate_expiry_timestamp_seconds`, "gauge", "When the served certificate expires.", [
        ["", certificateExpiry / 1000],
      ]),
      family("process_resident_memory_bytes", "gauge", "Resident memory.", [["", process.memoryUsage.rss()]]),
    ].join("");
  }

  #histograms(): Sample[] {
    return [...this.#durations].flatMap(([kind, { sum, counts }]) => {
      let total = 0;
      const buckets = BUCKETS.map((limit): Sample => {
        total += counts.get(limit) ?? 0;
        return [`_bucket{kind="${kind}",le="${limit === Infinity ? "+Inf" : limit}"}`, total];
      });
      return [...buckets, [`_sum{kind="${kind}"}`, sum], [`_count{kind="${kind}"}`, total]] satisfies Sample[];
    });
  }
}
