import { Counter, Gauge, Histogram, Registry } from "@prometheus-io/client";
import { SECOND } from "../../model/duration.ts";
import { FITNESSES } from "../injection/fitness.ts";
import type { NodeIndex } from "../injection/node-index.ts";
import type { Kind, Outcome } from "./review.ts";

const BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5];

export class Metrics {
  readonly #registry = new Registry();
  readonly #decisions = new Counter(this.#named("decisions_total", "Reviews answered, by outcome.", "kind", "outcome"));
  readonly #refusals = new Counter(this.#named("refused_requests_total", "Requests that were no review.", "code"));
  readonly #durations = new Histogram({
    ...this.#named("review_duration_seconds", "From a request to its answer.", "kind"),
    buckets: BUCKETS,
  });
  readonly #nodes = new Gauge(this.#named("nodes", "Nodes, by whether they could load a profile.", "state"));
  readonly #stranded = new Gauge(this.#named("stranded_nodes", "Nodes that have kept the startup taint for too long."));
  readonly #ready = new Gauge(this.#named("ready", "1 while the nodes are known."));
  readonly #expiry = new Gauge(
    this.#named("certificate_expiry_timestamp_seconds", "When the served certificate expires."),
  );
  readonly #memory = new Gauge({
    name: "process_resident_memory_bytes",
    help: "Resident memory.",
    registers: [this.#registry],
  });

  decided(kind: Kind, outcome: Outcome, seconds: number): void {
    this.#decisions.inc({ kind, outcome });
    this.#durations.observe({ kind }, seconds);
  }

  refused(status: number): void {
    this.#refusals.inc({ code: status });
  }

  /** While the nodes are not known, they are not counted, and neither are the stranded ones. */
  render(nodes: NodeIndex | undefined, certificateExpiry: number, stranded: number): Promise<string> {
    this.#nodes.reset();
    this.#stranded.remove();
    if (nodes) {
      for (const state of FITNESSES) this.#nodes.set({ state }, 0);
      for (const { fitness, size } of nodes.groups()) this.#nodes.inc({ state: fitness }, size);
      this.#stranded.set(stranded);
    }
    this.#ready.set(nodes ? 1 : 0);
    this.#expiry.set(certificateExpiry / SECOND);
    this.#memory.set(process.memoryUsage.rss());
    return this.#registry.metrics();
  }

  #named(name: string, help: string, ...labelNames: string[]) {
    return { name: `kubearmor_controller_${name}`, help, labelNames, registers: [this.#registry] };
  }
}
