/** For how long each workload has been heard, over all the runs of one trial. Times are in milliseconds. */
import { z } from "zod";
import { cached } from "../../model/cached.ts";
import { digest } from "../../model/digest.ts";
import { MINUTE } from "../../model/duration.ts";

/** A time throughout which a pod is proved to have been heard. */
export interface Span {
  since: number;
  until: number;
}

export const storedLedger = z.object({
  /** Of the change. */
  change: z.string(),
  front: z.number(),
  /** The API server's time of the last look. Absent if some accounts had no room. */
  at: z.number().optional(),
  /** By a digest of the workload's key, in the order of `Account`'s fields. */
  accounts: z.record(z.string(), z.tuple([z.string(), z.number(), z.number(), z.boolean()])),
});

export type StoredLedger = z.output<typeof storedLedger>;

export interface Account {
  /** A digest of what the workload would be kept from. What was heard under other rules does not count. */
  rules: string;
  /** Of its least heard pod. */
  heard: number;
  /** How far the trial has come while it had no pod, which it need not make up for. */
  away: number;
  /** Whether a pod of it has been heard from its start. */
  started: boolean;
  /** By UID. */
  pods: Map<string, { heard: number; until: number }>;
}

/** About 400 kB of the run record. Those that are furthest ahead are left out. */
const MOST_STORED = 10_000;

const WATCH_LAG = MINUTE;

const shortDigest = (text: string): string => digest(text).slice(0, 10);
const progressOf = ({ heard, away }: Account): number => heard + away;

export class Ledger {
  readonly #duration: number;
  readonly #change: string;
  readonly #earlier: StoredLedger["accounts"];
  #accounts = new Map<string, Account>();
  /** How far the best heard workload has come. One that appears later begins there, or churn would never let a trial end. */
  #front: number;
  #at?: number;

  constructor(duration: number, change: string, stored?: StoredLedger) {
    this.#duration = duration;
    this.#change = change;
    this.#earlier = stored?.accounts ?? {};
    this.#at = stored?.at;
    // Another change may reach workloads that this one did not, and they have yet to be heard in full.
    this.#front = stored?.change === change ? stored.front : 0;
  }

  /** Keeps the accounts of these workloads, and no others. `at` and `runsSince` are by the API server's clock. */
  open(workloads: { key: string; rules: string; runsSince: number }[], at: number): void {
    const accountOf = ({ key, rules, runsSince }: (typeof workloads)[number]): Account => {
      const known = this.#accounts.get(key) ?? this.#recall(key);
      if (known?.rules === rules) return known;
      // It ran at the last look, and has come under the change since.
      const isOld = runsSince < (this.#at ?? -Infinity) - WATCH_LAG;
      return { rules, heard: 0, away: known || isOld ? 0 : this.#front, started: false, pods: new Map() };
    };
    this.#accounts = new Map(workloads.map((workload) => [workload.key, accountOf(workload)]));
    this.#at = at;
  }

  of(key: string): Account | undefined {
    return this.#accounts.get(key);
  }

  /** Credits each workload with what the spans of its pods add. Returns whether any that owed time has gained some. */
  credit(spansOf: (key: string) => [uid: string, span: Span | undefined][], now: number, elapsed: number): boolean {
    const before = this.#front;
    const away: Account[] = [];
    let hasGained = false;
    for (const [key, account] of this.#accounts) {
      const spans = spansOf(key);
      const had = progressOf(account);
      creditPods(account, spans, now);
      if (spans.length === 0) away.push(account);
      else this.#front = Math.max(this.#front, progressOf(account));
      hasGained ||= had < this.#duration && progressOf(account) > had;
    }
    const isEmpty = away.length === this.#accounts.size;
    if (isEmpty) this.#front += elapsed;
    for (const account of away) account.away += this.#front - before;
    return hasGained || isEmpty;
  }

  owes(key: string): boolean {
    const account = this.#accounts.get(key);
    return account !== undefined && progressOf(account) < this.#duration;
  }

  /** How much of the trial is done: for all of these workloads, or without any for the best heard one. */
  done(keys: string[] = []): number {
    const accounts = keys.flatMap((key) => this.#accounts.get(key) ?? []);
    const least = accounts.reduce((min, account) => Math.min(min, progressOf(account)), Infinity);
    return Math.min(this.#duration, accounts.length > 0 ? least : this.#front);
  }

  /** The workloads in `forgotten` are stored as never heard. */
  store(forgotten: ReadonlySet<string>): StoredLedger {
    const accounts = [...this.#accounts]
      .map(([key, account]) => ({ ...account, key, ...(forgotten.has(key) && { heard: 0, away: 0, started: false }) }))
      .sort((a, b) => progressOf(a) - progressOf(b));
    const dropped = accounts[MOST_STORED];
    const entries = accounts.slice(0, MOST_STORED).map(({ key, rules, heard, away, started }) => {
      return [shortDigest(key), [rules, Math.floor(heard), Math.floor(away), started]];
    });
    return {
      change: this.#change,
      front: Math.floor(dropped ? progressOf(dropped) : this.#front),
      at: dropped ? undefined : this.#at,
      accounts: Object.fromEntries(entries) as StoredLedger["accounts"],
    };
  }

  #recall(key: string): Account | undefined {
    const stored = this.#earlier[shortDigest(key)];
    return stored && { rules: stored[0], heard: stored[1], away: stored[2], started: stored[3], pods: new Map() };
  }
}

/** A new pod begins where the best heard of the others stands, so that replacing pods one by one costs nothing. */
function creditPods(account: Account, spans: [string, Span | undefined][], now: number): void {
  const earlier = account.pods;
  const best = earlier.values().reduce((most, { heard }) => Math.max(most, heard), account.heard);
  account.pods = new Map();
  for (const [uid, span] of spans) {
    const pod = cached(earlier, uid, () => ({ heard: best, until: now }));
    account.pods.set(uid, pod);
    if (!span || span.until <= Math.max(span.since, pod.until)) continue;
    pod.heard += span.until - Math.max(span.since, pod.until);
    pod.until = span.until;
  }
  if (spans.length > 0)
    account.heard = account.pods.values().reduce((min, { heard }) => Math.min(min, heard), Infinity);
}
