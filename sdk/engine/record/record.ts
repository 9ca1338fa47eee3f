/**
 * The part of the run record that every kind of change has. A kind may extend these schemas. A field that is added must
 * be optional, since the records of earlier releases lack it.
 */
import { z } from "zod";
import { paceFields } from "../../model/pace.ts";
import type { Baselines } from "./baselines.ts";
import { storedSettings, triggers } from "./stored-settings.ts";

export const RECORD_VERSION = 1;

/** The outcome of a step that was done. Records and reports have used this word since the first kind of change. */
export const DONE = "restarted";

/** By a name that the user chose. It is read as entries, since a record schema would drop "__proto__". */
const counts = z
  .preprocess(
    (value) => (typeof value === "object" && value !== null ? Object.entries(value) : value),
    // Release 0.1.0 stored text for a stage named like a member of Object.
    z.array(z.tuple([z.string(), z.number().catch(1)])),
  )
  .transform((pairs) => Object.fromEntries(pairs));

const cause = z.object({ reason: z.string(), detail: z.string() });

export const failure = cause.extend({ stage: z.string(), rolledBack: z.boolean() });

/** How one turn of a step ended. */
export const ending = z.object({
  /** The step's key. */
  workload: z.string(),
  outcome: z.enum(["planned", DONE, "current", "skipped", "failed"]),
  stage: z.string(),
  reason: z.string().optional(),
  detail: z.string().optional(),
  /** Seconds from the record's `startedAt`. */
  span: z.tuple([z.number(), z.number()]).optional(),
  /** Present if the step came into force at the end of `span`. A bake counts from there, and later runs go on watching. */
  watch: z.looseObject({}).optional(),
  /** What the step itself must remember. */
  memo: z.unknown().optional(),
});

export const runRecord = z.object({
  version: z.literal(RECORD_VERSION),
  name: z.string(),
  kind: z.string().optional(),
  /** A change's own small state, which lasts until a new run begins. */
  notes: z.unknown().optional(),
  /** The change's settings. */
  policy: storedSettings({ ...paceFields, triggers }),
  startedAt: z.string(),
  /** "running" is also what a killed run leaves. */
  state: z.enum(["running", "complete", "paused", "halted"]),
  reason: z.string().optional(),
  detail: z.string().optional(),
  takenByStage: counts,
  /** By key, the steps that must be settled even while a pause or a halt holds. One with `harm` is being undone. */
  inFlight: z.record(z.string(), z.object({ stage: z.string(), harm: cause.optional() })),
  /** By key. */
  failed: z.record(z.string(), failure),
  /** Only in storage: the endings that the history, which is saved less often, still lacks. */
  recent: z.array(ending).optional(),
});

export type RunRecord = z.output<typeof runRecord>;
export type Ending<R extends RunRecord = RunRecord> = NonNullable<R["recent"]>[number];

/** How one kind of change reads its records. */
export interface Format<R extends RunRecord = RunRecord> {
  record: z.ZodType<R>;
  ending: z.ZodType<Ending<R>>;
}

export const COMMON_FORMAT: Format = { record: runRecord, ending };

/** What `status` shows of the past, and what a later part of the run goes on watching. It is bounded. */
export interface History<R extends RunRecord = RunRecord> {
  ended: Ending<R>[];
  samples: [budget: string, at: number, ready: number, minimum: number][];
  truncated?: boolean;
}

/** What the command line has asked for. Each has a key of its own, so that asking never collides with a live run. */
export interface Requests {
  pause: boolean;
  resume: boolean;
  retry: string[];
}

export interface RecordRef {
  namespace: string;
  name: string;
}

export interface StoredRun<R extends RunRecord = RunRecord> {
  ref: RecordRef;
  record: R;
  requests: Requests;
  history: History<R>;
  baselines?: Baselines;
}
