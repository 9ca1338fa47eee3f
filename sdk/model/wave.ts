/** A wave is a change that another waits for. Its `wave` output goes into the other's `after`. */
import { z } from "zod";

/** How a component's changes stand. Give it whole to another's `after`. */
export interface Wave {
  /** How they ended, or "planned" if none has run. */
  state: "planned" | "complete" | "paused" | "halted";
  /** Why they paused or halted, as a stable code. */
  reason?: string;
  /** By kind of change: a digest of what it is, without its pace or scope. It is the same in every stack and cluster. */
  changes: Record<string, string>;
  /** The project and stack that it comes from. */
  stack: string;
}

/** One entry of a wave's `changes`. Only changes of one kind can be the same change. */
export interface ChangeId {
  kind: string;
  digest: string;
}

const standing = z.object({
  state: z.string().optional(),
  reason: z.string().optional(),
  changes: z.record(z.string(), z.string()).optional(),
  stack: z.string().optional(),
  /** It came inside a report, which does not claim to be of the same change as its follower. */
  inReport: z.boolean().optional(),
});

export type Predecessor = z.output<typeof standing>;

const inReport = z.object({ wave: standing }).transform(({ wave }) => ({ ...wave, inReport: true }));

/** An element of `after`. Anything but a wave or a report, such as an output that is missing, has no state. */
export const predecessor = z
  .unknown()
  .transform((given): Predecessor => z.union([inReport, standing]).safeParse(given).data ?? {});
