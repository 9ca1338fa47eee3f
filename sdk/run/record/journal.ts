import { gzipSync } from "node:zlib";
import type { Clock } from "../../model/clock.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import { RECORD_LABEL } from "../../model/names.ts";
import { tenths } from "../../plan/schedule.ts";
import { coalesced } from "../async.ts";
import { encodeRecord } from "./encoding.ts";
import type { StoredRun } from "./store.ts";
import type { History, RunRecord } from "./record.ts";

const MOST_ENDED = 3000;
const MOST_SAMPLES = 15_000;
/** Of the object's 1 MiB; the rest is for what is in flight. */
const MOST_HISTORY_BYTES = 200_000;
const LAZY_SAVE = 5 * SECOND;

/** A live run's record. Writes that pile up go as one. */
export class Journal {
  readonly record: RunRecord;
  private readonly cluster: Cluster;
  private readonly clock: Clock;
  private readonly run: StoredRun;
  /** Where the record's `startedAt` lies on this machine's clock. */
  private readonly origin: number;
  private exists: boolean;
  private unsavedEndings = Infinity;
  private answered: Record<string, null> = {};
  private cancelLazySave?: () => void;

  constructor(cluster: Cluster, clock: Clock, run: StoredRun & { exists: boolean; serverTime: number }) {
    this.cluster = cluster;
    this.clock = clock;
    this.run = run;
    this.record = run.record;
    this.exists = run.exists;
    // A fresh run starts on the server's next second, a moment from now.
    this.origin = clock.now() - Math.max(0, run.serverTime - Date.parse(run.record.startedAt));
  }

  /** Seconds since the run first began. */
  elapsed(): number {
    return tenths((this.clock.now() - this.origin) / SECOND);
  }

  noteEnding(ending: History["ended"][number]): void {
    this.append(this.run.history.ended, ending, MOST_ENDED);
    this.unsavedEndings += 1;
    // The next workload's first write usually carries this along. If we are killed first, it is soaked again.
    this.cancelLazySave ??= this.clock.after(LAZY_SAVE, () => void this.save().catch(() => undefined));
  }

  noteBudget(budget: string, ready: number, minimum: number): void {
    this.append(this.run.history.samples, [budget, this.elapsed(), ready, minimum], MOST_SAMPLES);
  }

  /** Resolves once the record, as it is now, is stored. */
  readonly save = coalesced(() => this.write());

  /** Saves with all of the history, and removes the requests that have been acted on. */
  saveAnswering(...requests: string[]): Promise<void> {
    this.answered = Object.fromEntries(requests.map((key) => [key, null]));
    this.unsavedEndings = Infinity;
    return this.save();
  }

  close(): void {
    this.cancelLazySave?.();
    this.cancelLazySave = undefined;
  }

  private append<T>(list: T[], item: T, most: number): void {
    if (list.push(item) <= most) return;
    list.splice(0, most / 10);
    this.run.history.truncated = true;
  }

  private async write(): Promise<void> {
    this.close();
    const { ref, history } = this.run;
    const { answered } = this;
    this.answered = {};
    // The history is large and the record small, so the history goes along only once it has grown by a twentieth.
    const withHistory = !this.exists || this.unsavedEndings * 20 > history.ended.length;
    if (withHistory) this.unsavedEndings = 0;
    const data = { record: encodeRecord(this.record) };
    const binaryData = withHistory ? { history: compress(history) } : undefined;
    try {
      if (this.exists) {
        await this.cluster.patch(RESOURCES.ConfigMap, ref, { data: { ...data, ...answered }, binaryData });
      } else {
        const metadata = { ...ref, labels: { [RECORD_LABEL]: "true" } };
        await this.cluster.create(RESOURCES.ConfigMap, { metadata, data, binaryData });
        this.exists = true;
      }
    } catch (error) {
      // Somebody deleted the record in mid-run, or our own first attempt did create it.
      if (!isApiError(error, this.exists ? 404 : 409)) throw error;
      this.exists = !this.exists;
      await this.write();
    }
  }
}

function compress(history: History): string {
  for (;;) {
    const bytes = gzipSync(JSON.stringify(history));
    if (bytes.length <= MOST_HISTORY_BYTES) return bytes.toString("base64");
    for (const list of [history.ended, history.samples]) list.splice(0, Math.ceil(list.length / 4));
    history.truncated = true;
  }
}
