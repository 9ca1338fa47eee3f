import { setTimeout as sleep } from "node:timers/promises";

const TIMEOUT_MS = 180_000;

/**
 * Resolves with the first truthy answer of `check`, which is asked less often as time passes.
 * `what` completes "Timed out waiting for …".
 */
export async function waitFor<T>(
  what: string | (() => string),
  check: () => T | Promise<T>,
  timeoutMs = TIMEOUT_MS,
): Promise<NonNullable<Exclude<T, false>>> {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 20; ; pause = Math.min(pause * 1.5, 300)) {
    const answer = await check();
    if (answer) return answer as NonNullable<Exclude<T, false>>;
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${typeof what === "string" ? what : what()}`);
    await sleep(pause);
  }
}

/** Lets simulated work take its time. `Infinity` never ends. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  if (ms === Infinity) await new Promise(() => {});
  if (ms > 0) await sleep(ms, undefined, { signal });
}
