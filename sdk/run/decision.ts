/** Whether a call restarts pods, from how the last run ended and what has changed since. */
import { matchesWorkload, parseWorkloadKey } from "../model/glob.ts";
import type { Policy } from "../model/policy.ts";
import { ownCommand } from "../model/wording.ts";
import type { StoredRun } from "./record-store.ts";
import { digest, RECORD_VERSION, recordedPolicy, type RunRecord } from "./record.ts";

export interface Hold {
  state: "complete" | "paused" | "halted";
  reason?: string;
  detail?: string;
}

/** Begin a new run, go on with the recorded one, or do nothing. */
export type Decision = "begin" | "go-on" | Hold;

/** Neither pace nor credentials are among these. `prefer` is, as it can make a skipped workload restartable. */
const SCOPE = [
  "where",
  "namespaces",
  "excludeNamespaces",
  "namespaceSelector",
  "exclude",
  "selector",
  "statefulSets",
  "daemonSets",
  "allowDowntime",
  "allowOperatorOwned",
  "prefer",
] as const;

function differs(recorded: Policy, policy: Policy, fields: readonly (keyof Policy)[]): boolean {
  const asSet = (value: unknown): unknown => (Array.isArray(value) ? [...new Set(value)].sort() : value);
  const asked = recordedPolicy(policy);
  return fields.some((field) => digest(asSet(recorded[field])) !== digest(asSet(asked[field])));
}

/** Stages are pace, unless they leave some workloads out. */
function reachOf({ stages = [] }: Policy): string {
  const pickers = stages.map(({ namespaces, selector, percent }) => ({ namespaces, selector, percent }));
  const takesTheRest = Object.values(pickers.at(-1) ?? {}).every((picker) => picker === undefined);
  return takesTheRest ? "all" : digest(pickers);
}

export function operatorPause(name: string): Hold & { state: "paused"; reason: "operator"; detail: string } {
  return { state: "paused", reason: "operator", detail: `It was paused by hand; run ${ownCommand(name, "resume")}.` };
}

export function decide(stored: StoredRun | undefined, policy: Policy, { drifted = false } = {}): Decision {
  if (!stored) return "begin";
  const decision = unlessPaused(stored, policy, drifted);
  const { record, requests } = stored;
  const approved = record.state === "paused" && differs(record.policy, policy, ["through"]);
  return typeof decision === "string" && requests.pause && !approved ? operatorPause(record.name) : decision;
}

/** What a killed run left in flight is settled even while a pause or a halt holds. */
export function isDue(stored: StoredRun | undefined, decision: Decision): boolean {
  return typeof decision === "string" || Object.keys(stored?.record.inFlight ?? {}).length > 0;
}

function unlessPaused({ record, requests }: StoredRun, policy: Policy, drifted: boolean): Decision {
  const changed = (...fields: (keyof Policy)[]): boolean => differs(record.policy, policy, fields);
  const { state, reason, detail } = record;
  if (changed("triggers")) return "begin";
  const onward = changed("until") ? "begin" : "go-on";
  const retries = requests.retry.length > 0;
  switch (state) {
    case "running":
      return onward;
    case "complete":
      return changed("until", ...SCOPE) ||
        reachOf(record.policy) !== reachOf(policy) ||
        requests.resume ||
        retries ||
        drifted
        ? "begin"
        : { state };
    case "paused":
      if (reason !== "through" || changed("through", "until") || requests.resume || retries) return onward;
      return { state, reason, detail };
    case "halted": {
      const failed = Object.keys(record.failed).map(parseWorkloadKey);
      const excluded = reason === "workload-failed" && failed.every((each) => matchesWorkload(policy.exclude, each));
      return requests.resume || excluded ? onward : { state, reason, detail };
    }
  }
}

/** The record as a run with this decision starts on it. */
export function nextRecord(
  stored: StoredRun | undefined,
  decision: Decision,
  run: { name: string; policy: Policy; startedAt: string },
): RunRecord {
  const last = stored?.record;
  if (last && typeof decision === "object") return last;
  const retry = stored?.requests.retry ?? [];
  const unlessRetried = <T>(entries: Record<string, T> = {}): Record<string, T> =>
    Object.fromEntries(Object.entries(entries).filter(([key]) => !retry.includes(key)));
  const goingOn = decision === "go-on" ? last : undefined;
  return {
    version: RECORD_VERSION,
    name: run.name,
    policy: recordedPolicy(run.policy),
    startedAt: goingOn?.startedAt ?? run.startedAt,
    since: last && !differs(last.policy, run.policy, ["triggers", "until"]) ? last.since : run.startedAt,
    state: "running",
    takenByStage: goingOn?.takenByStage ?? {},
    inFlight: last?.inFlight ?? {},
    // A killed run's failures still count, so that it halts as it would have.
    failed: goingOn?.state === "halted" ? {} : unlessRetried(goingOn?.failed),
    failedBefore: [...new Set([...(last?.failedBefore ?? []), ...Object.keys(last?.failed ?? {})])],
    overwritten: last?.overwritten ?? {},
    rolledBack: unlessRetried(last?.rolledBack),
    retrying: [...new Set([...(last?.retrying ?? []), ...retry.filter((key) => last?.rolledBack[key] !== undefined)])],
  };
}
