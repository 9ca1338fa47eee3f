/** What an upgrade keeps in its record. It is all that a revert needs, so any later process can finish one. */
import { z } from "zod";
import type { RunRecord } from "../../engine/record/record.ts";
import { revision } from "./templates.ts";

const notesSchema = z.object({
  namespace: z.string(),
  /** Those that had an old agent. */
  pools: z.array(
    z.object({
      name: z.string(),
      release: z.string(),
      good: revision,
      /** Most of the pool had the release before this run, so a revert takes back only the nodes of this run. */
      isEstablished: z.boolean(),
    }),
  ),
});

export type Notes = z.output<typeof notesSchema>;

export const notesOf = (record: Readonly<RunRecord> | undefined): Notes | undefined =>
  notesSchema.safeParse(record?.notes).data;
