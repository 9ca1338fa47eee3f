import { laggingPod } from "../../fleet/health/fresh-look.ts";
import type { Workload } from "../../fleet/workload.ts";
import type { WorkloadReport } from "../../model/report.ts";
import { BudgetSampler } from "../budget-sampler.ts";
import { Capacity } from "../capacity.ts";
import type { LiveRun } from "../context.ts";
import { MOST_PODS_IN_A_WORKLOAD } from "../plan/objections.ts";
import { MOST_WORKLOADS_IN_FLIGHT } from "../plan/schedule.ts";
import type { Limits } from "../plan/stages.ts";
import { Driver } from "./driver.ts";
import { isInFlight, type Failure, type State } from "./machine/state.ts";
import type { StageContext, Shared } from "./observer.ts";

/** Every workload that the run has touched, each with its driver, from its first step until the run ends. */
export class Restarts {
  readonly capacity: Capacity;
  readonly #run: LiveRun;
  readonly #shared: Shared;
  readonly #sampler: BudgetSampler;
  /** The latest driver of each workload, by UID. */
  readonly #drivers = new Map<string, Driver>();
  /** The drivers with a step or a rollback under way, or old pods to wait for. */
  readonly #active = new Set<Driver>();
  readonly #watching = new Set<Driver>();
  readonly #rollingBack = new Set<Driver>();
  readonly #turns = new Map<Driver, PromiseWithResolvers<State>>();
  readonly #results = new Map<string, WorkloadReport>();
  readonly #listeners: ((state: State, failure: Failure) => void)[] = [];

