/** A restart as the engine sees it: what makes it another run than the recorded one, and what that one leaves it. */
import type { Change, Difference } from "../engine/change.ts";
import { hasNewTriggers, unlessRetried } from "../engine/record/decision.ts";
import { readRun, recordRef, type FoundRun } from "../engine/record/store.ts";
import { withoutSecrets } from "../engine/record/stored-settings.ts";
import { digest } from "../model/digest.ts";
import { InputError } from "../model/errors.ts";
import { matchesWorkload, parseWorkloadKey } from "../model/glob.ts";
import { takesTheRest } from "../model/pace.ts";
import { stageNames, type Policy } from "../model/policy.ts";
import { restartId } from "./change-id.ts";
import type { Run } from "./context.ts";
import { RESTART_FORMAT, type RestartRecord, type StoredRestart } from "./record.ts";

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

export function readRestart({
  cluster,
  name,
  policy,
}: Pick<Run, "cluster" | "name" | "policy">): Promise<StoredRestart | undefined> {
  return readRun(cluster, recordRef(name, policy.recordNamespace), RESTART_FORMAT);
}

export function openRestart(run: FoundRun): StoredRestart {
  if (run.kind === undefined) return run.open(RESTART_FORMAT);
  throw new InputError(`Run ${run.name} restarts nothing. Its commands are status, pause and resume.`);
}

/** `drifted`: pods have slipped past the webhook since a complete run, which makes another due. */
export function restartChange(policy: Policy, { drifted = false } = {}): Change<RestartRecord> {
  const settings = withoutSecrets(policy);
  return {
    id: restartId(policy),
    idIn: (record) => restartId(record.policy),
    pace: policy,
    stageNames: stageNames(policy),
    format: RESTART_FORMAT,
    settings,
    compare: ({ record }): Difference => ({
      hasNewGoal: differs(record.policy, policy, ["until"]),
      asksForMore: drifted || scopeChanged(record.policy, policy),
      avoidsFailures: Object.keys(record.failed).every((key) => matchesWorkload(policy.exclude, parseWorkloadKey(key))),
    }),
    // The engine passes `inFlight` and `failed` on as they were stored, so they are a restart's.
    completeRecord: (record, stored, now) => ({ ...record, ...inherited(stored, settings, now) }) as RestartRecord,
  };
}

/** What outlasts a run: exemptions, and what is known of earlier failures. */
function inherited(stored: StoredRestart | undefined, policy: Policy, now: string): Partial<RestartRecord> {
  if (!stored) return { since: now, rolledBack: {}, retrying: [], failedBefore: [], overwritten: {} };
  const { record: last, requests } = stored;
  // Lifting an exemption on the webhook is harmless where there is none, and another run may have made it.
  const mayBeExempt = (key: string): boolean =>
    key in last.rolledBack || (policy.injector !== undefined && !policy.injector.optOut);
  const hasNewGoal = hasNewTriggers(last, policy) || differs(last.policy, policy, ["until"]);
  return {
    since: hasNewGoal ? now : last.since,
    partlyEvicted: hasNewGoal ? [] : last.partlyEvicted,
    rolledBack: unlessRetried(stored, last.rolledBack),
    retrying: [...new Set([...last.retrying, ...requests.retry.filter(mayBeExempt)])],
    failedBefore: [...new Set([...last.failedBefore, ...Object.keys(last.failed)])],
    overwritten: last.overwritten,
  };
}

function differs(recorded: Policy, policy: Policy, fields: readonly (keyof Policy)[]): boolean {
  const asSet = (value: unknown): unknown => (Array.isArray(value) ? [...new Set(value)].sort() : value);
  return fields.some((field) => digest(asSet(recorded[field])) !== digest(asSet(policy[field])));
}

/** Excluding one more namespace is no change: a release may add to those that `KubeArmor` leaves out. */
function scopeChanged(recorded: Policy, policy: Policy): boolean {
  const readmitted = recorded.excludeNamespaces.some((glob) => !policy.excludeNamespaces.includes(glob));
  return readmitted || differs(recorded, policy, SCOPE) || reachOf(recorded) !== reachOf(policy);
}

/** Stages are pace, unless they leave some workloads out. */
function reachOf({ stages = [] }: Policy): string {
  const pickers = stages.map(({ namespaces, selector, percent }) => ({ namespaces, selector, percent }));
  return takesTheRest(pickers.at(-1) ?? {}) ? "all" : digest(pickers);
}
