/** What the end of a workload's turn does to the record. */
import type { Ending, RunRecord } from "./record.ts";

export interface Rollback {
  rolledBack: boolean;
  /** Until `retry`, through later runs too. */
  staysSkipped: boolean;
}

export function without<T>(entries: Record<string, T>, key: string): Record<string, T> {
  const { [key]: removed, ...rest } = entries;
  return rest;
}

/** `earlier` is how the same workload last ended in this run: a relapse takes back its success. */
export function afterEnding(
  record: RunRecord,
  { ending, earlier, rollback }: { ending: Ending; earlier?: Ending; rollback?: Rollback },
): RunRecord {
  const { workload: key, outcome, stage, method, reason = "", detail = "" } = ending;
  const others = (keys: string[]): string[] => keys.filter((each) => each !== key);
  const next = {
    ...record,
    inFlight: without(record.inFlight, key),
    retrying: outcome === "planned" ? record.retrying : others(record.retrying),
    takenByStage: recount(record.takenByStage, [ending, 1], [earlier, -1]),
  };
  if (outcome === "restarted") {
    return { ...next, failedBefore: others(record.failedBefore), overwritten: without(record.overwritten, key) };
  }
  if (outcome !== "failed" || !rollback) return next;
  return {
    ...next,
    failed: { ...record.failed, [key]: { stage, method, reason, detail, rolledBack: rollback.rolledBack } },
    rolledBack: rollback.staysSkipped ? { ...record.rolledBack, [key]: reason } : record.rolledBack,
  };
}

/** A Map, since a stage may be named like a member of Object. */
function recount(taken: RunRecord["takenByStage"], ...changes: [Ending | undefined, number][]): typeof taken {
  const counts = new Map(Object.entries(taken));
  for (const [ending, change] of changes) {
    if (ending?.outcome === "restarted") counts.set(ending.stage, (counts.get(ending.stage) ?? 0) + change);
  }
  return Object.fromEntries([...counts].filter(([, count]) => count > 0));
}
