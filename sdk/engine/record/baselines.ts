/** How each watched workload was before its step. It is in the record, so that no kill or pause forgets it. */
import { z } from "zod";
import type { Baseline } from "../../fleet/health/baseline.ts";
import { CannotStartError } from "../../model/errors.ts";

/** Compressed, this many take about a quarter of the record's 1 MiB. */
const MOST_LISTED = 25_000;

/** The end of a UID is 48 random bits, which tell the workloads of a cluster apart. */
const keyOf = (uid: string): string => uid.slice(-12);

const kept = z.object({
  at: z.number().optional(),
  ready: z.number().optional(),
  restarts: z.number().optional(),
  degraded: z.boolean().optional(),
  flapping: z.boolean().optional(),
  /** When it was first seen to be harmed, by the API server's clock. */
  harmedAt: z.number().optional(),
});

/** A field that is absent is zero or false, or for `at` the common one. So is each field of a workload that is absent. */
export const storedBaselines = z.object({ at: z.number(), workloads: z.record(z.string(), kept) });

export type Baselines = z.output<typeof storedBaselines>;
export type KeptBaseline = Baseline & { harmedAt?: number };

export function baselineIn({ at, workloads }: Baselines, uid: string): KeptBaseline {
  return { at, ready: 0, restarts: 0, ...workloads[keyOf(uid)] };
}

/** `more` is by workload UID. */
export function withBaselines({ at, workloads }: Baselines, more: Iterable<[string, KeptBaseline]>): Baselines {
  const all = new Map(Object.entries(workloads));
  for (const [uid, baseline] of more) {
    const fields = Object.entries(baseline).filter(([key, value]) => value && (key !== "at" || value !== at));
    if (fields.length > 0) all.set(keyOf(uid), Object.fromEntries(fields));
    else all.delete(keyOf(uid));
  }
  if (all.size > MOST_LISTED) {
    throw new CannotStartError(
      `One change can keep the health of ${MOST_LISTED} workloads, and this one has ${all.size}. Split it by namespace.`,
    );
  }
  return { at, workloads: Object.fromEntries(all) };
}
