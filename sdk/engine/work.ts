import type { Report, WorkloadReport } from "../model/report.ts";
import type { Stage } from "./scheduler.ts";

/** What one kind of run does: replacing pods, or rolling a security policy out. */
export interface Work {
  /** Takes up what earlier parts of this run left: what was in flight, and what they were watching. */
  resume(): Promise<void>;
  /** Checks, and plans. Each stage is asked for once the one before it has been baked. */
  plan(): Promise<Iterable<Stage>>;
  /** What its unfinished steps and rollbacks wait for; undefined when there are none. The run outlasts them. */
  unsettled(): string | undefined;
  /** Whether anything that it changed is still there to be watched. */
  isWatching(): boolean;
  /** Reads afresh what it watches, as a watch can die silently. Of what was there `at`, names one that is not yet seen well. */
  unconfirmed(at: number): Promise<string | undefined>;
  /** Stops watching, and gives each outcome by key. */
  end(): { workloads: ReadonlyMap<string, WorkloadReport>; notes?: Report["notes"] };
}
