import { Gauge, Registry } from "@prometheus-io/client";
import { log } from "../kubearmor/controller/log.ts";
import type { Cluster } from "../model/cluster.ts";
import { messageOf } from "../model/errors.ts";
import { type NewGauge, type Source, SOURCES } from "./sources.ts";

const gaugesIn =
  (registry: Registry): NewGauge =>
  (name, help, ...labelNames) =>
    new Gauge({ name: `kubearmor_${name}`, help, labelNames, registers: [registry] });

/** Keeps each source's last count. One that could not be read has no series at all, so that nothing passes for zero. */
export class Monitor {
  readonly #cluster: Cluster;
  readonly #counts = new Map<string, Registry>();
  readonly #own = new Registry();
  readonly #up = gaugesIn(this.#own)("monitor_up", "1 if the last reading of this source succeeded.", "source");

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    for (const source of Object.keys(SOURCES)) this.#up.set({ source }, 0);
  }

  /** It never rejects. */
  async count(): Promise<void> {
    await Promise.all(Object.entries(SOURCES).map(([name, source]) => this.#read(name, source)));
  }

  /** It asks nothing of the cluster, so no number of scrapes loads the API server. */
  render(): Promise<string> {
    return Registry.merge([this.#own, ...this.#counts.values()]).metrics();
  }

  async #read(source: string, count: Source): Promise<void> {
    const registry = new Registry();
    try {
      await count(this.#cluster, gaugesIn(registry));
      this.#counts.set(source, registry);
    } catch (error) {
      this.#counts.delete(source);
      log("error", "cannot read a source, so its series are left out", { source, error: messageOf(error) });
    }
    this.#up.set({ source }, Number(this.#counts.has(source)));
  }
}
