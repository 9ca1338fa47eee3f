/** A bake: the run starts nothing, and gives what it has changed the time to fail. */
import { formatDuration, milliseconds, SECOND } from "../model/duration.ts";
import { backOff } from "../model/retry.ts";
import type { Session } from "./live/context.ts";
import type { Work } from "./work.ts";

const RECONFIRM = { first: SECOND / 4, longest: 30 * SECOND };

/** It counts from the last change, `since`, so time between two runs counts too. False if it was cut short. */
export type Bake = (since: number | undefined, length: number) => Promise<boolean>;

export function bakesOf(session: Session, work: Work): Bake {
  const { clock, progress, stops } = session;
  let confirmed = -Infinity;
  return async (since = -Infinity, length) => {
    const until = since + length;
    // One whose time ran out while no run was there has yet to be confirmed.
    const isDue = length > 0 && until > confirmed && work.isWatching();
    const left = isDue ? until - clock.now() : 0;
    if (left > 0 && !stops.isUrgent) progress.say(`Baking for ${formatDuration(left)}, while nothing starts.`);
    const baked = !isDue || ((await watchUntil(session, work, until)) && (await confirm(session, work)));
    if (isDue && baked) confirmed = until;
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

function watchUntil({ waiters, stops, progress }: Session, work: Work, time: number): Promise<boolean> {
  return waiters.until((wait) => {
    if (wait.now >= time || !work.isWatching()) return true;
    if (stops.isUrgent) return false;
    progress.waitFor(work.unsettled() ?? "the bake to end");
    wait.until(time);
    return undefined;
  });
}

/** A bake ends on fresh readings. On a busy fleet some pod is always starting, so later ones are not waited for. */
async function confirm(session: Session, work: Work): Promise<boolean> {
  const { clock, gates, policy, stops } = session;
  const endedAt = clock.now();
  const deadline = endedAt + milliseconds(policy.podTimeout);
  for (let retry = 0; work.isWatching(); retry++) {
    const [unconfirmed] = await Promise.all([work.unconfirmed(endedAt), gates.read()]);
    if (unconfirmed === undefined || clock.now() > deadline) break;
    if (stops.current || !(await watchUntil(session, work, clock.now() + backOff(RECONFIRM, retry)))) return false;
  }
  return awaitGates(session);
}

function awaitGates({ waiters, gates, stops, progress }: Session): Promise<boolean> {
  return waiters.until(() => {
    const { closed } = gates;
    progress.waitFor(closed?.cause);
    return closed ? stops.current && false : true;
  });
}
