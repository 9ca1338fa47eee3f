/** What a restart adds to the run record. A field that is added must be optional, since earlier releases lack it. */
import { z } from "zod";
import * as common from "../engine/record/record.ts";
import { storedSettings } from "../engine/record/stored-settings.ts";
import { without } from "../engine/record/transitions.ts";
import type { RecordWriter } from "../engine/record/writer.ts";
import { HOLD_FIELDS } from "../fleet/hold.ts";
import { restartPolicy } from "../model/policy.ts";
import type { FAILURE_REASONS } from "../model/reasons.ts";

const method = z.enum(["evict", "surge", "recreate"]);
const intOrPercent = z.union([z.number(), z.string()]);
const entries = z.record(z.string(), z.string().nullable()).optional();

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

/** What a later part of the run needs to go on watching a workload. */
const watch = z.object({
  /** The start of the template's digest. */
  template: z.string(),
  /** These two are its baseline as the turn ended. */
  ready: z.number(),
  restarts: z.number(),
  /** A custom resource is known only through its pods, so this finds it again if they have all gone. */
  owner: z.object({ apiVersion: z.string(), uid: z.string() }),
});

const ending = common.ending.extend({
  method,
  pods: z.number(),
  watch: watch.partial().optional(),
});

const record = common.runRecord.extend({
  policy: storedSettings(restartPolicy.shape),
  /** When `triggers` or `until` last changed, by the server's clock. Without `until`, younger pods are current. */
  since: z.string(),
  inFlight: z.record(z.string(), entry),
  failed: z.record(z.string(), common.failure.extend({ method })),
  /** By workload key: the failure's reason. These stay skipped, through later runs too, until `retry`. */
  rolledBack: z.record(z.string(), z.string()),
  retrying: z.array(z.string()),
  /** Workloads that failed in an earlier run, and whose injected pods may be between two crashes. */
  failedBefore: z.array(z.string()),
  /** Workloads that have both old pods and pods that this run brought by eviction. */
  partlyEvicted: z.array(z.string()).optional(),
  /** By workload key: the value that an opt-out replaced in its template. */
  overwritten: z.record(z.string(), z.string()),
  recent: z.array(ending).optional(),
});

export const RESTART_FORMAT: common.Format<RestartRecord> = { record, ending };

export type RestartRecord = z.output<typeof record>;
export type StoredRestart = common.StoredRun<RestartRecord>;
export type Entry = z.output<typeof entry>;
export type Ending = z.output<typeof ending>;
export type Harm = z.output<typeof harm>;
export type HeldField = z.output<typeof heldField>;

export interface Rollback {
  rolledBack: boolean;
  /** Until `retry`, through later runs too. */
  staysSkipped: boolean;
}

function partlyEvictedAfter({ partlyEvicted = [] }: RestartRecord, ended: Ending): string[] {
  const others = partlyEvicted.filter((key) => key !== ended.workload);
  if (ended.outcome === "restarted" || ended.outcome === "failed") return others;
  return ended.method === "evict" && ended.watch ? [...others, ended.workload] : partlyEvicted;
}

/** If the run is killed before this is saved, the workload is soaked again. */
export function noteEnding(writer: RecordWriter<RestartRecord>, ended: Ending, rollback?: Rollback): void {
  const { workload: key, outcome, stage, method, reason = "", detail = "" } = ended;
  const { retrying, failedBefore, overwritten, rolledBack } = writer.view;
  const others = (keys: string[]): string[] => keys.filter((each) => each !== key);
  if (outcome !== "planned") writer.update({ retrying: others(retrying) });
  if (outcome === "restarted")
    writer.update({ failedBefore: others(failedBefore), overwritten: without(overwritten, key) });
  writer.update({ partlyEvicted: partlyEvictedAfter(writer.view, ended) });
  if (rollback?.staysSkipped) writer.update({ rolledBack: { ...rolledBack, [key]: reason } });
  writer.noteEnding(ended, rollback && { stage, method, reason, detail, rolledBack: rollback.rolledBack });
}
