import type { Clock } from "../model/clock.ts";
import { SECOND } from "../model/duration.ts";

/** After an idle spell, the requests that the rate allows in this much time may go at once. */
const BURST = SECOND / 4;
const SLOWEST = 1 / 8;
/** The share of the full rate that is won back each second after the server has shed load. */
const RECOVERY = 1 / 10;

/** Lets requests go in order, at a limited rate, which falls while the server is shedding load. */
export class Pacer {
  readonly #clock: Clock;
  readonly #interval: number;
  readonly #waiting: (() => void)[] = [];
  #nextAt = -Infinity;
  #slowed = { to: 1, until: -Infinity };
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock, requestsPerSecond: number) {
    this.#clock = clock;
    this.#interval = SECOND / requestsPerSecond;
  }

  turn(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting.push(resolve);
      this.#release();
    });
  }

  /** Holds every request for `ms`, then goes on at half the rate. Refusals that come together count once. */
  slowDown(ms: number): void {
    const now = this.#clock.now();
    const to = now < this.#slowed.until ? this.#slowed.to : Math.max(SLOWEST, this.#share(now) / 2);
    this.#slowed = { to, until: Math.max(this.#slowed.until, now + ms) };
    this.#nextAt = Math.max(this.#nextAt, this.#slowed.until);
  }

  /** Releases every waiting request, each of which then finds that the client is closed. */
  close(): void {
    this.#cancelTimer?.();
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  #share(now: number): number {
    return Math.min(1, this.#slowed.to + (RECOVERY * (now - this.#slowed.until)) / SECOND);
  }

  #release(): void {
    this.#cancelTimer?.();
    const now = this.#clock.now();
    while (this.#waiting.length > 0 && this.#nextAt <= now) {
      this.#nextAt = Math.max(this.#nextAt, now - BURST) + this.#interval / this.#share(now);
      this.#waiting.shift()?.();
    }
    if (this.#waiting.length > 0) this.#cancelTimer = this.#clock.after(this.#nextAt - now, () => this.#release());
  }
}
