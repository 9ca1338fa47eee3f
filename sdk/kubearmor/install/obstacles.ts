import { setTimeout as sleep } from "node:timers/promises";

import { milliseconds, SECOND } from "../../model/duration.ts";
import { backOff } from "../../model/retry.ts";
import { listSome } from "../../model/wording.ts";

/** Asks until `obstacle` names none, and throws the last one when the time is up. */
export async function waitUntilClear(
  obstacle: () => Promise<string | undefined>,
  timeout: string,
  signal?: AbortSignal,
): Promise<void> {
  const deadline = Date.now() + milliseconds(timeout);
  for (let retry = 0; ; retry++) {
    const found = await obstacle();
    if (found === undefined) return;
    if (Date.now() >= deadline) throw new Error(`Gave up after ${timeout}: ${found}`);
    await sleep(backOff({ first: 100, longest: 2 * SECOND }, retry), undefined, { signal });
  }
}

/** Names up to ten items, for a message whose reader has to act on each. */
export const listed = (names: readonly string[]): string => listSome(names, 10);
