import type { Pace } from "../../model/pace.ts";
import { NEVER_TOLERATED, type Stop } from "../../model/reasons.ts";
import { listSome } from "../../model/wording.ts";
import type { RunRecord } from "./record.ts";

/** The halt that the failures so far call for, counting those still being undone. */
export function haltForFailures(record: Readonly<RunRecord>, { maxFailures }: Pace): Stop | undefined {
  const beingUndone = Object.entries(record.inFlight).flatMap(([key, { harm }]) =>
    harm ? [[key, harm] as const] : [],
  );
  const failures = [
    ...new Map<string, { reason: string; detail: string }>([...Object.entries(record.failed), ...beingUndone]),
  ];
  const [first] = failures;
  const tolerated =
    failures.length <= maxFailures && !failures.some(([, { reason }]) => NEVER_TOLERATED.includes(reason));
  if (!first || tolerated) return undefined;
  const others = failures.length > 1 ? ` So did ${listSome(failures.slice(1).map(([key]) => key))}.` : "";
  return { state: "halted", reason: "workload-failed", detail: `${first[0]} failed. ${first[1].detail}${others}` };
}
