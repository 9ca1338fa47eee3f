import type { Clock } from "../../model/clock.ts";

interface Waiter {
  check(): void;
  reject(error: unknown): void;
  /** While set, only news of this workload, or its own time, is a reason to ask it again. */
  subject?: string;
  wakeAt: number;
}

interface Interest {
  /** The UID of the one workload that the condition depends on, unless it calls `heedEverything`. */
  subject?: string;
  /** It is asked after all the others. */
  late?: boolean;
}

/** Wakes whoever waits on a condition when the cluster changes or a time comes. Nothing in a run polls the fleet. */
export class Pulse {
  private readonly clock: Clock;
  private readonly waiters = new Set<Waiter>();
  private readonly lateWaiters = new Set<Waiter>();
  private news = new Set<string>();
  private asking?: Waiter;
  private timer?: { at: number; cancel: () => void };
  private failure?: Error;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** Resolves with the first answer of `condition` that is not undefined. It is asked at once, and again at beats. */
  until<T>(condition: () => T | undefined, { subject, late }: Interest = {}): Promise<T> {
    const waiters = late ? this.lateWaiters : this.waiters;
    return new Promise<T>((resolve, reject) => {
      const check = (): void => {
        // A condition may start a workload, whose own is then asked within it.
        const outer = this.asking;
        this.asking = Object.assign(waiter, { subject, wakeAt: Infinity });
        try {
          if (this.failure) throw this.failure;
          const answer = condition();
          if (answer === undefined) return;
          resolve(answer);
        } catch (error) {
          waiter.reject(error);
        } finally {
          this.asking = outer;
        }
        waiters.delete(waiter);
      };
      const waiter: Waiter = { check, reject, wakeAt: Infinity };
      waiters.add(waiter);
      check();
    });
  }

  /** Whether `time` has come. If it has not, the condition that asks is asked again when it does. */
  hasCome(time: number): boolean {
    if (this.clock.now() >= time) return true;
    if (this.asking) this.asking.wakeAt = Math.min(this.asking.wakeAt, time);
    this.beatAt(time);
    return false;
  }

  /** The condition that is being asked now waits on more than its own workload. */
  heedEverything(): void {
    if (this.asking) this.asking.subject = undefined;
  }

  /** Something changed. A burst of changes makes one beat. */
  readonly poke = (): void => this.beatAt(this.clock.now());

  /** This workload changed; without one, something that bears on all of them. */
  tell(subject?: string): void {
    if (subject !== undefined) this.news.add(subject);
    else for (const waiter of this.waiters) waiter.subject = undefined;
    this.poke();
  }

  /** Rejects every waiter, now and from now on. */
  readonly fail = (error: Error): void => {
    this.failure ??= error;
    this.beat();
  };

  private beatAt(at: number): void {
    if (this.failure || at >= (this.timer?.at ?? Infinity)) return;
    this.timer?.cancel();
    this.timer = { at, cancel: this.clock.after(at - this.clock.now(), () => this.beat()) };
  }

  private beat(): void {
    this.timer?.cancel();
    this.timer = undefined;
    const { news } = this;
    this.news = new Set();
    const now = this.clock.now();
    let next = Infinity;
    for (const waiter of [...this.waiters, ...this.lateWaiters]) {
      const { subject, wakeAt } = waiter;
      if (this.failure || subject === undefined || news.has(subject) || wakeAt <= now) waiter.check();
      else next = Math.min(next, wakeAt);
    }
    this.beatAt(next);
  }
}
