/** Carries steps out: applies each, waits until it is seen in force, and undoes it if the judge finds harm. */
import { formatDuration, milliseconds } from "../model/duration.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import { LEASE } from "../model/names.ts";
import type { WorkloadReport } from "../model/report.ts";
import type { Work } from "./change.ts";
import type { Session } from "./live/context.ts";
import { takeLease } from "./live/session.ts";
import { soakOf } from "./pace.ts";
import { haltForFailures } from "./record/failures.ts";
import type { Lease } from "./record/lease.ts";
import { DONE, type Ending } from "./record/record.ts";
import { endedSteps } from "./report.ts";
import type { Stage, TurnResult } from "./scheduler.ts";
import { StepHealth } from "./step-health.ts";
import { stageOf } from "./step-stage.ts";
import { begin, type Begun, BegunSteps } from "./step-state.ts";
import type { Step, StepChange, StepFailure, StepPlan, StepStage } from "./steps.ts";

export class StepWork implements Work {
  readonly #session: Session;
  readonly #makePlan: StepChange["plan"];
  readonly #reports = new Map<string, WorkloadReport>();
  readonly #begun: BegunSteps;
  /** The steps that need no turn in this part of the run. */
  readonly #settled = new Set<Step>();
  /** By lane. */
  readonly #passed = new Map<string, number>();
  readonly #weighing = new Set<Step>();
  /** The steps under which a pod was found to have lost its readiness, when this part of the run took them up. */
  #doubted: Step[] = [];
  readonly #undoing = new Set<Step>();
  readonly #applying = new Set<Promise<void>>();
  #plan: StepPlan = { stages: [] };
  #stages?: ReturnType<Work["plan"]>;
  #health?: StepHealth;
  #lease?: Lease;

  constructor(session: Session, makePlan: StepChange["plan"]) {
    this.#session = session;
    this.#makePlan = makePlan;
    this.#begun = new BegunSteps(session.fleet);
  }

