import { rampedLimit } from "../pace.ts";

export interface Limits {
  /** Steps at once. A kind of change may have limits of its own beside it. */
  workloads: number;
  /** What `workloads` may double up to. */
  rampTo?: number;
}

/** A stage's limits, which widen as earlier steps outlast the bake. */
export class Ramp<L extends Limits = Limits> {
  readonly #limits: L;
  readonly #bake: number;
  /** When each step will have outlasted the bake. */
  readonly #provenAt: Map<string, number>;

  /** With `earlier`, it goes on at the speed that an earlier stage has gathered. */
  constructor(limits: L, bake: number, earlier?: Ramp) {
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

  limitsAt(now: number): L {
    const { workloads, rampTo } = this.#limits;
    let outlasted = 0;
    for (const time of this.#provenAt.values()) if (time <= now) outlasted++;
    return outlasted === 0 ? this.#limits : { ...this.#limits, workloads: rampedLimit(workloads, rampTo, outlasted) };
  }

  nextChange(now: number): number {
    return Math.min(...this.#provenAt.values().filter((time) => time > now));
  }
}
