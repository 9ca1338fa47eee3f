import type { Clock } from "../../sdk/model/clock.ts";
import { HOUR } from "../../sdk/model/duration.ts";

interface Timer {
  at: number;
  order: number;
  callback?: () => void;
}

/** A run that has not ended after this long never will. */
const PATIENCE = 14 * 24 * HOUR;

const isBefore = (a: Timer, b: Timer) => (a.at === b.at ? a.order < b.order : a.at < b.at);

/** Time that moves only when nothing else can. Timers are kept in a binary heap, and fire in a repeatable order. */
export class VirtualClock implements Clock {
  #now: number;
  #timers: Timer[] = [];
  #made = 0;

  constructor(now: number) {
    this.#now = now;
  }

  now() {
    return this.#now;
  }

  after(ms: number, callback: () => void) {
    const timer: Timer = { at: this.#now + Math.max(0, ms), order: this.#made++, callback };
    const heap = this.#timers;
    let index = heap.length;
    for (let parent; index > 0 && isBefore(timer, heap[(parent = (index - 1) >> 1)]); index = parent) {
      heap[index] = heap[parent];
    }
    heap[index] = timer;
    return () => void (timer.callback = undefined);
  }

  /** Lets time pass while no promise is waiting on it. */
  advance(ms: number) {
    const end = this.#now + ms;
    while (this.#timers.length > 0 && this.#timers[0].at <= end) this.#fireNext();
    this.#now = end;
  }

  /** Lets time pass until `work` settles. All promise callbacks run between one instant and the next. */
  async until<T>(work: Promise<T>): Promise<T> {
    let settled = false;
    const settle = () => (settled = true);
    work.then(settle, settle);
    const deadline = this.#now + PATIENCE;
    for (;;) {
      await new Promise(setImmediate);
      if (settled) return work;
      while (this.#timers.length > 0 && !this.#timers[0].callback) this.#pop();
      if (this.#timers.length === 0) throw new Error("Deadlock: the run waits for something that nothing will do.");
      const instant = this.#timers[0].at;
      if (instant > deadline) throw new Error("The run had not ended after two weeks of simulated time.");
      while (this.#timers[0]?.at === instant) this.#fireNext();
    }
  }

  #fireNext() {
    const { at, callback } = this.#pop();
    this.#now = at;
    callback?.();
  }

  #pop() {
    const heap = this.#timers;
    const first = heap[0];
    const last = heap.pop()!;
    if (heap.length === 0) return first;
    let index = 0;
    for (let child = 1; child < heap.length; child = 2 * index + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child += 1;
      if (!isBefore(heap[child], last)) break;
      heap[index] = heap[child];
      index = child;
    }
    heap[index] = last;
    return first;
  }
}
