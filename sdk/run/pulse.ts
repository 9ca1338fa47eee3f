import type { Clock } from "../model/clock.ts";

interface Waiter {
  check(): void;
  reject(error: unknown): void;
}

/** Wakes whoever waits on a condition when the cluster changes or a time comes. Nothing in a run polls the fleet. */
export class Pulse {
  private readonly clock: Clock;
  private readonly waiters = new Set<Waiter>();
  private readonly lateWaiters = new Set<Waiter>();
  private timer?: { at: number; cancel: () => void };
  private failure?: Error;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /**
   * Resolves with the first answer of `condition` that is not undefined. It is asked at once, and again at each beat;
   * a `late` one after all the others.
   */
  until<T>(condition: () => T | undefined, { late = false } = {}): Promise<T> {
    const waiters = late ? this.lateWaiters : this.waiters;
    return new Promise<T>((resolve, reject) => {
      const check = (): void => {
        try {
          if (this.failure) throw this.failure;
          const answer = condition();
          if (answer === undefined) return;
          resolve(answer);
        } catch (error) {
          waiter.reject(error);
        }
        waiters.delete(waiter);
      };
      const waiter: Waiter = { check, reject };
      waiters.add(waiter);
      check();
    });
  }

  /** Whether `time` has come. If it has not, there will be a beat when it does. */
  hasCome(time: number): boolean {
    if (this.clock.now() >= time) return true;
    if (time < Infinity) this.beatAt(time);
    return false;
  }

  /** Something changed. A burst of changes makes one beat. */
  readonly poke = (): void => this.beatAt(this.clock.now());

  /** Rejects every waiter, now and from now on. */
  readonly fail = (error: Error): void => {
    this.failure ??= error;
    this.beat();
  };

  private beatAt(at: number): void {
    if (this.failure || (this.timer && this.timer.at <= at)) return;
    this.timer?.cancel();
    this.timer = { at, cancel: this.clock.after(at - this.clock.now(), () => this.beat()) };
  }

  private beat(): void {
    this.timer?.cancel();
    this.timer = undefined;
    for (const waiter of [...this.waiters, ...this.lateWaiters]) waiter.check();
  }
}
