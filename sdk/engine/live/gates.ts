import { argument } from "../../model/argument-names.ts";
import { coalesced } from "../../model/async.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import type { Stop } from "../../model/reasons.ts";
import type { PacedRun } from "./context.ts";
import { whyClosed } from "./gate-check.ts";
import type { Stops } from "./stops.ts";
import { THE_RUN, type Waiters } from "./waiters.ts";

const REREAD_WHILE_OPEN = 5 * SECOND;
const REREAD_WHILE_CLOSED = 2 * SECOND;

type HaltReason = Extract<Stop, { state: "halted" }>["reason"];

export interface Closure {
  cause: string;
  since: number;
}

interface Condition {
  cause: () => string | undefined;
  since?: number;
}

/** What every step waits for: the change's gates, and the run's own conditions, such as a healthy webhook. */
export class Gates {
  readonly #run: PacedRun & { waiters: Waiters; stops: Stops };
  readonly #conditions: Condition[] = [];
  #reading?: Closure;
  #readAt = -Infinity;

  constructor(run: PacedRun & { waiters: Waiters; stops: Stops }) {
    this.#run = run;
  }

  get closed(): Closure | undefined {
    for (const condition of this.#conditions) {
      const cause = condition.cause();
      if (cause !== undefined) return { cause, since: condition.since ?? this.#run.clock.now() };
    }
    return this.#reading;
  }

  /** Reads every gate afresh; one that cannot be read is closed. Only such a reading halts the run. */
  readonly read = coalesced(async () => {
    const { clock, pace, waiters } = this.#run;
    if (pace.gates.length === 0) return;
    const causes = await Promise.all(pace.gates.map((gate) => whyClosed(this.#run, gate)));
    const index = causes.findIndex((cause) => cause !== undefined);
    const before = this.#reading;
    this.#readAt = clock.now();
    const since = before?.since ?? this.#readAt;
    this.#reading =
      index < 0 ? undefined : { cause: `${argument("gates")}[${index}] is closed: ${causes[index]}`, since };
    if (this.#reading) this.#haltIfOverdue(this.#reading, "gate-closed");
    if (before ?? this.#reading) waiters.wake(THE_RUN);
  });

  /** Keeps reading the gates until the run ends, so that they also bind soaks and bakes. */
  follow(): void {
    const { pace, waiters } = this.#run;
    const follow = async (): Promise<void> => {
      for (;;) {
        await waiters.until((wait) => {
          const due = this.#readAt + (this.#reading ? REREAD_WHILE_CLOSED : REREAD_WHILE_OPEN);
          wait.only([THE_RUN]);
          wait.until(due);
          return wait.now >= due || undefined;
        });
        await this.read();
      }
    };
    if (pace.gates.length > 0) void follow().catch(() => undefined);
  }

  /** Counts as a closed gate whenever `cause` gives one. With `reason`, podTimeout of that halts the run. */
  closeWhile(cause: () => string | undefined, reason?: HaltReason): void {
    const { pace, waiters } = this.#run;
    const condition: Condition = { cause };
    this.#conditions.push(condition);
    void waiters
      .until((wait) => {
        const now = cause();
        if ((now === undefined) !== (condition.since === undefined)) waiters.wake(THE_RUN);
        const since = condition.since ?? wait.now;
        condition.since = now === undefined ? undefined : since;
        if (now === undefined || !reason) return;
        wait.until(since + milliseconds(pace.podTimeout));
        this.#haltIfOverdue({ cause: now, since }, reason);
      })
      .catch(() => undefined);
  }

  #haltIfOverdue({ cause, since }: Closure, reason: HaltReason): void {
    const { clock, pace, stops } = this.#run;
    if (stops.current || clock.now() < since + milliseconds(pace.podTimeout)) return;
    stops.add({ state: "halted", reason, detail: `For ${pace.podTimeout}, ${cause}.` });
  }
}
