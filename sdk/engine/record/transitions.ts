/** What the end of a step's turn does to the record. */
import { DONE, type Ending, type RunRecord } from "./record.ts";

export function without<T>(entries: Record<string, T>, key: string): Record<string, T> {
  const { [key]: removed, ...rest } = entries;
  return rest;
}

/** `earlier` is how the same step last ended in this run: a late failure takes back its success. */
export function countsAfter({ takenByStage }: RunRecord, ending: Ending, earlier?: Ending): RunRecord["takenByStage"] {
  // A Map, since a stage may be named like a member of Object.
  const counts = new Map(Object.entries(takenByStage));
  if (ending.outcome === DONE) counts.set(ending.stage, (counts.get(ending.stage) ?? 0) + 1);
  if (earlier?.outcome === DONE) counts.set(earlier.stage, (counts.get(earlier.stage) ?? 0) - 1);
  return Object.fromEntries([...counts].filter(([, count]) => count > 0));
}

/** How many steps the stage has done, in earlier parts of the run too. It may be named like a member of Object. */
export function takenBy({ takenByStage = {} }: Partial<Pick<RunRecord, "takenByStage">>, stage: string): number {
  return Object.hasOwn(takenByStage, stage) ? (takenByStage[stage] ?? 0) : 0;
}
