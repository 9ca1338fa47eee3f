import { injectorFor } from "../kubearmor/injection/injector-for.ts";
import type { Clock } from "../model/clock.ts";
import type { Cluster } from "../model/cluster.ts";
import { isApiError } from "../model/errors.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import type { Report, RunView, Timeline, WorkloadReport } from "../model/report.ts";
import { operatorPause } from "../engine/record/decision.ts";
import { MOST_DRY_RUNS_IN_A_LOOK } from "./forecast.ts";
import { ownLease, runnerOf } from "../engine/record/lease.ts";
import type { RunRecord } from "../engine/record/record.ts";
import type { StoredRun } from "../engine/record/store.ts";
import { buildReport, endedTasks } from "../engine/report.ts";
import { readFleet } from "../fleet/snapshot.ts";
import { checkPlan } from "./observe/checked-plan.ts";

/** The recorded run, set against the cluster as it is now. */
export async function runStatus(cluster: Cluster, clock: Clock, stored: StoredRun): Promise<RunView> {
  const { record } = stored;
  const { name, policy, since } = record;
  if (record.kind === "tasks") return taskStatus(cluster, stored);
  const [fleet, runningAs] = await Promise.all([readFleet(cluster), runnerOf(cluster, name)]);
  const injector = injectorFor(policy, { cluster, fleet, since });
  const run = { cluster, clock, name, policy, fleet, injector };
  const { plan, notes } = await checkPlan(run, withPlacesInFlight(record), { most: MOST_DRY_RUNS_IN_A_LOOK });
  const report = buildReport(
    { ...stateOf(stored, runningAs), notes },
    policy,
    withPast(plan.workloads, stored, runningAs !== undefined),
    record.failed,
  );
  return { report, timeline: timelineOf(stored), ...(runningAs !== undefined && { runningAs }) };
}

/** A workload in flight has its place in a stage, which a new plan would give to another. */
function withPlacesInFlight(record: RunRecord): RunRecord {
  const taken = new Map(Object.entries(record.takenByStage));
  for (const { stage } of Object.values(record.inFlight)) taken.set(stage, (taken.get(stage) ?? 0) + 1);
  return { ...record, takenByStage: Object.fromEntries(taken) };
}

const RECORD_ONLY =
  "The caller may not read the cluster, so this is what the run recorded; whether its pods are still current is unchecked.";

/** For a caller with rights in the record's namespace alone, the record must do. */
export async function statusOrRecord(cluster: Cluster, clock: Clock, stored: StoredRun): Promise<RunView> {
  try {
    return await runStatus(cluster, clock, stored);
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    return recordedStatus(stored);
  }
}

export function recordedStatus(stored: StoredRun): RunView {
  const { record, history } = stored;
  const unfinished = {
    state: "planned",
    detail: "It is live or was killed; only the lease would tell which.",
  } as const;
  const head = record.state === "running" && !stored.requests.pause ? unfinished : stateOf(stored);
  const ended = history.ended.map(
    ({ workload, span, ...rest }) => [workload, { ...parseWorkloadKey(workload), ...rest }] as const,
  );
  const workloads = withPast(new Map(ended), stored, true);
  const report = buildReport({ ...head, notes: [RECORD_ONLY] }, record.policy, workloads, record.failed);
  return { report, timeline: timelineOf(stored) };
}

async function taskStatus(cluster: Cluster, stored: StoredRun): Promise<RunView> {
  const { name, policy, failed } = stored.record;
  const runningAs = await runnerOf(cluster, name, ownLease(name));
  const report = buildReport(stateOf(stored, runningAs), policy, endedTasks(stored.history.ended), failed);
  return { report, timeline: timelineOf(stored), ...(runningAs !== undefined && { runningAs }) };
}

function stateOf({ record, requests }: StoredRun, runningAs?: string): Pick<Report, "state" | "reason" | "detail"> {
  const { state, reason, detail } = record;
  if (state === "running" && runningAs !== undefined) return { state: "planned" };
  if (requests.pause && (state === "running" || state === "paused")) return operatorPause(record.name);
  if (state !== "running") return { state, reason, detail };
  return { state: "paused", reason: "interrupted", detail: `${detail ?? "It was killed."} The next run goes on.` };
}

/** The past explains the present but never overrules it: a workload that was restarted and has drifted is planned. */
function withPast(
  present: ReadonlyMap<string, WorkloadReport>,
  { record, history }: StoredRun,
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

function timelineOf({ record, history }: StoredRun): Timeline {
  const budgets = Map.groupBy(history.samples, ([budget]) => budget);
  return {
    startedAt: record.startedAt,
    spans: history.ended.flatMap(({ workload, span }) => (span ? [{ workload, from: span[0], to: span[1] }] : [])),
    budgets: [...budgets].map(([budget, samples]) => ({ budget, samples: samples.map(([, ...sample]) => sample) })),
    ...(history.truncated && { truncated: true }),
  };
}
