import { rampedLimit } from "../pace.ts";
import type { Limits } from "../../restart/plan/stages.ts";

/** A stage's limits, which widen as earlier workloads outlast the bake. */
export class Ramp {
  readonly #limits: Limits;
  readonly #bake: number;
  /** When each workload will have outlasted the bake. */
  readonly #provenAt: Map<string, number>;

  /** With `earlier`, it goes on at the speed that an earlier stage has gathered. */
  constructor(limits: Limits, bake: number, earlier?: Ramp) {
    this.#provenAt = earlier ? earlier.#provenAt : new Map<string, number>();
    this.#limits = limits;
    this.#bake = bake;
  }

  add(key: string, finishedAt: number): void {
    // No more than this many are needed to reach the top, which keeps `limitsAt` cheap.
    if (this.#provenAt.size < 2 * (this.#limits.rampTo ?? 0)) this.#provenAt.set(key, finishedAt + this.#bake);
  }

  /** It failed after all. */
  remove(key: string): void {
    this.#provenAt.delete(key);
  }

  limitsAt(now: number): Limits {
    const { workloads, rampTo } = this.#limits;
    let outlasted = 0;
    for (const time of this.#provenAt.values()) if (time <= now) outlasted++;
    return outlasted === 0 ? this.#limits : { ...this.#limits, workloads: rampedLimit(workloads, rampTo, outlasted) };
  }

  nextChange(now: number): number {
    return Math.min(...this.#provenAt.values().filter((time) => time > now));
  }
}