  constructor(run: LiveRun) {
    this.#run = run;
    this.capacity = new Capacity(run.fleet);
    this.#shared = {
      capacity: this.capacity,
      // This many failures are past any maxFailures, so a rollback that has to wait delays no halt.
      rollbacksAreFull: () => this.#rollingBack.size > MOST_WORKLOADS_IN_FLIGHT,
    };
    this.#sampler = new BudgetSampler(run.fleet, run.record);
    const sample = (): void => this.#sampler.sampleChanged(this.#active.values().map(({ state }) => state.workload));
    void run.waiters.until(sample, { last: true }).catch(() => undefined);
  }

  /** Resolves with the workload's state at the end of its turn. The driver then goes on watching it. */
  start(context: StageContext, state: State): Promise<State> {
    const driver = new Driver({ ...context, ...this.#shared }, state, (...change) => this.#follow(...change));
    const turn = Promise.withResolvers<State>();
    this.#drivers.get(state.entry.uid)?.stopWatching();
    this.#drivers.set(state.entry.uid, driver);
    this.#turns.set(driver, turn);
    driver.run().catch((error: Error) => {
      // Its entry stays in the record, and its claim stands, so the next run takes it up as it would after a kill.
      this.#active.delete(driver);
      this.#watching.delete(driver);
      this.#leaveRollbacks(driver);
      this.#run.stops.fail(error);
      turn.resolve(driver.state);
    });
    return turn.promise;
  }

  driverOf(uid: string): Driver | undefined {
    return this.#drivers.get(uid);
  }

  drivers(): Iterable<Driver> {
    return this.#drivers.values();
  }

  active(): ReadonlySet<Driver> {
    return this.#active;
  }

  /** Calls back whenever a workload's rollback has ended. */
  onFailure(listener: (state: State, failure: Failure) => void): void {
    this.#listeners.push(listener);
  }

  setResult(key: string, report: WorkloadReport): void {
    this.#results.set(key, report);
  }

  hasRoom(limits: Limits): boolean {
    return this.#active.size < MOST_WORKLOADS_IN_FLIGHT && !this.capacity.isFull(limits);
  }

  /** The record holds the UID of each old pod in flight. */
  recordHasRoom({ allPods }: Workload): boolean {
    const recorded = this.#active.values().reduce((sum, { state }) => sum + state.old.size, 0);
    return recorded === 0 || recorded + allPods.length <= MOST_PODS_IN_A_WORKLOAD;
  }

  unsettled(): string | undefined {
    const driver =
      this.#active.values().find(({ state }) => isInFlight(state) && state.slots.length > 0) ??
      this.#active.values().next().value;
    return driver && (driver.waitsFor ?? driver.state.workload.key);
  }

  isWatching(): boolean {
    return this.#watching.size > 0;
  }

  /**
   * Names a workload that is not seen to be well. On a busy fleet some extra pod is always starting, so one that began
   * after `at` is not waited for. Missing pods always are, as a lagging watch may have told of them late.
   */
  readAfresh(): Promise<string | undefined> {
    const pods = [...this.#watching].flatMap(({ state }) => state.workload.pods);
    return laggingPod(this.#run, pods);
  }

  unconfirmed(at: number): string | undefined {
    const isInDoubt = ({ state }: Driver): boolean =>
      state.phase === "watching" && (state.unknownSince ?? Infinity) <= at;
    const driver = this.#watching.values().find((each) => isAboutToFail(each.state) || isInDoubt(each));
    return driver && (driver.waitsFor ?? driver.state.workload.key);
  }

  /** Stops watching, and gives how each workload that had a turn ended, by key. */
  end(): ReadonlyMap<string, WorkloadReport> {
    for (const driver of [...this.#watching]) driver.stopWatching();
    return this.#results;
  }

  #follow(driver: Driver, before: State): void {
    const { state } = driver;
    const isActive = isUnsettled(state);
    if (isActive !== this.#active.has(driver)) this.#setActive(driver, isActive);
    if (state.phase === "watching" && !state.terminating) this.#watching.add(driver);
    else this.#watching.delete(driver);
    if (state.phase === "rolling-back") this.#rollingBack.add(driver);
    else this.#leaveRollbacks(driver);
    if (!isActive) {
      this.#turns.get(driver)?.resolve(state);
      this.#turns.delete(driver);
    }
    if (before.phase === "rolling-back" && state.phase === "done" && state.outcome.outcome === "failed") {
      for (const listener of this.#listeners) listener(state, state.outcome);
    }
  }

  #leaveRollbacks(driver: Driver): void {
    if (!this.#rollingBack.delete(driver)) return;
    const waiting = this.#active.values().filter(({ state }) => isAboutToFail(state));
    const room = MOST_WORKLOADS_IN_FLIGHT + 1 - this.#rollingBack.size;
    this.#run.waiters.wake(...waiting.take(Math.max(0, room)).map(({ state }) => state.entry.uid));
  }

  #setActive(driver: Driver, isActive: boolean): void {
    const { workload } = driver.state;
    if (isActive) this.#active.add(driver);
    else this.#active.delete(driver);
    if (isActive) this.#sampler.sample(workload);
    else this.#sampler.sampleLast(workload);
    this.#run.waiters.wake();
  }
}

function isUnsettled(state: State): boolean {
  return state.phase === "watching" ? state.terminating !== undefined || isAboutToFail(state) : isInFlight(state);
}

/** The run must not end, nor the workload get another turn, while its rollback has yet to begin. */
export function isAboutToFail(state: State): boolean {
  return state.phase === "watching" && (state.relapsed !== undefined || state.reported?.reason === "dependent-failed");
}

/** Undefined for a turn that stopped short, which leaves the workload as planned. */
export function reportOf(state: State, planned: readonly string[] = []): WorkloadReport | undefined {
  if (isInFlight(state) || state.outcome.outcome === "planned") return undefined;
  const { workload, entry, outcome, notes } = state;
  const { namespace, kind, name } = workload;
  const { stage, method, pods } = entry;
  const why = "reason" in outcome && { reason: outcome.reason, detail: outcome.detail };
  const allNotes = [...planned, ...notes];
  const report = { namespace, kind, name, outcome: outcome.outcome, stage, method, pods, ...why };
  return allNotes.length > 0 ? { ...report, notes: allNotes } : report;
}
