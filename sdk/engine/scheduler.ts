/** Gives the tasks of one stage their turns. It knows nothing of what a task does. */
import { milliseconds } from "../model/duration.ts";
import type { Session } from "./live/context.ts";
import type { Limits, Ramp } from "./live/ramp.ts";
import type { Wait } from "./live/waiters.ts";

/** "again": it stopped short, and needs another turn. */
export type TurnResult = "succeeded" | "ended" | "again";

export interface Obstacle {
  what: string;
  /** This run's own steps are in the way, so it will pass. Any other wait is bounded by podTimeout. */
  ours: boolean;
}

export type Offer =
  /** `start` takes its first step before it yields, so that the next offer sees what it has claimed. */
  | { start(): Promise<TurnResult> }
  /** `skip` ends the task without a turn: at once, or when `obstacle` has stood for podTimeout. */
  | { obstacle?: Obstacle; wakeAt?: number; skip(): void };

export interface ScheduledTask {
  readonly key: string;
  /** What it would do with a turn now. Asking changes nothing. `turns` is how many it has had. */
  offer(limits: Limits, turns: number): Offer;
}

export interface Stage {
  name: string;
  /** Said when it begins, in place of its name and size. */
  description?: string;
  ramp: Ramp;
  /** In the order in which they should start. */
  tasks: ScheduledTask[];
  /** False when no task could start, which spares asking each. */
  hasRoom(limits: Limits, running: number): boolean;
  /** What the tasks that have started are waiting for. */
  waitsFor(): string | undefined;
}

interface Queued {
  task: ScheduledTask;
  turns: number;
  blockedSince?: number;
}

/** Starts tasks as limits and gates allow. One that is blocked is passed over, and holds no slot. */
export class Scheduler {
  readonly #session: Session;
  /** Last in line first, which makes taking the next one cheap. */
  #queue: Queued[] = [];
  #running = 0;
  #lastStart = -Infinity;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Resolves with whether every task had its turn. */
  async run(stage: Stage): Promise<boolean> {
    const { waiters, stops, progress } = this.#session;
    this.#queue = stage.tasks.map((task) => ({ task, turns: 0 })).reverse();
    const isStarting = (): boolean => this.#queue.length > 0 && !stops.current;
    await waiters.until(
      (wait) => {
        const obstacle = isStarting() ? this.#admit(stage, wait) : undefined;
        progress.waitFor(stage.waitsFor() ?? obstacle);
        return (this.#running === 0 && !isStarting()) || undefined;
      },
      // Tasks that have started look first, so that they keep their turn at a shared budget.
      { last: true },
    );
    return this.#queue.length === 0;
  }

  /** Starts all that can start, and returns what the first in line waits for. */
  #admit(stage: Stage, wait: Wait): string | undefined {
    const { gates, pace } = this.#session;
    const { closed } = gates;
    if (closed) return closed.cause;
    const limits = stage.ramp.limitsAt(wait.now);
    const delay = milliseconds(pace.delay);
    wait.until(stage.ramp.nextChange(wait.now));
    let first: string | undefined;
    for (let index = this.#queue.length - 1; index >= 0; index--) {
      const queued = this.#queue[index];
      if (!queued || !stage.hasRoom(limits, this.#running)) break;
      wait.until(this.#lastStart + delay);
      if (wait.now < this.#lastStart + delay) return "the delay between workloads";
      const obstacle = this.#take(queued.task.offer(limits, queued.turns), queued, stage, wait);
      first ??= obstacle;
      if (obstacle === undefined) this.#queue.splice(index, 1);
    }
    return first;
  }

  /** Starts or skips the task, or returns what it waits for. */
  #take(offer: Offer, queued: Queued, stage: Stage, wait: Wait): string | undefined {
    const { pace, progress } = this.#session;
    if ("start" in offer) {
      this.#lastStart = wait.now;
      void this.#follow(offer.start(), queued, stage);
      return undefined;
    }
    const { obstacle } = offer;
    if (obstacle) {
      queued.blockedSince = obstacle.ours ? undefined : (queued.blockedSince ?? wait.now);
      const deadline = (queued.blockedSince ?? Infinity) + milliseconds(pace.podTimeout);
      wait.until(Math.min(deadline, offer.wakeAt ?? Infinity));
      if (wait.now < deadline) return obstacle.what;
    }
    offer.skip();
    progress.finish(queued.task.key);
    return undefined;
  }

  async #follow(turn: Promise<TurnResult>, { task, turns }: Queued, stage: Stage): Promise<void> {
    const { clock, progress, stops, waiters } = this.#session;
    this.#running += 1;
    try {
      const result = await turn;
      if (result === "again") this.#queue.push({ task, turns: turns + 1 });
      else progress.finish(task.key);
      if (result === "succeeded") stage.ramp.add(task.key, clock.now());
    } catch (error) {
      stops.fail(error as Error);
    }
    this.#running -= 1;
    waiters.wake();
  }
}