  /** An undo that was cut short is finished even while a pause holds. Only the plan knows its step. */
  async resume(): Promise<void> {
    if (Object.keys(this.#session.record.view.inFlight).length > 0) await this.plan();
  }

  plan(): ReturnType<Work["plan"]> {
    return (this.#stages ??= this.#start());
  }

  async #start(): ReturnType<Work["plan"]> {
    const session = this.#session;
    const plan = await this.#makePlan(session);
    if ("state" in plan) return plan;
    this.#plan = plan;
    if (plan.stages.some(({ steps }) => steps.length > 0) || plan.turns) this.#lease = await takeLease(session, LEASE);
    this.#health = new StepHealth(session, this.#begun, this.#plan.excuses);
    const endings = new Map(session.record.endings.map((ending) => [ending.workload, ending]));
    const { stages, turns = stages, timeline, estimatedSeconds } = this.#plan;
    for (const { name, steps } of stages) {
      for (const step of steps) if (this.#takeUp(step, name, endings.get(step.key))) this.#settled.add(step);
    }
    this.#health.recall();
    void session.waiters.until((wait) => wait.until(this.#look())).catch((error: Error) => session.stops.fail(error));
    this.#look();
    this.#doubted = this.#withBlips(this.#begun.steps());
    const due = stages.flatMap(({ steps }) => steps.filter((step) => !this.#settled.has(step)));
    const spans = due.map(({ key }) => ({ workload: key, from: 0, to: 0 }));
    session.progress.expect(timeline ?? { spans, budgets: [] }, estimatedSeconds);
    return this.#inTurn(turns);
  }

  unsettled(): string | undefined {
    const [step] = this.#undoing;
    const [suspect] = this.#weighing;
    return step ? `${step.key} to be undone` : suspect && `a second look at ${suspect.key}`;
  }

  isWatching(): boolean {
    return this.#begun.size > 0;
  }

  async readAfresh(): Promise<string | undefined> {
    const reads = this.#begun.steps().map(async (step) => {
      const begun = this.#begun.get(step);
      if (begun?.written === "all") begun.missing = await step.awaitsAfresh?.();
      this.#begun.touch(step);
    });
    const [lagging] = await Promise.all([this.#health?.lagging(), ...reads]);
    return lagging;
  }

  unconfirmed(at: number): string | undefined {
    this.#look();
    // A step that was cut short is written in its next turn, which comes only after the earlier stages' bakes.
    const written = this.#begun.steps().filter((step) => this.#begun.get(step)?.written !== "none");
    const unknown = written.map((step) => step.unknown?.(at));
    return this.#begun.awaited() ?? this.#health?.unknown(at) ?? unknown.find((what) => what !== undefined);
  }

  end(): ReturnType<Work["end"]> {
    this.#begun.clear();
    return { workloads: this.#outcomes() };
  }

  async release(): Promise<void> {
    await this.#lease?.release();
  }

  /** Takes up what an earlier part of the run did of this step. False if the step still needs a turn. */
  #takeUp(step: Step, stage: string, ending: Ending | undefined): boolean {
    const { failed } = this.#session.record.view;
    const failure = failed[step.key];
    this.#reports.set(step.key, { ...parseWorkloadKey(step.key), outcome: "planned", stage });
    if (failure?.rolledBack === false) void this.#undo(step, stage, failure);
    if (failure ?? (this.#plan.undoesAll && Object.keys(failed).length > 0)) return true;
    return ending !== undefined && this.#watchAgain(step, stage, ending);
  }

  /** A step that was cut short may be partly in force, so it is watched even before its next turn. True if it is done. */
  #watchAgain(step: Step, stage: string, { outcome, span }: Ending): boolean {
    const isDone = outcome === DONE;
    if (isDone) this.#countPassed(step);
    if (isDone || outcome === "planned") this.#begun.set(step, begin(stage, span?.[0] ?? 0, isDone));
    return isDone;
  }

  *#inTurn(stages: Iterable<StepStage>): Iterable<Stage> {
    for (const stage of stages) {
      const due = { ...stage, steps: stage.steps.filter((step) => !this.#settled.has(step)) };
      yield stageOf(this.#session.pace, due, {
        take: (step) => this.#turn(step, stage.name),
        passed: (lane) => this.#passed.get(lane) ?? 0,
        areHeld: () => this.#isHeld(),
        waitsFor: () => this.#begun.awaited(),
      });
    }
  }

  /** A soak waits for the verdict on a blip, and so does what follows a soak that a kill cut short. */
  #isHeld(): boolean {
    this.#doubted = this.#withBlips(this.#doubted);
    return this.#weighing.size > 0 || this.#doubted.length > 0;
  }

  #withBlips(steps: Step[]): Step[] {
    return steps.filter((step) => this.#health?.hasBlip(step));
  }

  #countPassed({ lane = "" }: Step): void {
    this.#passed.set(lane, (this.#passed.get(lane) ?? 0) + 1);
  }

  async #turn(step: Step, stage: string): Promise<TurnResult> {
    const { gates, record, stops } = this.#session;
    await step.prepare?.();
    await gates.read();
    if (gates.closed ?? stops.current ?? this.#isHeld()) return "again";
    if (record.view.failed[step.key]) return "ended";
    const begun = begin(stage, record.elapsed());
    step.begin?.();
    if (!this.#begun.has(step)) this.#health?.takeBaselines(step);
    this.#begun.set(step, begun);
    // It is stored with its baselines before its first write, so that the next run watches it whatever becomes of this.
    this.#note(step, begun, "planned");
    await record.save();
    return this.#carryOut(step, begun);
  }

  async #carryOut(step: Step, begun: Begun): Promise<TurnResult> {
    const { clock, pace, record, stops, waiters } = this.#session;
    const { stage } = begun;
    if (!this.#begun.has(step)) return "ended";
    const isOver = (): boolean => stops.isUrgent || !this.#begun.has(step);
    await this.#write(step, begun, isOver);
    // A pause that cut it short may have been taken back since.
    if (this.#begun.has(step) && !begun.inForce) return "again";
    const soakedAt = clock.now() + soakOf(pace, stage);
    await record.save();
    const hasSoaked = (now: number): boolean => now >= soakedAt && !this.#health?.hasBlip(step);
    await waiters.until((wait) => (wait.until(soakedAt), hasSoaked(wait.now) || isOver() || undefined), { last: true });
    if (!this.#begun.has(step)) return "ended";
    if (!begun.inForce && stops.isUrgent) return "again";
    if (begun.inForce) this.#note(step, begun, DONE);
    this.#countPassed(step);
    return "succeeded";
  }

  /** Resolves once the step is seen in force, or is over. */
  async #write(step: Step, begun: Begun, isOver: () => boolean): Promise<void> {
    const { waiters } = this.#session;
    const write = async (writing: Promise<void>, written: Begun["written"]): Promise<void> => {
      this.#applying.add(writing);
      await writing.finally(() => this.#applying.delete(writing));
      begun.written = written;
      this.#begun.touch(step);
      this.#look();
      waiters.wake();
      await waiters.until(() => !begun.unseen || isOver() || undefined, { last: true });
    };
    await write(step.apply(), step.finish ? "half" : "all");
    if (!step.finish || begun.unseen || !this.#begun.has(step)) return;
    begun.written = "none";
    await write(step.finish(), "all");
  }

  /** Undoes each step that has done harm, or has gone unseen for too long. Returns when to look again. */
  #look(): number {
    const due = this.#begun.takeDue(this.#session.clock.now(), this.#plan.news?.());
    for (const step of due) this.#accuse(step, this.#begun.has(step) ? step.failure?.() : undefined);
    for (const { step, ...failure } of this.#health?.harms() ?? []) this.#accuse(step, failure);
    for (const step of due) this.#begun.lookedAt(step, this.#nextLook(step));
    return Math.min(this.#begun.nextChange(), this.#health?.nextChange() ?? Infinity);
  }

  #nextLook(step: Step): number {
    const begun = this.#begun.get(step);
    if (!begun) return Infinity;
    const deadline = begun.written === "none" ? Infinity : this.#checkInForce(step, begun);
    return Math.min(deadline, step.wakeAt?.() ?? Infinity);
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
    if (now >= deadline) this.#accuse(step, { reason: "not-in-force", detail });
    return deadline;
  }

  #note(step: Step, { stage, startedAt }: Begun, outcome: Ending["outcome"], cause?: object): void {
    const span: Ending["span"] = [startedAt, this.#session.record.elapsed()];
    const more = { ...cause, ...(outcome === DONE && { watch: {} }), ...(step.memo && { memo: step.memo() }) };
    this.#end({ workload: step.key, outcome, stage, span, ...more });
  }

  /** The record's history is bounded, and the report is not. */
  #end(ending: Ending): void {
    this.#session.record.noteEnding(ending);
    for (const [key, report] of endedSteps([ending])) this.#reports.set(key, report);
  }

  #accuse(step: Step, failure: StepFailure | undefined): void {
    const { stops, waiters } = this.#session;
    if (!failure || !this.#begun.has(step) || this.#weighing.has(step)) return;
    if (!step.weigh) return this.#fail(step, failure);
    this.#weighing.add(step);
    void step
      .weigh(failure)
      .catch((error: Error) => (stops.fail(error), failure))
      .then((weighed) => this.#fail(step, weighed))
      .finally(() => (this.#weighing.delete(step), waiters.wake()));
  }

  #fail(step: Step, failure: StepFailure): void {
    const begun = this.#begun.get(step);
    if (!begun) return;
    if (this.#plan.undoesAll && !failure.excused) this.#begun.clear();
    this.#begun.delete(step);
    if (!failure.excused) return void this.#undo(step, begun.stage, failure);
    this.#note(step, begun, "skipped", { reason: failure.reason, detail: failure.detail });
    this.#health?.release(step);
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
    for (const [workload, { outcome, phase, stage = "" }] of this.#outcomes()) {
      if (outcome === "failed" || (outcome === "planned" && !phase)) continue;
      this.#end({ workload, outcome: "skipped", stage, reason: "reverted", detail: "Another step failed." });
    }
  }

  #outcomes(): Map<string, WorkloadReport> {
    return new Map([...this.#reports, ...endedSteps(this.#session.record.endings)]);
  }
}
