/** What a rollout keeps in its run record. The trials keep their own notes there, under `trial` and `nodeTrial`. */
import { z } from "zod";
import type { Session } from "../../engine/live/context.ts";
import type { StoredChange } from "./objects.ts";

const names = z.array(z.string());

const notesSchema = z.object({
  stages: z.array(z.object({ name: z.string(), namespaces: names, nodes: names.default([]) })),
  /** The `policyId` of each copy. A revert that was killed must still know them in receipts, when they are deleted. */
  copies: names.default([]),
  /** The `confinements` that have passed a trial. Release 0.2.0 noted none. */
  tried: names.optional(),
});

/** Undefined until the trial has passed. */
export function notesOf({ record }: Session): z.output<typeof notesSchema> | undefined {
  return notesSchema.safeParse(record.view.notes).data;
}

export function addNotes({ record }: Session, notes: object): void {
  record.update({ notes: { ...(record.view.notes as object | undefined), ...notes } });
}

/** A hit outlasts an edit of the policy, since the edit may not permit it. */
export function trialNotesIn(notes: unknown): unknown {
  return z.object({ trial: z.unknown().optional(), nodeTrial: z.unknown().optional() }).safeParse(notes).data;
}

export const hasBegunTrial = ({ record }: Session): boolean =>
  z.object({ trial: z.object({}) }).safeParse(record.view.notes).success;

/** Adds these changes' copies to the notes, and returns all that the run has written. */
export function noteCopies(session: Session, changes: StoredChange[]): string[] {
  const known = notesOf(session)?.copies ?? [];
  const copies = [...new Set([...known, ...changes.flatMap(({ copy }) => copy ?? [])])];
  if (copies.length > known.length) addNotes(session, { copies });
  return copies;
}
