/** What the record keeps of one node: how it was before its step, and its new agent since. */
import { z } from "zod";
import type { Ending } from "../../engine/record/record.ts";
import { parseWorkloadKey } from "../../model/glob.ts";

const memoSchema = z.object({
  pool: z.string(),
  group: z.string(),
  /** When the step began, by the server's clock. Absent if it ended before its agent was touched. */
  at: z.number().optional(),
  /** The `podKey` of each pod that was not well. */
  ailing: z.array(z.string()).optional(),
  /** Its agent was down. */
  broken: z.boolean().optional(),
  /** Its sidecar wrote no receipt. */
  unreported: z.boolean().optional(),
  /** A canary that showed no denial under its old agent either. */
  unproved: z.boolean().optional(),
  enforcer: z.string().optional(),
  lost: z.array(z.string()).optional(),
  /** The new agent as it first was Ready, by which a later process sees what it did unwatched. */
  ready: z.object({ uid: z.string(), restarts: z.number(), transition: z.string().optional() }).optional(),
  /** It stopped answering under the new agent, and nobody had drained it. */
  silent: z.boolean().optional(),
});
export type Memo = z.output<typeof memoSchema>;

export type Past = Pick<Ending, "outcome" | "stage"> & { memo?: Memo };

/** By node: its last ending, and the last memo that any had. */
export function pastOf(endings: readonly Ending[]): Map<string, Past> {
  const past = new Map<string, Past>();
  for (const { workload, outcome, stage, memo } of endings) {
    const { name } = parseWorkloadKey(workload);
    past.set(name, { outcome, stage, memo: memoSchema.safeParse(memo).data ?? past.get(name)?.memo });
  }
  return past;
}
