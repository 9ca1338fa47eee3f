/** Carries steps out: applies each, waits until it is seen in force, and undoes it if the judge finds harm. */
import { formatDuration, milliseconds } from "../model/duration.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import { LEASE } from "../model/names.ts";
import type { WorkloadReport } from "../model/report.ts";
import type { Work } from "./change.ts";
import type { Session } from "./live/context.ts";
import { Ramp } from "./live/ramp.ts";
import { takeLease } from "./live/session.ts";
import { finalBake, resolveLimit, soakOf } from "./pace.ts";
import { haltForFailures } from "./record/failures.ts";
import type { Lease } from "./record/lease.ts";
import { DONE, type Ending } from "./record/record.ts";
import { endedSteps } from "./report.ts";
import type { Stage, TurnResult } from "./scheduler.ts";
import { StepHealth } from "./step-health.ts";
import type { Step, StepChange, StepFailure, StepPlan } from "./steps.ts";

/** A step from its start until it fails or the run ends. */
interface Begun {
  stage: string;
  /** Seconds into the run. */
  startedAt: number;
  /** How far its writes are. With "half", those of `finish` wait for the others to be seen. */
  written: "none" | "half" | "all";
  inForce: boolean;
  /** While it is applied and not seen in force: since when, and what it waits for. */
  unseen?: { since: number; what: string };
  /** What the last fresh read found missing. */
  missing?: string;
  /** Earlier spells out of force count towards its timeout too, or an agent that flaps would hold the run for ever. */
  unseenBefore: number;
}

function begin(stage: string, startedAt: number, isDone = false): Begun {
  return { stage, startedAt, written: isDone ? "all" : "none", inForce: isDone, unseenBefore: 0 };
}

export class StepWork implements Work {
  readonly #session: Session;
  readonly #makePlan: StepChange["plan"];
  readonly #planned = new Map<string, WorkloadReport>();
  readonly #begun = new Map<Step, Begun>();
  readonly #undoing = new Set<Step>();
  readonly #applying = new Set<Promise<void>>();
  #plan: StepPlan = { stages: [] };
  #stages?: Promise<Stage[]>;
  #health?: StepHealth;
  #lease?: Lease;

  constructor(session: Session, makePlan: StepChange["plan"]) {
    this.#session = session;
    this.#makePlan = makePlan;
  }

