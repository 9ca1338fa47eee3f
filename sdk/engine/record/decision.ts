/** Whether a call starts anything, from how the last run ended and what has changed since. */
import { digest } from "../../model/digest.ts";
import type { Stop } from "../../model/reasons.ts";
import type { RunEnd } from "../../model/report.ts";
import { ownCommand } from "../../model/wording.ts";
import type { Change } from "../change.ts";
import { awaitedWave } from "../waves.ts";
import { RECORD_VERSION, type RunRecord, type StoredRun } from "./record.ts";

/** Begin a new run, go on with the recorded one, or leave it as it ended. */
export type Decision = "begin" | "go-on" | RunEnd;

export function operatorPause(name: string): Stop {
  return { state: "paused", reason: "operator", detail: `It was paused by hand; run ${ownCommand(name, "resume")}.` };
}

export function decide<R extends RunRecord>(stored: StoredRun<R> | undefined, change: Change<R>): Decision {
  const { id, pace } = change;
  if (!stored) return awaitedWave({ id, after: pace.after }) ?? "begin";
  const decision = unlessPaused(stored, change);
  if (typeof decision === "object") return decision;
  const { record, requests } = stored;
  const approved = record.state === "paused" && record.policy.through !== pace.through;
  if (requests.pause && !approved) return operatorPause(record.name);
  const lastId = decision === "go-on" ? id : change.idIn?.(record);
  return awaitedWave({ id, lastId, after: pace.after }) ?? decision;
}

/** What a killed run left in flight is settled even while a pause or a halt holds. */
export function isDue(stored: StoredRun | undefined, decision: Decision): boolean {
  return typeof decision === "string" || Object.keys(stored?.record.inFlight ?? {}).length > 0;
}

export function hasNewTriggers({ policy }: RunRecord, settings: RunRecord["policy"]): boolean {
  return digest(policy.triggers) !== digest(settings.triggers);
}

function unlessPaused<R extends RunRecord>(stored: StoredRun<R>, change: Change<R>): Decision {
  const { record, requests } = stored;
  const { state, reason, detail } = record;
  if (hasNewTriggers(record, change.settings)) return "begin";
  const { hasNewGoal, asksForMore, avoidsFailures } = change.compare?.(stored) ?? {};
  const isAskedAgain = [hasNewGoal, requests.resume, requests.retry.length].some(Boolean);
  if (state === "complete") return isAskedAgain || asksForMore ? "begin" : { state };
  if (state === "halted" && !liftsHalt(stored, avoidsFailures)) return { state, reason, detail };
  if (awaitsApproval(record, change.pace) && !isAskedAgain) return { state: "paused", reason, detail };
  return hasNewGoal ? "begin" : "go-on";
}

function liftsHalt({ record, requests }: StoredRun, avoidsFailures = false): boolean {
  return requests.resume || (record.reason === "workload-failed" && avoidsFailures);
}

function awaitsApproval({ state, reason, policy }: RunRecord, { through }: Change["pace"]): boolean {
  return state === "paused" && reason === "through" && policy.through === through;
}

/** The record with which a run of this decision starts. `now` is the API server's time. */
export function nextRecord<R extends RunRecord>(
  stored: StoredRun<R> | undefined,
  decision: Decision,
  { name, change, now }: { name: string; change: Change<R>; now: string },
): R {
  if (stored && typeof decision === "object") return stored.record;
  const begun: RunRecord = {
    version: RECORD_VERSION,
    name,
    kind: change.kind,
    policy: change.settings,
    startedAt: now,
    state: "running",
    takenByStage: {},
    inFlight: stored?.record.inFlight ?? {},
    failed: {},
  };
  if (!stored || decision === "begin") return change.completeRecord(begun, stored, now);
  const { state, startedAt, takenByStage, notes } = stored.record;
  // A killed run's failures still count, so that it halts as it would have.
  const failed = state === "halted" ? {} : unlessRetried(stored, stored.record.failed);
  return change.completeRecord({ ...begun, startedAt, takenByStage, notes, failed }, stored, now);
}

export function unlessRetried<T>({ requests }: StoredRun, entries: Record<string, T>): Record<string, T> {
  return Object.fromEntries(Object.entries(entries).filter(([key]) => !requests.retry.includes(key)));
}
