/** The run record's format. A field that is added must be optional, since the records of earlier releases lack it. */
import { z } from "zod";
import type { FAILURE_REASONS } from "../../model/reasons.ts";
import { HOLD_FIELDS } from "../../fleet/hold.ts";
import { storedPolicy } from "./stored-policy.ts";

export const RECORD_VERSION = 1;

const method = z.enum(["evict", "surge", "recreate"]);
const intOrPercent = z.union([z.number(), z.string()]);
const entries = z.record(z.string(), z.string().nullable()).optional();

/** By a name that the user chose. It is read as entries, since a record schema would drop "__proto__". */
const counts = z
  .preprocess(
    (value) => (typeof value === "object" && value !== null ? Object.entries(value) : value),
    // Release 0.1.0 stored text for a stage named like a member of Object.
    z.array(z.tuple([z.string(), z.number().catch(1)])),
  )
  .transform((pairs) => Object.fromEntries(pairs));

const harm = z.object({
  /** Another release's reason is shown as it stands. */
  reason: z.string().transform((reason) => reason as (typeof FAILURE_REASONS)[number]),
  detail: z.string(),
  /** Whether injection may be the cause. Only then is the workload exempted. */
  blamed: z.boolean(),
  podUid: z.string().optional(),
  /** For how many milliseconds that pod had been Ready. */
  lasted: z.number().optional(),
  /** What the pod left behind has been added to `detail`. */
  hasEvidence: z.boolean().optional(),
});

const heldField = z.object({
  field: z.enum(HOLD_FIELDS),
  before: intOrPercent.optional(),
  during: intOrPercent.optional(),
  /** What it is eased to once the first new pod has passed, where each later one needs time too. */
  paced: z.number().optional(),
  owners: z.array(z.object({ manager: z.string(), operation: z.string() })),
});

/** Written before a workload's first write: all that is needed to carry on with it, or to undo it. */
const entry = z.object({
  uid: z.string(),
  stage: z.string(),
  method,
  startedAt: z.number(),
  pods: z.number(),
  replicas: z.number(),
  oldPods: z.array(z.string()),
  /** A digest of the template less our own marks, which tells a redeployment. */
  template: z.string(),
  /** The injected containers that every old pod had, and every new one must. */
  containers: z.array(z.string()).optional(),
  /** For `status`. A resumed run works the phase out from the pods. */
  phase: z.string().optional(),
  stamp: z.string().optional(),
  /** The workload's generation just before the stamp. */
  generation: z.number().optional(),
  /** A webhook changed the template along with the stamp, and both are being taken back. */
  stampChangedTemplate: z.boolean().optional(),
  /** The patch of the template's metadata that takes the stamp off again. */
  undo: z.object({ labels: entries, annotations: entries }).optional(),
  fields: z.array(heldField),
  /** Once set, the workload is being rolled back. */
  harm: harm.optional(),
});

const failure = z.object({
  stage: z.string(),
  method,
  reason: z.string(),
  detail: z.string(),
  rolledBack: z.boolean(),
});

/** How one turn of a workload ended. */
const ending = z.object({
  workload: z.string(),
  outcome: z.enum(["planned", "restarted", "current", "skipped", "failed"]),
  stage: z.string(),
  method,
  pods: z.number(),
  reason: z.string().optional(),
  detail: z.string().optional(),
  /** Seconds from the record's `startedAt`. */
  span: z.tuple([z.number(), z.number()]).optional(),
  /** It left new pods. With the start of its template's digest and their restarts so far, a later part can watch on. */
  watch: z.object({ template: z.string().optional(), restarts: z.number().optional() }).optional(),
});

export const runRecord = z.object({
  version: z.literal(RECORD_VERSION),
  name: z.string(),
  /** Absent for a run that replaces pods. */
  kind: z.literal("tasks").optional(),
  /** What a run of tasks keeps for itself. */
  notes: z.unknown().optional(),
  policy: storedPolicy,
  startedAt: z.string(),
  /** When `triggers` or `until` last changed, by the server's clock. Without `until`, younger pods are current. */
  since: z.string(),
  /** "running" is also what a killed run leaves. */
  state: z.enum(["running", "complete", "paused", "halted"]),
  reason: z.string().optional(),
  detail: z.string().optional(),
  takenByStage: counts,
  /** These three are by workload key. */
  inFlight: z.record(z.string(), entry),
  failed: z.record(z.string(), failure),
  /** The failure's reason. These stay skipped, through later runs too, until `retry`. */
  rolledBack: z.record(z.string(), z.string()),
  retrying: z.array(z.string()),
  /** Workloads that failed in an earlier run, and whose injected pods may be between two crashes. */
  failedBefore: z.array(z.string()),
  /** By workload key: the value that an opt-out replaced in its template. */
  overwritten: z.record(z.string(), z.string()),
  /** Only in storage: the endings that the history, which is saved less often, still lacks. */
  recent: z.array(ending).optional(),
});

/** What `status` shows of the past, and what a later part of the run goes on watching. It is bounded. */
export const history = z.object({
  ended: z.array(ending),
  samples: z.array(z.tuple([z.string(), z.number(), z.number(), z.number()])),
  truncated: z.boolean().optional(),
});

export type RunRecord = z.output<typeof runRecord>;
export type Entry = z.output<typeof entry>;
export type Ending = z.output<typeof ending>;
export type Harm = z.output<typeof harm>;
export type HeldField = z.output<typeof heldField>;
export type History = z.output<typeof history>;

/** What the command line has asked for. Each has a key of its own, so that asking never collides with a live run. */
export interface Requests {
  pause: boolean;
  resume: boolean;
  retry: string[];
}
