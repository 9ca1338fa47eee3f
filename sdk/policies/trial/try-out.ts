/** The trial as a part of a run. It keeps its progress and its hits in the record's notes, under `trial`. */
import { z } from "zod";
import type { Session } from "../../engine/live/context.ts";
import { milliseconds, MINUTE } from "../../model/duration.ts";
import type { Stop } from "../../model/reasons.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import type { Restrictions } from "../rollout/change.ts";
import { idOf } from "../rollout/names.ts";
import { hitMessage, passedMessages, unfinishedMessage } from "./messages.ts";
import type { TrialSetting } from "./setting.ts";
import { Trial, trialNotes, type TrialNotes } from "./trial.ts";

export interface TrialSubject extends Pick<TrialSetting, "changes" | "openFeeds" | "soonConfined"> {
  rollout: Rollout;
}

export type TrialOutcome =
  | { state: "passed" }
  /** The next run goes on. `stop` says how much has been heard, and what is awaited. */
  | { state: "paused"; stop: Stop }
  /** The update must fail with `message`. The record must stay, since it keeps the hits. */
  | { state: "failed"; message: string };

/** Long enough to find the other hits, and so save an update for each. The time that was heard is kept. */
const AFTER_A_HIT = 10 * MINUTE;

const UNHEARD: Stop = { state: "paused", reason: "unheard", detail: "It has not heard enough; the next run goes on." };

/** Whatever the outcome, it has blocked nothing, and leaves nothing in the cluster but its notes. */
export async function tryOut(session: Session, subject: TrialSubject, reach: Restrictions): Promise<TrialOutcome> {
  const { cluster, clock, fleet, name, progress, record, stops, waiters } = session;
  const { changes, openFeeds, soonConfined, rollout } = subject;
  const serverNow = (): number => session.serverNow();
  // Every waiter is rejected once a watch or the lease is lost, after which the fleet is stale.
  let failure: Error | undefined;
  waiters.until((wait) => wait.only([])).catch((error: Error) => (failure = error));
  const save = (trial: TrialNotes): Promise<void> => {
    record.update({ notes: { ...(record.view.notes as object | undefined), trial } });
    return record.save();
  };
  const result = await Trial.run(
    { cluster, clock, fleet, serverNow, id: idOf(name), changes, openFeeds, soonConfined, rollout, reach },
    {
      notes: z.object({ trial: trialNotes }).safeParse(record.view.notes).data?.trial,
      save,
      say: (message) => progress.say(message),
      isStopped: () => (failure ?? stops.current) !== undefined,
      patience: milliseconds(rollout.podTimeout),
      afterHit: AFTER_A_HIT,
    },
  );
  if (result.verdict === "hit") return { state: "failed", message: hitMessage(result) };
  if (failure) throw failure;
  if (result.verdict === "passed") {
    if (milliseconds(rollout.trial) > 0) for (const message of passedMessages(result)) progress.say(message);
    return { state: "passed" };
  }
  const stop = stops.current ?? UNHEARD;
  return { state: "paused", stop: { ...stop, detail: `${stop.detail} ${unfinishedMessage(result, rollout.trial)}` } };
}
