/** What a rollout keeps in its run record. The trial keeps its own notes there, under `trial`. */
import { z } from "zod";
import type { Session } from "../../engine/live/context.ts";
import type { StoredChange } from "./objects.ts";

const notesSchema = z.looseObject({
  stages: z.array(z.object({ name: z.string(), namespaces: z.array(z.string()) })),
  /** The `policyId` of each copy. A revert that was killed must still know them in receipts, when they are deleted. */
  copies: z.array(z.string()).default([]),
});

/** Undefined until the trial has passed. */
export function notesOf({ record }: Session): z.output<typeof notesSchema> | undefined {
  return notesSchema.safeParse(record.view.notes).data;
}

/** A hit outlasts an edit of the policy, since the edit may not permit it. */
export function trialNotesIn(notes: unknown): unknown {
  return z.object({ trial: z.looseObject({}) }).safeParse(notes).data;
}

/** Adds these changes' copies to the notes, and returns all that the run has written. */
export function noteCopies(session: Session, changes: StoredChange[]): string[] {
  const notes = notesOf(session);
  const copies = [...new Set([...(notes?.copies ?? []), ...changes.flatMap(({ copy }) => copy ?? [])])];
  if (copies.length > (notes?.copies.length ?? 0)) session.record.update({ notes: { ...notes, copies } });
  return copies;
}
