/** `after`: a change waits for the changes that are to come before it. */
import { argument } from "../model/argument-names.ts";
import type { RunEnd } from "../model/report.ts";
import type { Change } from "./change.ts";

export function awaitedWave({ pace: { after = [] } }: Pick<Change, "pace">): RunEnd | undefined {
  const awaited = after.flatMap(({ state, reason }, index) => {
    const stands = state === undefined ? "gave no report" : `is ${state}${reason ? ` (${reason})` : ""}`;
    const why = state === "planned" ? " but has not run, as when its component stages nothing" : "";
    return state === "complete" ? [] : [`${argument("after")}[${index}], which ${stands}${why}`];
  });
  if (awaited.length === 0) return undefined;
  const detail = `It waits for ${awaited.join(", and for ")}; it starts in the first update that finds each complete.`;
  return { state: "paused", reason: "after", detail };
}
