import { gzipSync } from "node:zlib";
import { coalesced } from "../../model/async.ts";
import type { Clock } from "../../model/clock.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { SECOND, tenths } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import { RECORD_LABEL } from "../../model/names.ts";
import type { Baselines } from "./baselines.ts";
import { encodeRecord } from "./encoding.ts";
import type { Ending, History, RunRecord, StoredRun } from "./record.ts";
import { countsAfter, without } from "./transitions.ts";

const MOST_ENDED = 3000;
const MOST_SAMPLES = 15_000;
/** Of the object's 1 MiB; the rest is for what is in flight. */
const MOST_HISTORY_BYTES = 200_000;
const LAZY_SAVE = 5 * SECOND;
/** Times are recorded in tenths of a second. */
const ROUNDING = SECOND / 20;

type Start<R extends RunRecord> = Omit<StoredRun<R>, "requests"> & { exists: boolean; serverTime: number };

/** A live run's record. It changes only through these methods, each of which is saved soon; `save` is for now. */
export class RecordWriter<R extends RunRecord = RunRecord> {
  readonly #cluster: Cluster;
  readonly #clock: Clock;
  readonly #ref: StoredRun["ref"];
  readonly #history: History<R>;
  /** The keys that have an ending. Few end twice, so the history is seldom searched. */
  readonly #ended: Set<string>;
  /** Where the record's `startedAt` lies on this machine's clock. */
  readonly #origin: number;
  #record: R;
  #baselines?: Baselines;
  /** They are large and seldom change, so a write carries them only when they differ from these. */
  #storedBaselines?: Baselines | null = null;
  #exists: boolean;
  #closed = false;
  #unsavedEndings = Infinity;
  #answered: Record<string, null> = {};
  #cancelLazySave?: () => void;

  constructor({ cluster, clock }: { cluster: Cluster; clock: Clock }, start: Start<R>) {
    this.#cluster = cluster;
    this.#clock = clock;
    this.#ref = start.ref;
    this.#record = start.record;
    this.#history = start.history;
    this.#ended = new Set(start.history.ended.map(({ workload }) => workload));
    this.#baselines = start.baselines;
    this.#exists = start.exists;
    // A fresh run starts on the server's next second, a moment from now.
    this.#origin = clock.now() - Math.max(0, start.serverTime - Date.parse(start.record.startedAt));
  }

  get view(): Readonly<R> {
    return this.#record;
  }

  /** Of every part of this run, oldest first. */
  get endings(): readonly Ending<R>[] {
    return this.#history.ended;
  }

  get baselines(): Baselines | undefined {
    return this.#baselines;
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

  update(change: Partial<R> | Partial<RunRecord>): void {
    this.#record = { ...this.#record, ...change };
    // The next step's first write usually carries it along.
    if (this.#closed) return;
    this.#cancelLazySave ??= this.#clock.after(LAZY_SAVE, () => void this.save().catch(() => undefined));
  }

  setState({ state, reason, detail }: Pick<RunRecord, "state" | "reason" | "detail">): void {
    this.update({ state, reason, detail });
  }

  setInFlight(key: string, entry: R["inFlight"][string] | undefined): void {
    const { inFlight } = this.#record;
    this.update({ inFlight: entry ? { ...inFlight, [key]: entry } : without(inFlight, key) });
  }

  setBaselines(baselines: Baselines): void {
    this.#baselines = baselines;
    this.update({});
  }

  noteEnding(ending: Ending<R>, failure?: R["failed"][string]): void {
    const { inFlight, failed } = this.#record;
    const key = ending.workload;
    const earlier = this.#ended.has(key) ? this.endings.findLast(({ workload }) => workload === key) : undefined;
    this.#ended.add(key);
    this.update({
      inFlight: without(inFlight, key),
      takenByStage: countsAfter(this.#record, ending, earlier),
      failed: failure ? { ...failed, [key]: failure } : failed,
    });
    // Steps that keep a memo come in thousands, and each memo has all that the last one had.
    if (earlier && ending.memo) this.#history.ended.splice(this.endings.lastIndexOf(earlier), 1);
    this.#unsavedEndings += 1;
    if (this.#history.ended.push(ending) <= MOST_ENDED) return;
    dropEndings(this.#history, MOST_ENDED / 10);
    this.#unsavedEndings = Infinity;
  }

  noteBudget(budget: string, ready: number, minimum: number): void {
    const { samples } = this.#history;
    if (samples.push([budget, this.elapsed(), ready, minimum]) <= MOST_SAMPLES) return;
    samples.splice(0, MOST_SAMPLES / 10);
    this.#history.truncated = true;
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
      this.#storedBaselines = null;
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
    const { text, packed } = encodeRecord({ ...this.#record, recent });
    const binaryData: Record<string, string | null> = withHistory ? { history: compress(this.#history) } : {};
    if (packed ?? this.#exists) binaryData.packedRecord = packed ?? null;
    if (this.#baselines !== this.#storedBaselines && (this.#baselines ?? this.#exists)) {
      binaryData.baselines = this.#baselines ? gzipSync(JSON.stringify(this.#baselines)).toString("base64") : null;
    }
    this.#storedBaselines = this.#baselines;
    return { data: { record: text }, binaryData };
  }
}

function compress(history: History): string {
  for (;;) {
    const bytes = gzipSync(JSON.stringify(history));
    if (bytes.length <= MOST_HISTORY_BYTES) return bytes.toString("base64");
    history.samples.splice(0, Math.ceil(history.samples.length / 4));
    dropEndings(history, history.ended.length / 4);
  }
}

/** A later run watches each step whose last ending says so. The other steps' endings therefore go first, oldest first. */
function dropEndings(history: History, count: number): void {
  const steps = [...Map.groupBy(history.ended, ({ workload }) => workload).values()];
  const { watched = [], settled = [] } = Object.groupBy(steps, (own) => (own.at(-1)?.watch ? "watched" : "settled"));
  const dropped = new Set<Ending>();
  for (const own of [...settled, ...watched]) {
    if (dropped.size >= count) break;
    for (const ending of own) dropped.add(ending);
  }
  history.ended = history.ended.filter((ending) => !dropped.has(ending));
  history.truncated = true;
}
