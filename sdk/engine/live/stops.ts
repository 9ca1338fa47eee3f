import { argument } from "../../model/argument-names.ts";
import { milliseconds, MINUTE } from "../../model/duration.ts";
import type { Stop } from "../../model/reasons.ts";
import { isOpen } from "../../model/window.ts";
import { operatorPause } from "../record/decision.ts";
import type { PacedRun } from "./context.ts";
import { THE_RUN, type Waiters } from "./waiters.ts";

function paused(reason: "interrupted" | "max-duration" | "window", cause: string): Stop {
  return { state: "paused", reason, detail: `${cause}; the next run goes on.` };
}

/** Why nothing new may start any more. What is in flight always settles. */
export class Stops {
  readonly #run: PacedRun;
  readonly #waiters: Waiters;
  #stop?: Stop;
  #pausedByHand = false;
  #outOfTime = false;
  #error?: Error;

  /** It follows the clock and the signal until `waiters` fails. */
  constructor(run: PacedRun, waiters: Waiters) {
    this.#run = run;
    this.#waiters = waiters;
    const { pace, clock, signal } = run;
    const deadline = pace.maxDuration === undefined ? Infinity : clock.now() + milliseconds(pace.maxDuration);
    const interrupt = (): void => this.#timeIsUp(paused("interrupted", "It was interrupted"));
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    void waiters
      .until((wait) => {
        wait.only([]);
        wait.until(this.#checkTime(wait.now, deadline));
      })
      .catch(() => signal?.removeEventListener("abort", interrupt));
  }

  get current(): Stop | undefined {
    return this.#stop?.state === "halted" || !this.#pausedByHand ? this.#stop : operatorPause(this.#run.name);
  }

  /** The run is to end as soon as it can, so it does not wait out a bake. */
  get isUrgent(): boolean {
    return this.#pausedByHand || this.#outOfTime || this.#error !== undefined;
  }

  /** The first error that was passed to `fail`. */
  get error(): Error | undefined {
    return this.#error;
  }

  /** A halt outranks a pause, and the first of each kind stands. */
  add(stop: Stop): void {
    if (this.#stop && (this.#stop.state === "halted" || stop.state === "paused")) return;
    this.#stop = stop;
    this.#waiters.wake(THE_RUN);
  }

  /** One part of the run met an error that it cannot get past. The others settle, and then the run breaks off. */
  fail(error: Error): void {
    this.#error ??= error;
    this.add({ state: "halted", reason: "cluster-error", detail: error.message });
    this.#waiters.wake(THE_RUN);
  }

  /** Follows the run record, so a `resume` in time takes a `pause` back. */
  setPausedByHand(isPaused: boolean): void {
    if (isPaused === this.#pausedByHand) return;
    this.#pausedByHand = isPaused;
    this.#waiters.wake(THE_RUN);
  }

  #timeIsUp(stop: Stop): void {
    this.#outOfTime = true;
    this.add(stop);
    this.#waiters.wake(THE_RUN);
  }

  /** Returns when to check again. */
  #checkTime(now: number, deadline: number): number {
    const { windows, maxDuration } = this.#run.pace;
    if (now >= deadline)
      this.#timeIsUp(paused("max-duration", `It reached its ${argument("maxDuration")} of ${maxDuration}`));
    if (windows.length === 0 || now >= deadline) return deadline;
    if (!windows.some((window) => isOpen(window, now))) this.add(paused("window", "No window is open"));
    return Math.min(deadline, now - (now % MINUTE) + MINUTE);
  }
}
