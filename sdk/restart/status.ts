import { runnerOf } from "../engine/record/lease.ts";
import { COMMON_FORMAT } from "../engine/record/record.ts";
import type { FoundRun } from "../engine/record/store.ts";
import { buildReport } from "../engine/report.ts";
import { stateOf, stepsStatus, timelineOf } from "../engine/status.ts";
import { readFleet } from "../fleet/snapshot.ts";
import { isApiError } from "../model/errors.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import { stageNames, type Policy } from "../model/policy.ts";
import type { RunView, WorkloadReport } from "../model/report.ts";
import type { Run } from "./context.ts";
import { MOST_DRY_RUNS_IN_A_LOOK } from "./forecast.ts";
import { checkPlan } from "./observe/checked-plan.ts";
import { RESTART_FORMAT, type RestartRecord, type StoredRestart } from "./record.ts";

type Reader = Pick<Run, "cluster" | "clock" | "injectorFor">;

/** The recorded run, set against the cluster as it is now. */
export async function runStatus({ cluster, clock, injectorFor }: Reader, stored: StoredRestart): Promise<RunView> {
  const { record } = stored;
  const { name, policy, since } = record;
  const [fleet, runningAs] = await Promise.all([readFleet(cluster), runnerOf(cluster, name)]);
  const injector = injectorFor(policy, { cluster, fleet, since });
  const run = { cluster, clock, name, policy, fleet, injector };
  const { plan, notes } = await checkPlan(run, withPlacesInFlight(record), { most: MOST_DRY_RUNS_IN_A_LOOK });
  const report = buildReport(
    { ...stateOf(stored, runningAs), notes },
    stageNames(policy),
    withPast(plan.workloads, stored, runningAs !== undefined),
    record.failed,
  );
  return { report, timeline: timelineOf(stored), ...(runningAs !== undefined && { runningAs }) };
}

/** A workload in flight has its place in a stage, which a new plan would give to another. */
function withPlacesInFlight(record: RestartRecord): RestartRecord {
  const taken = new Map(Object.entries(record.takenByStage));
  for (const { stage } of Object.values(record.inFlight)) taken.set(stage, (taken.get(stage) ?? 0) + 1);
  return { ...record, takenByStage: Object.fromEntries(taken) };
}

const RECORD_ONLY =
  "The caller may not read the cluster, so this is what the run recorded; whether its pods are still current is unchecked.";

/** Of a run of any kind. For a caller with rights in the record's namespace alone, the record must do. */
export async function statusOrRecord(reader: Reader, run: FoundRun): Promise<RunView & Pick<Policy, "until">> {
  if (run.kind !== undefined) return stepsStatus(reader.cluster, run.open(COMMON_FORMAT));
  const stored = run.open(RESTART_FORMAT);
  const view = await runStatus(reader, stored).catch((error: unknown) => {
    if (!isApiError(error, 403)) throw error;
    return recordedStatus(stored);
  });
  return { ...view, until: stored.record.policy.until };
}

export function recordedStatus(stored: StoredRestart): RunView {
  const { record, history } = stored;
  const ended = history.ended.map(
    ({ workload, span, watch, ...rest }) => [workload, { ...parseWorkloadKey(workload), ...rest }] as const,
  );
  const workloads = withPast(new Map(ended), stored, true);
  const report = buildReport(
    { ...stateOf(stored, null), notes: [RECORD_ONLY] },
    stageNames(record.policy),
    workloads,
    record.failed,
  );
  return { report, timeline: timelineOf(stored) };
}

/** The past explains the present but never overrules it: a workload that was restarted and has drifted is planned. */
function withPast(
  present: ReadonlyMap<string, WorkloadReport>,
  { record, history }: StoredRestart,
  isLive: boolean,
): Map<string, WorkloadReport> {
  const workloads = new Map(present);
  for (const { workload: key, span, watch, ...ended } of history.ended) {
    const now = present.get(key)?.outcome;
    const explains =
      ended.outcome === "restarted" ? now === "current" : ended.outcome === "skipped" && now === "planned";
    if (explains)
      workloads.set(key, { ...parseWorkloadKey(key), ...ended, ...(isLive && watch && { phase: "watching" }) });
  }
  for (const [key, { stage, method, pods, harm, phase }] of Object.entries(record.inFlight)) {
    const detail = harm ? `${harm.detail} It is being rolled back.` : `It is in flight${phase ? `: ${phase}` : ""}.`;
    workloads.set(key, { ...parseWorkloadKey(key), outcome: "planned", stage, method, pods, phase, detail });
  }
  return workloads;
}
