import { Groups } from "../../fleet/groups.ts";
import type { Clock } from "../../model/clock.ts";
import { SECOND } from "../../model/duration.ts";

/** What a condition that is not yet met says about when to ask it again. */
export interface Wait {
  readonly now: number;
  /** Ask again by this time at the latest. A time that has passed is ignored. */
  until(time: number): void;
  /** Ask again only when one of these subjects changes, and not at every change. */
  only(subjects: readonly string[]): void;
}

interface Waiter {
  /** Waiters are asked in this order. */
  rank: number;
  ask(): void;
  subjects: readonly string[];
  timer?: { at: number; cancel: () => void };
}

/** The subject of whatever bears on every step: a stop, a gate, a node. */
export const THE_RUN = "the run";
export const nodeSubject = (name: string | undefined): string => `node ${name}`;
/** The subject of a workload's pods once they are terminating. Until then it is the workload's UID. */
export const stoppingSubject = (workloadUid: string): string => `stopping ${workloadUid}`;

const EVERYTHING = ["everything"] as const;
const LAST = 2 ** 40;
const SOON = SECOND / 10;

/** Wakes whoever waits on a condition when the cluster changes or a time comes. Nothing in a run polls the fleet. */
export class Waiters {
  readonly #clock: Clock;
  readonly #all = new Set<Waiter>();
  readonly #bySubject = new Groups<Waiter, number>();
  readonly #due = new Set<Waiter>();
  readonly #soon = new Set<string>();
  #cancelSoon?: () => void;
  #made = 0;
  #roundIsDue = false;
  #failure?: Error;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Resolves with the first answer that is not undefined. With `last`, it is asked after the other conditions. */
  until<T>(condition: (wait: Wait) => T | undefined, { last = false } = {}): Promise<T> {
    const { promise, resolve, reject } = Promise.withResolvers<T>();
    const ask = (): void => {
      try {
        const answer = this.#ask(waiter, condition);
        if (answer === undefined) return;
        resolve(answer);
      } catch (error) {
        reject(error);
      }
      this.#all.delete(waiter);
      this.#due.delete(waiter);
      this.#arm(waiter, [], Infinity);
    };
    const waiter: Waiter = { rank: this.#made++ + (last ? LAST : 0), ask, subjects: [] };
    this.#all.add(waiter);
    ask();
    return promise;
  }

  /** Wakes the waiters on these subjects, and those on every change. A burst of calls makes one round of asking. */
  wake(...subjects: string[]): void {
    for (const subject of subjects) for (const waiter of this.#bySubject.of(subject)) this.#due.add(waiter);
    if (this.#roundIsDue || this.#failure) return;
    this.#roundIsDue = true;
    this.#clock.after(0, () => this.#askThoseDue());
  }

  /** As `wake`, for a change that is not pressing. Those that come close together are looked at together. */
  wakeSoon(subject: string): void {
    if (this.#failure) return;
    this.#soon.add(subject);
    this.#cancelSoon ??= this.#clock.after(SOON, () => {
      this.#cancelSoon = undefined;
      this.wake(...this.#soon);
      this.#soon.clear();
    });
  }

  /** Rejects every waiter, now and from now on. */
  readonly fail = (error: Error): void => {
    this.#failure ??= error;
    this.#cancelSoon?.();
    for (const waiter of [...this.#all]) waiter.ask();
  };

  #ask<T>(waiter: Waiter, condition: (wait: Wait) => T | undefined): T | undefined {
    if (this.#failure) throw this.#failure;
    const now = this.#clock.now();
    let wakeAt = Infinity;
    let subjects: readonly string[] = EVERYTHING;
    const answer = condition({
      now,
      until: (time) => void (wakeAt = time > now ? Math.min(wakeAt, time) : wakeAt),
      only: (chosen) => void (subjects = chosen),
    });
    if (answer === undefined) this.#arm(waiter, subjects, wakeAt);
    return answer;
  }

  #arm(waiter: Waiter, subjects: readonly string[], at: number): void {
    if (subjects.length !== waiter.subjects.length || subjects.some((each, index) => each !== waiter.subjects[index])) {
      for (const subject of waiter.subjects) this.#bySubject.delete(subject, waiter.rank);
      for (const subject of subjects) this.#bySubject.set(subject, waiter.rank, waiter);
      waiter.subjects = subjects;
    }
    if (waiter.timer?.at === at) return;
    waiter.timer?.cancel();
    const ring = (): void => {
      waiter.timer = undefined;
      this.#due.add(waiter);
      this.wake();
    };
    waiter.timer = at === Infinity ? undefined : { at, cancel: this.#clock.after(at - this.#clock.now(), ring) };
  }

  #askThoseDue(): void {
    this.#roundIsDue = false;
    for (const waiter of this.#bySubject.of(EVERYTHING[0])) this.#due.add(waiter);
    const due = [...this.#due];
    this.#due.clear();
    for (const waiter of due.sort((a, b) => a.rank - b.rank)) if (this.#all.has(waiter)) waiter.ask();
  }
}
