/** A bake: the run starts nothing, and gives what it has changed the time to fail. */
import { formatDuration, milliseconds, SECOND } from "../model/duration.ts";
import { backOff } from "../model/retry.ts";
import type { Work } from "./change.ts";
import type { Session } from "./live/context.ts";

const RECONFIRM = { first: SECOND / 4, longest: 30 * SECOND };

/**
 * It counts from when the last step of `stage` came into force, so time between two runs counts too. Without a stage it
 * is the run's last bake, which ends on a fresh read however short it is. False if it was cut short.
 */
export type Bake = (stage: string | undefined, length: number) => Promise<boolean>;

export function bakesOf(session: Session, work: Work): Bake {
  const { clock, progress, record, stops } = session;
  let confirmed = -Infinity;
  let readAt = -Infinity;
  return async (stage, length) => {
    // A step that was out of force for a while comes into force anew, which moves the end.
    const end = (): number => (record.lastChange(stage)?.at ?? -Infinity) + length;
    // One whose time ran out while no run was there has yet to be confirmed.
    const isUnconfirmed = (): boolean => (length > 0 || stage === undefined) && end() > confirmed;
    // A stage whose steps all failed moves no end, and yet it took time.
    const isStale = (): boolean => stage === undefined && clock.now() > readAt + SECOND;
    const isDue = (): boolean => work.isWatching() && (isUnconfirmed() || isStale());
    let baked = true;
    while (baked && isDue()) {
      const until = end();
      const left = until - clock.now();
      if (length > 0 && left > 0 && !stops.isUrgent)
        progress.say(`Baking for ${formatDuration(left)}, while nothing starts.`);
      baked = (await watchUntil(session, work, length > 0 ? until : 0)) && (await confirm(session, work));
      if (baked) [confirmed, readAt] = [until, clock.now()];
    }
    await settle(session, work);
    return baked;
  };
}

/** Waits for every step and rollback that is under way, however the run was stopped. */
export async function settle({ waiters, progress }: Session, work: Work): Promise<void> {
  await waiters.until(() => {
    const unsettled = work.unsettled();
    progress.waitFor(unsettled);
    return unsettled === undefined || undefined;
  });
}

function watchUntil(
  { waiters, stops, progress }: Session,
  work: Work,
  time: number,
  what = "the bake to end",
): Promise<boolean> {
  return waiters.until((wait) => {
    if (wait.now >= time || !work.isWatching()) return true;
    if (stops.isUrgent) return false;
    progress.waitFor(work.unsettled() ?? what);
    wait.until(time);
    return undefined;
  });
}

/** A bake ends on fresh readings. What they cannot show to be well passes nothing, and in the end halts the run. */
async function confirm(session: Session, work: Work): Promise<boolean> {
  const { clock, gates, pace, stops } = session;
  const endedAt = clock.now();
  // A watch may tell of trouble late, and the judge then needs a whole podTimeout to call it harm and have it undone.
  const patience = 2 * milliseconds(pace.podTimeout);
  // On a busy fleet some pod is always starting, so doubt that begins after the watch has caught up is not waited for.
  let caughtUpAt: number | undefined;
  for (let retry = 0; work.isWatching(); retry++) {
    const [lagging] = await Promise.all([work.readAfresh(), gates.read()]);
    const unconfirmed = lagging ?? work.unconfirmed((caughtUpAt ??= clock.now()));
    if (unconfirmed === undefined) break;
    if (clock.now() > endedAt + patience && work.unsettled() === undefined) {
      const detail = `After its bake it waited ${formatDuration(patience)} for ${unconfirmed}, so it cannot tell that all is well.`;
      stops.add({ state: "halted", reason: "unconfirmed", detail });
    }
    if (stops.current) return false;
    if (!(await watchUntil(session, work, clock.now() + backOff(RECONFIRM, retry), unconfirmed))) return false;
  }
  if (work.unsettled() === undefined && !gates.closed) return true;
  // After a wait for a rollback or a gate, what was read is out of date.
  await settle(session, work);
  return (await awaitGates(session)) && confirm(session, work);
}

function awaitGates({ waiters, gates, stops, progress }: Session): Promise<boolean> {
  return waiters.until(() => {
    const { closed } = gates;
    progress.waitFor(closed?.cause);
    return closed ? stops.current && false : true;
  });
}
