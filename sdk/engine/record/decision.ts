/** Whether a call restarts pods, from how the last run ended and what has changed since. */
import { argument } from "../../model/argument-names.ts";
import { matchesWorkload, parseWorkloadKey } from "../../model/glob.ts";
import type { Policy } from "../../model/policy.ts";
import { ownCommand } from "../../model/wording.ts";
import type { StoredRun } from "./store.ts";
import { digest } from "./digest.ts";
import { RECORD_VERSION, type RunRecord } from "./record.ts";
import { recordedPolicy } from "./stored-policy.ts";

/** How a run ended. It stays so until something changes. */
export interface Standstill {
  state: "complete" | "paused" | "halted";
  reason?: string;
  detail?: string;
}

/** Begin a new run, go on with the recorded one, or do nothing. */
export type Decision = "begin" | "go-on" | Standstill;

/** Neither pace nor credentials are among these. `prefer` is, as it can make a skipped workload restartable. */
const SCOPE = [
  "where",
  "namespaces",
  "namespaceSelector",
  "exclude",
  "selector",
  "statefulSets",
  "daemonSets",
  "allowDowntime",
  "allowDataLoss",
  "stopFirst",
  "allowOperatorOwned",
  "prefer",
] as const;

function differs(recorded: Policy, policy: Policy, fields: readonly (keyof Policy)[]): boolean {
  const asSet = (value: unknown): unknown => (Array.isArray(value) ? [...new Set(value)].sort() : value);
  const asked = recordedPolicy(policy);
  return fields.some((field) => digest(asSet(recorded[field])) !== digest(asSet(asked[field])));
}

/** Excluding one more namespace is no change: a release may add to those that `KubeArmor` leaves out. */
function scopeChanged(recorded: Policy, policy: Policy): boolean {
  const readmitted = recorded.excludeNamespaces.some((glob) => !policy.excludeNamespaces.includes(glob));
  return readmitted || differs(recorded, policy, SCOPE) || reachOf(recorded) !== reachOf(policy);
}

/** Stages are pace, unless they leave some workloads out. */
function reachOf({ stages = [] }: Policy): string {
  const pickers = stages.map(({ namespaces, selector, percent }) => ({ namespaces, selector, percent }));
  const takesTheRest = Object.values(pickers.at(-1) ?? {}).every((picker) => picker === undefined);
  return takesTheRest ? "all" : digest(pickers);
}

export function operatorPause(name: string): Standstill & { state: "paused"; reason: "operator"; detail: string } {
  return { state: "paused", reason: "operator", detail: `It was paused by hand; run ${ownCommand(name, "resume")}.` };
}

export function decide(stored: StoredRun | undefined, policy: Policy, { drifted = false } = {}): Decision {
  if (!stored) return awaitedWave(policy) ?? "begin";
  const decision = unlessPaused(stored, policy, drifted);
  if (typeof decision === "object") return decision;
  const { record, requests } = stored;
  const approved = record.state === "paused" && differs(record.policy, policy, ["through"]);
  return requests.pause && !approved ? operatorPause(record.name) : (awaitedWave(policy) ?? decision);
}

function awaitedWave({ after = [] }: Policy): Standstill | undefined {
  const awaited = after.flatMap(({ state, reason }, index) => {
    const stands = state === undefined ? "gave no report" : `is ${state}${reason ? ` (${reason})` : ""}`;
    const why = state === "planned" ? " but has not run, as when its KubeArmor has no restart" : "";
    return state === "complete" ? [] : [`${argument("after")}[${index}], which ${stands}${why}`];
  });
  if (awaited.length === 0) return undefined;
  const detail = `It waits for ${awaited.join(", and for ")}; it starts in the first update that finds each complete.`;
  return { state: "paused", reason: "after", detail };
}

/** What a killed run left in flight is settled even while a pause or a halt holds. */
export function isDue(stored: StoredRun | undefined, decision: Decision): boolean {
  return typeof decision === "string" || Object.keys(stored?.record.inFlight ?? {}).length > 0;
}

function unlessPaused(stored: StoredRun, policy: Policy, drifted: boolean): Decision {
  const { record } = stored;
  const { state, reason, detail } = record;
  if (differs(record.policy, policy, ["triggers"])) return "begin";
  if (state === "complete") return drifted || asksForMore(stored, policy) ? "begin" : { state };
  const stands = state === "halted" ? haltStands(stored, policy) : state === "paused" && awaitsApproval(stored, policy);
  if (stands && state !== "running") return { state, reason, detail };
  return differs(record.policy, policy, ["until"]) ? "begin" : "go-on";
}

function isAskedToGoOn({ resume, retry }: StoredRun["requests"]): boolean {
  return resume || retry.length > 0;
}

function asksForMore({ record, requests }: StoredRun, policy: Policy): boolean {
  return differs(record.policy, policy, ["until"]) || scopeChanged(record.policy, policy) || isAskedToGoOn(requests);
}

function awaitsApproval({ record, requests }: StoredRun, policy: Policy): boolean {
  return (
    record.reason === "through" && !differs(record.policy, policy, ["through", "until"]) && !isAskedToGoOn(requests)
  );
}

function haltStands({ record, requests }: StoredRun, policy: Policy): boolean {
  const failed = Object.keys(record.failed).map(parseWorkloadKey);
  const excluded = record.reason === "workload-failed" && failed.every((each) => matchesWorkload(policy.exclude, each));
  return !requests.resume && !excluded;
}

/** The record as a run with this decision starts on it. */
export function nextRecord(
  stored: StoredRun | undefined,
  decision: Decision,
  { name, policy, startedAt }: { name: string; policy: Policy; startedAt: string },
): RunRecord {
  const blank: RunRecord = {
    version: RECORD_VERSION,
    name,
    policy: recordedPolicy(policy),
    startedAt,
    since: startedAt,
    state: "running",
    takenByStage: {},
    inFlight: {},
    failed: {},
    rolledBack: {},
    retrying: [],
    failedBefore: [],
    overwritten: {},
  };
  if (!stored) return blank;
  const {
    record: last,
    requests: { retry },
  } = stored;
  if (typeof decision === "object") return last;
  const unlessRetried = <T>(entries: Record<string, T>): Record<string, T> =>
    Object.fromEntries(Object.entries(entries).filter(([key]) => !retry.includes(key)));
  // Lifting an exemption on the webhook is harmless where there is none, and another run may have made it.
  const mayBeExempt = (key: string): boolean =>
    key in last.rolledBack || (policy.injector !== undefined && !policy.injector.optOut);
  const begun = {
    ...blank,
    since: differs(last.policy, policy, ["triggers", "until"]) ? startedAt : last.since,
    inFlight: last.inFlight,
    rolledBack: unlessRetried(last.rolledBack),
    retrying: [...new Set([...last.retrying, ...retry.filter(mayBeExempt)])],
    failedBefore: [...new Set([...last.failedBefore, ...Object.keys(last.failed)])],
    overwritten: last.overwritten,
  };
  if (decision === "begin") return begun;
  // A killed run's failures still count, so that it halts as it would have.
  const failed = last.state === "halted" ? {} : unlessRetried(last.failed);
  return { ...begun, startedAt: last.startedAt, takenByStage: last.takenByStage, notes: last.notes, failed };
}
