/** How a recorded run stands, whatever its kind. */
import type { Cluster } from "../model/cluster.ts";
import { onApiError } from "../model/errors.ts";
import type { Report, RunView, Timeline } from "../model/report.ts";
import { operatorPause } from "./record/decision.ts";
import { ownLease, runnerOf } from "./record/lease.ts";
import type { StoredRun } from "./record/record.ts";
import { buildReport, endedSteps } from "./report.ts";

/** For a change that is made of steps, the record tells all but whether the run is live. */
export async function stepsStatus(cluster: Cluster, stored: StoredRun): Promise<RunView> {
  const { name, policy, failed } = stored.record;
  const runningAs = await runnerOf(cluster, name, ownLease(name)).catch(onApiError([403], () => null));
  const stages = policy.stages?.map((stage) => stage.name) ?? [];
  const report = buildReport(stateOf(stored, runningAs), stages, endedSteps(stored.history.ended), failed);
  return { report, timeline: timelineOf(stored), ...(runningAs && { runningAs }) };
}

/** `runningAs` is who holds the run's lease, or null where the caller may not read that. */
export function stateOf(
  { record, requests }: StoredRun,
  runningAs?: string | null,
): Pick<Report, "state" | "reason" | "detail"> {
  const { state, reason, detail } = record;
  if (state === "running" && runningAs) return { state: "planned" };
  if (requests.pause && (state === "running" || state === "paused")) return operatorPause(record.name);
  if (state !== "running") return { state, reason, detail };
  if (runningAs === null)
    return { state: "planned", detail: "It is live or was killed; only the lease would tell which." };
  return { state: "paused", reason: "interrupted", detail: `${detail ?? "It was killed."} The next run goes on.` };
}

export function timelineOf({ record, history }: StoredRun): Timeline {
  const budgets = Map.groupBy(history.samples, ([budget]) => budget);
  return {
    startedAt: record.startedAt,
    spans: history.ended.flatMap(({ workload, span }) => (span ? [{ workload, from: span[0], to: span[1] }] : [])),
    budgets: [...budgets].map(([budget, samples]) => ({ budget, samples: samples.map(([, ...sample]) => sample) })),
    ...(history.truncated && { truncated: true }),
  };
}
