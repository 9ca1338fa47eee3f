/** What a kind of change tells the engine. Most kinds need neither interface: see ./steps.ts. */
import type { Pace } from "../model/pace.ts";
import type { Stop } from "../model/reasons.ts";
import type { Report, WorkloadReport } from "../model/report.ts";
import type { ChangeId } from "../model/wave.ts";
import type { Format, RunRecord, StoredRun } from "./record/record.ts";
import type { Stage } from "./scheduler.ts";

/** One change, as the caller asks for it now. */
export interface Change<R extends RunRecord = RunRecord> {
  /** Stored in the record. The first kind of change was stored with none. */
  kind?: string;
  /** What a wave in `after` must be of. */
  id?: ChangeId;
  /** The same of a recorded run, if its record tells. */
  idIn?(record: R): ChangeId;
  pace: Pace;
  stageNames: readonly string[];
  format: Format<R>;
  /** As the record keeps them, with no secret. Other `triggers` make another change, which begins afresh. */
  settings: R["policy"];
  /** What else differs from the recorded run. */
  compare?(stored: StoredRun<R>): Difference;
  /** Adds this kind's own keys to the record with which a run starts. */
  completeRecord(record: RunRecord, stored: StoredRun<R> | undefined, serverTime: string): R;
}

export interface Difference {
  /** A new run begins, but only once a halt is lifted. */
  hasNewGoal?: boolean;
  /** A run that was complete has more to do. */
  asksForMore?: boolean;
  /** It leaves out all that failed, which lifts the halt. */
  avoidsFailures?: boolean;
}

/** What a live run does. */
export interface Work {
  /** Takes up what earlier parts of this run left: what was in flight, and what they were watching. */
  resume?(): Promise<void>;
  /** Checks, and plans. Each stage is asked for once the one before it has been baked. A stop may cut it short. */
  plan(): Promise<Iterable<Stage> | Stop>;
  /** What its unfinished steps and rollbacks wait for; undefined when there are none. The run outlasts them. */
  unsettled(): string | undefined;
  /** Whether anything that it changed is still there to be watched. */
  isWatching(): boolean;
  /** Reads afresh what it watches, as a watch can die silently. Names something of which the watch is behind. */
  readAfresh(): Promise<string | undefined>;
  /** Names something that has been in doubt since `at` or longer. */
  unconfirmed(at: number): string | undefined;
  /** Stops watching, and gives each outcome by key. */
  end(): { workloads: ReadonlyMap<string, WorkloadReport>; notes?: Report["notes"] };
  /** Gives back what it holds, however the run ended, while it may still write. It never rejects. */
  release?(): Promise<void>;
}
