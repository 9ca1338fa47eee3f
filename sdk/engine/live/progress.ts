import { formatDuration, SECOND } from "../../model/duration.ts";
import type { Progress, Timeline } from "../../model/report.ts";
import { durationOf } from "../report.ts";

/** Tells `onProgress` how the run is going, whenever that changes. */
export class ProgressReporter {
  readonly #listener?: (progress: Progress) => void;
  #progress: Progress = { done: 0, total: 0 };
  #unfinished = new Map<string, number>();
  #secondsPerWork = 0;
  #workLeft = 0;
  #lastBake = 0;
  #estimate?: string;

  constructor(listener?: (progress: Progress) => void) {
    this.#listener = listener;
  }

  /** `seconds` is the whole run's estimate, with the last bake that a timeline lacks. The first stage says it. */
  expect(timeline: Timeline, seconds?: number): void {
    this.#estimate =
      seconds === undefined ? undefined : `The whole run takes about ${formatDuration(seconds * SECOND)}.`;
    this.#lastBake = seconds === undefined ? 0 : seconds - durationOf(timeline);
    this.#unfinished = new Map(timeline.spans.map(({ workload, from, to }) => [workload, to - from]));
    this.#workLeft = this.#unfinished.values().reduce((sum, seconds) => sum + seconds, 0);
    this.#secondsPerWork = this.#workLeft > 0 ? durationOf(timeline) / this.#workLeft : 0;
    this.#progress = { done: 0, total: this.#unfinished.size, secondsLeft: seconds ?? durationOf(timeline) };
  }

  say(message: string): void {
    this.#tell({ ...this.#progress, message });
  }

  enter(stage: string, message: string): void {
    this.#progress = { ...this.#progress, stage, waitingFor: undefined };
    this.say([message, this.#estimate].filter(Boolean).join(" "));
    this.#estimate = undefined;
  }

  waitFor(waitingFor: string | undefined): void {
    if (waitingFor !== this.#progress.waitingFor) this.#tell((this.#progress = { ...this.#progress, waitingFor }));
  }

  finish(workload: string): void {
    const work = this.#unfinished.get(workload);
    if (work === undefined) return;
    this.#unfinished.delete(workload);
    this.#workLeft -= work;
    const secondsLeft =
      this.#unfinished.size > 0 ? Math.round(this.#workLeft * this.#secondsPerWork + this.#lastBake) : 0;
    this.#tell((this.#progress = { ...this.#progress, done: this.#progress.done + 1, secondsLeft }));
  }

  #tell(progress: Progress): void {
    try {
      this.#listener?.(progress);
    } catch {
      // A broken display must not leave a step halfway.
    }
  }
}
