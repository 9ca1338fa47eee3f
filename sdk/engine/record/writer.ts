import { gzipSync } from "node:zlib";
import type { Clock } from "../../model/clock.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import { RECORD_LABEL } from "../../model/names.ts";
import { tenths } from "../../restart/plan/schedule.ts";
import { coalesced } from "../../model/async.ts";
import { encodeRecord } from "./encoding.ts";
import type { Ending, Entry, History, RunRecord } from "./record.ts";
import type { StoredRun } from "./store.ts";
import { afterEnding, without, type Rollback } from "./transitions.ts";

const MOST_ENDED = 3000;
const MOST_SAMPLES = 15_000;
/** Of the object's 1 MiB; the rest is for what is in flight. */
const MOST_HISTORY_BYTES = 200_000;
const LAZY_SAVE = 5 * SECOND;
/** Times are recorded in tenths of a second. */
const ROUNDING = SECOND / 20;

type Start = Omit<StoredRun, "requests"> & { exists: boolean; serverTime: number };

interface TaskNote {
  stage: string;
  outcome: "restarted" | "failed";
  startedAt: number;
  detail?: string;
  rolledBack?: boolean;
}

/** A live run's record. It changes only through these methods, each of which is saved soon; `save` is for now. */
export class RecordWriter {
  readonly #cluster: Cluster;
  readonly #clock: Clock;
  readonly #ref: Start["ref"];
  readonly #history: History;
  /** Where the record's `startedAt` lies on this machine's clock. */
  readonly #origin: number;
  #record: RunRecord;
  #exists: boolean;
  #closed = false;
  #unsavedEndings = Infinity;
  #answered: Record<string, null> = {};
  #cancelLazySave?: () => void;

  constructor({ cluster, clock }: { cluster: Cluster; clock: Clock }, start: Start) {
    this.#cluster = cluster;
    this.#clock = clock;
    this.#ref = start.ref;
    this.#record = start.record;
    this.#history = start.history;
    this.#exists = start.exists;
    // A fresh run starts on the server's next second, a moment from now.
    this.#origin = clock.now() - Math.max(0, start.serverTime - Date.parse(start.record.startedAt));
  }

  get view(): Readonly<RunRecord> {
    return this.#record;
  }

  /** Of every part of this run, oldest first. */
  get endings(): readonly Ending[] {
    return this.#history.ended;
  }

  /** Seconds since the run first began. */
  elapsed(): number {
    return tenths((this.#clock.now() - this.#origin) / SECOND);
  }

  /** The inverse of `elapsed`, rounded up. */
  timeOf(seconds: number): number {
    return this.#origin + seconds * SECOND + ROUNDING;
  }

  /** When the run, or this stage of it, last finished something that it then had to watch. */
  lastChange(stage?: string): { at: number; stage: string } | undefined {
    const last = this.endings.findLast((each) => each.watch && (stage ?? each.stage) === each.stage);
    return last?.span && { at: this.timeOf(last.span[1]), stage: last.stage };
  }

  setState({ state, reason, detail }: Pick<RunRecord, "state" | "reason" | "detail">): void {
    this.#change({ state, reason, detail });
  }

  setInFlight(key: string, entry: Entry | undefined): void {
    const { inFlight } = this.#record;
    this.#change({ inFlight: entry ? { ...inFlight, [key]: entry } : without(inFlight, key) });
  }

  /** An opt-out is about to replace this value in the workload's template. */
  noteOverwritten(key: string, value: string): void {
    this.#change({ overwritten: { ...this.#record.overwritten, [key]: value } });
  }

  noteExemptionsLifted(): void {
    if (this.#record.retrying.length > 0) this.#change({ retrying: [] });
  }

  /** If the run is killed before this is saved, the workload is soaked again. */
  noteEnding(ending: Ending, rollback?: Rollback): void {
    const earlier = this.endings.findLast(({ workload }) => workload === ending.workload);
    this.#change(afterEnding(this.#record, { ending, earlier, rollback }));
    this.#append(this.#history.ended, ending, MOST_ENDED);
    this.#unsavedEndings += 1;
  }

  /** The format asks for a method and a count of pods, which mean nothing here. */
  noteTask(key: string, { stage, outcome, startedAt, detail, rolledBack = false }: TaskNote): void {
    const result = outcome === "failed" ? { reason: "task-failed", detail } : { watch: {} };
    const span: Ending["span"] = [startedAt, this.elapsed()];
    const ending = { workload: key, outcome, stage, method: "evict" as const, pods: 0, span, ...result };
    this.noteEnding(ending, { rolledBack, staysSkipped: false });
  }

  /** Stores a run of tasks' own small state, which lasts until a new run begins. */
  keep(notes: unknown): Promise<void> {
    this.#change({ notes });
    return this.save();
  }

  noteBudget(budget: string, ready: number, minimum: number): void {
    this.#append(this.#history.samples, [budget, this.elapsed(), ready, minimum], MOST_SAMPLES);
  }

  /** Resolves once the record, as it is now, is stored. Writes that pile up go as one. */
  readonly save = coalesced(() => this.#write());

  /** Saves with all of the history, and removes the requests that have been acted on. */
  saveAnswering(...requests: string[]): Promise<void> {
    this.#answered = Object.fromEntries(requests.map((key) => [key, null]));
    this.#unsavedEndings = Infinity;
    return this.save();
  }

  close(): void {
    this.#closed = true;
    this.#cancelLazySave?.();
  }

  #change(change: Partial<RunRecord>): void {
    this.#record = { ...this.#record, ...change };
    // The next workload's first write usually carries it along.
    if (this.#closed) return;
    this.#cancelLazySave ??= this.#clock.after(LAZY_SAVE, () => void this.save().catch(() => undefined));
  }

  #append<T>(list: T[], item: T, most: number): void {
    if (list.push(item) <= most) return;
    list.splice(0, most / 10);
    this.#history.truncated = true;
  }

  async #write(): Promise<void> {
    this.#cancelLazySave?.();
    this.#cancelLazySave = undefined;
    const answered = this.#answered;
    this.#answered = {};
    const { data, binaryData } = this.#contents();
    try {
      if (this.#exists) {
        await this.#cluster.patch(RESOURCES.ConfigMap, this.#ref, { data: { ...data, ...answered }, binaryData });
      } else {
        const metadata = { ...this.#ref, labels: { [RECORD_LABEL]: "true" } };
        await this.#cluster.create(RESOURCES.ConfigMap, { metadata, data, binaryData });
        this.#exists = true;
      }
    } catch (error) {
      this.#unsavedEndings = Infinity;
      // Somebody deleted the record in mid-run, or our own first attempt did create it.
      if (!isApiError(error, this.#exists ? 404 : 409)) throw error;
      this.#exists = !this.#exists;
      await this.#write();
    }
  }

  /** The history is large, so it goes along only once it has grown by a twentieth. Until then the record has its news. */
  #contents(): { data: object; binaryData?: object } {
    const { ended } = this.#history;
    const withHistory = !this.#exists || this.#unsavedEndings * 20 > ended.length;
    if (withHistory) this.#unsavedEndings = 0;
    const recent = ended.slice(ended.length - this.#unsavedEndings);
    const data = { record: encodeRecord({ ...this.#record, recent }) };
    return { data, binaryData: withHistory ? { history: compress(this.#history) } : undefined };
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
