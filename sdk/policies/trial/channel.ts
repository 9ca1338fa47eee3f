import type { Span } from "./ledger.ts";

/** Since `open` nothing is known to be lost, though only the span itself is proved. */
export type Hearing = Span & { open: number };

/** Why a feed is not connected, and since when. */
interface Failure {
  cause: string;
  since: number;
}

/** A feed is not quite in order, so a sign of life vouches only for what came before the last but one. */
const SIGNS_BEHIND = 2;

/** One connection to a node, and the time for which its signs of life prove that it was heard. */
export class Channel {
  readonly #longestGap: number;
  #failure?: Failure;
  #open = Infinity;
  #first = Infinity;
  #signs: number[] = [];

  constructor(longestGap: number, failure: Failure) {
    this.#longestGap = longestGap;
    this.#failure = failure;
  }

  get failure(): Failure | undefined {
    return this.#failure;
  }

  get hearing(): Hearing {
    return { open: this.#open, since: this.#first, until: this.#signs[0] ?? -Infinity };
  }

  connect(now: number): void {
    if (!this.#failure) return;
    this.#failure = undefined;
    this.lose(now);
  }

  disconnect(now: number, cause: string): void {
    this.#failure = { cause, since: this.#failure?.since ?? now };
    this.lose(Infinity);
  }

  /** Something before this time may have been lost. */
  lose(until: number): void {
    this.#open = this.#failure ? Infinity : until;
    this.#first = Infinity;
    this.#signs = [];
  }

  sign(now: number): void {
    if (this.#failure) return;
    if (now - (this.#signs.at(-1) ?? now) > this.#longestGap) this.lose(now);
    this.#first = Math.min(this.#first, now);
    this.#signs = [...this.#signs.slice(-SIGNS_BEHIND), now];
  }

  isSilent(now: number): boolean {
    return now - (this.#signs.at(-1) ?? -Infinity) > this.#longestGap;
  }
}
