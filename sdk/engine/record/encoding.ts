/** The run record as text, and back. */
import type { z } from "zod";
import type { Format, RunRecord } from "./record.ts";

/** Later failures are stored without their detail, which the report of the run and the workloads' Events still have. */
const MOST_DETAILS = 100;

export function encodeRecord(record: RunRecord): string {
  const failed = Object.entries(record.failed).map(
    ([key, failure], index) =>
      [key, index < MOST_DETAILS ? failure : { ...failure, detail: "See its Events." }] as const,
  );
  return JSON.stringify({ ...record, failed: Object.fromEntries(failed) });
}

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** Release 0.2.0 stored reduced settings and reduced entries, with the full ones under `wholePolicy` and `whole`. */
export function decodeRecord<R extends RunRecord>(stored: unknown, { record }: Format<R>): z.ZodSafeParseResult<R> {
  if (!isObject(stored) || !isObject(stored.inFlight)) return record.safeParse(stored);
  const inFlight = Object.entries(stored.inFlight).map(
    ([key, entry]) => [key, isObject(entry) && isObject(entry.whole) ? { ...entry, ...entry.whole } : entry] as const,
  );
  return record.safeParse({
    ...stored,
    policy: stored.wholePolicy ?? stored.policy,
    inFlight: Object.fromEntries(inFlight),
  });
}