  /** An undo that was cut short is finished even while a pause holds. Only the plan knows its step. */
  async resume(): Promise<void> {
    if (Object.keys(this.#session.record.view.inFlight).length > 0) await this.plan();
  }

  plan(): Promise<Stage[]> {
    return (this.#stages ??= this.#start());
  }

  async #start(): Promise<Stage[]> {
    const session = this.#session;
    this.#plan = await this.#makePlan(session);
    this.#lease = await takeLease(session, LEASE);
    this.#health = new StepHealth(session, () => [...this.#begun.keys()], this.#plan.excuses);
    const endings = new Map(session.record.endings.map((ending) => [ending.workload, ending]));
    const stages = this.#plan.stages.map(({ name, description, steps }) => {
      const due = steps.filter((step) => !this.#takeUp(step, name, endings.get(step.key)));
      return { ...this.#stageOf(name, due), description };
    });
    this.#health.recall();
    void session.waiters.until((wait) => wait.until(this.#look())).catch((error: Error) => session.stops.fail(error));
    const spans = stages.flatMap(({ tasks }) => tasks.map(({ key }) => ({ workload: key, from: 0, to: 0 })));
    session.progress.expect({ spans, budgets: [] });
    return stages;
  }

  unsettled(): string | undefined {
    const [step] = this.#undoing;
    return step && `${step.key} to be undone`;
  }

  isWatching(): boolean {
    return this.#begun.size > 0;
  }

  async readAfresh(): Promise<string | undefined> {
    const reads = [...this.#begun].map(async ([step, begun]) => {
      if (begun.written === "all") begun.missing = await step.awaitsAfresh?.();
    });
    const [lagging] = await Promise.all([this.#health?.lagging(), ...reads]);
    return lagging;
  }

  unconfirmed(at: number): string | undefined {
    this.#look();
    const unknown = this.#begun.keys().map((step) => step.unknown?.(at));
    return this.#awaited() ?? this.#health?.unknown(at) ?? unknown.find((what) => what !== undefined);
  }

  end(): ReturnType<Work["end"]> {
    this.#begun.clear();
    return { workloads: new Map([...this.#planned, ...endedSteps(this.#session.record.endings)]) };
  }

  async releaseLease(): Promise<void> {
    await this.#lease?.release();
  }

  /** Takes up what an earlier part of the run did of this step. False if the step still needs a turn. */
  #takeUp(step: Step, stage: string, ending: Ending | undefined): boolean {
    const { failed } = this.#session.record.view;
    const failure = failed[step.key];
    this.#planned.set(step.key, { ...parseWorkloadKey(step.key), outcome: "planned", stage });
    if (failure?.rolledBack === false) void this.#undo(step, stage, failure);
    if (failure ?? (this.#plan.undoesAll && Object.keys(failed).length > 0)) return true;
    const isDone = ending?.outcome === DONE;
    // One that was cut short may be partly in force, so it is watched even before its next turn.
    if (isDone || ending?.outcome === "planned") this.#begun.set(step, begin(stage, ending.span?.[0] ?? 0, isDone));
    return isDone;
  }

  #stageOf(name: string, steps: Step[]): Stage {
    const { pace } = this.#session;
    const own = pace.stages?.find((stage) => stage.name === name)?.concurrency;
    const workloads = resolveLimit(own?.workloads ?? pace.concurrency.workloads, steps.length);
    return {
      name,
      ramp: new Ramp({ workloads, rampTo: own?.rampTo ?? pace.concurrency.rampTo }, finalBake(pace, name)),
      tasks: steps.map((step) => ({ key: step.key, offer: () => ({ start: () => this.#turn(step, name) }) })),
      hasRoom: (limits, running) => running < limits.workloads,
      waitsFor: () => this.#awaited(),
    };
  }

  async #turn(step: Step, stage: string): Promise<TurnResult> {
    const { clock, gates, pace, record, stops, waiters } = this.#session;
    await gates.read();
    if (gates.closed ?? stops.current) return "again";
    if (record.view.failed[step.key]) return "ended";
    const begun = begin(stage, record.elapsed());
    if (!this.#begun.has(step)) this.#health?.takeBaselines(step);
    this.#begun.set(step, begun);
    // It is stored with its baselines before its first write, so that the next run watches it whatever becomes of this.
    this.#note(step, begun, "planned");
    await record.save();
    if (!this.#begun.has(step)) return "ended";
    const isOver = (): boolean => stops.isUrgent || !this.#begun.has(step);
    await this.#write(step, begun, isOver);
    const soakedAt = clock.now() + soakOf(pace, stage);
    await record.save();
    await waiters.until((wait) => (wait.until(soakedAt), wait.now >= soakedAt || isOver() || undefined), {
      last: true,
    });
    if (!this.#begun.has(step)) return "ended";
    if (!begun.inForce && stops.isUrgent) return "again";
    if (begun.inForce) this.#note(step, begun, DONE);
    return "succeeded";
  }

  /** Resolves once the step is seen in force, or is over. */
  async #write(step: Step, begun: Begun, isOver: () => boolean): Promise<void> {
    const { waiters } = this.#session;
    const write = async (writing: Promise<void>, written: Begun["written"]): Promise<void> => {
      this.#applying.add(writing);
      await writing.finally(() => this.#applying.delete(writing));
      begun.written = written;
      this.#look();
      waiters.wake();
      await waiters.until(() => !begun.unseen || isOver() || undefined, { last: true });
    };
    await write(step.apply(), step.finish ? "half" : "all");
    if (!step.finish || begun.unseen || !this.#begun.has(step)) return;
    begun.written = "none";
    await write(step.finish(), "all");
  }

  #awaited(): string | undefined {
    return this.#begun.values().find(({ unseen }) => unseen)?.unseen?.what;
  }

  /** Undoes each step that has done harm, or has gone unseen for too long. Returns when to look again. */
  #look(): number {
    for (const step of this.#begun.keys()) {
      const failure = step.failure?.();
      if (failure) this.#fail(step, failure);
    }
    for (const { step, ...failure } of this.#health?.harms() ?? []) this.#fail(step, failure);
    const deadlines = [...this.#begun].map(([step, begun]) =>
      begun.written === "none" ? Infinity : this.#checkInForce(step, begun),
    );
    return deadlines.reduce((first, time) => Math.min(first, time), this.#health?.nextChange() ?? Infinity);
  }

  #checkInForce(step: Step, begun: Begun): number {
    const { clock, pace } = this.#session;
    const now = clock.now();
    const what = step.awaits() ?? begun.missing;
    const since = begun.unseen?.since ?? now;
    begun.unseen = what === undefined ? undefined : { since, what };
    // Its bake counts from the last time that it came into force.
    const inForce = what === undefined && begun.written === "all";
    if (inForce && !begun.inForce) this.#note(step, begun, DONE);
    begun.inForce = inForce;
    if (what === undefined) {
      begun.unseenBefore += now - since;
      return Infinity;
    }
    const timeout = this.#plan.timeout ?? milliseconds(pace.podTimeout);
    const deadline = since + timeout - begun.unseenBefore;
    const detail = `It is not seen to be in force: it waited ${formatDuration(timeout)} for ${what}.`;
    if (now >= deadline) this.#fail(step, { reason: "not-in-force", detail });
    return deadline;
  }

  #note({ key }: Step, { stage, startedAt }: Begun, outcome: Ending["outcome"]): void {
    const { record } = this.#session;
    const span: Ending["span"] = [startedAt, record.elapsed()];
    record.noteEnding({ workload: key, outcome, stage, span, ...(outcome === DONE && { watch: {} }) });
  }

  #fail(step: Step, failure: StepFailure): void {
    const begun = this.#begun.get(step);
    if (!begun) return;
    if (this.#plan.undoesAll) this.#begun.clear();
    this.#begun.delete(step);
    void this.#undo(step, begun.stage, failure);
  }

  async #undo(step: Step, stage: string, { reason, detail, pod }: StepFailure): Promise<void> {
    const { pace, progress, record, stops, waiters } = this.#session;
    const note = (said: string, rolledBack: boolean): void => {
      const cause = { stage, reason, detail: said };
      record.noteEnding({ workload: step.key, outcome: "failed", ...cause }, { ...cause, rolledBack });
    };
    this.#undoing.add(step);
    note(detail, false);
    record.setInFlight(step.key, { stage });
    const halt = haltForFailures(record.view, pace);
    if (halt) stops.add(halt);
    progress.say(`Stage ${stage} failed. ${detail}`);
    try {
      await record.save();
      // A later step may build on this one, and what it wrote after the undo would stay.
      await Promise.allSettled(this.#applying);
      const done = await step.undo(pod);
      if (this.#plan.undoesAll) this.#noteReverted();
      note(`${detail} ${done}`, true);
    } catch (error) {
      stops.fail(error as Error);
    }
    this.#undoing.delete(step);
    waiters.wake();
  }

  #noteReverted(): void {
    const { record } = this.#session;
    for (const [workload, { outcome, stage = "" }] of endedSteps(record.endings)) {
      if (outcome === "failed") continue;
      record.noteEnding({ workload, outcome: "skipped", stage, reason: "reverted", detail: "Another step failed." });
    }
  }
}
