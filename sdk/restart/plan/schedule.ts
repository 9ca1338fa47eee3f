/** How long steps take, in which order they finish soonest, and the timeline that follows. */
import { bakeAfter, finalBake, rampedLimit, sharesRamp } from "../../engine/pace.ts";
import { takenBy } from "../../engine/record/transitions.ts";
import { budgetKey, budgetState, type BudgetState } from "../../fleet/budget.ts";
import { conditionOf, restartCount } from "../../fleet/pod.ts";
import { mostUnavailable, type Workload } from "../../fleet/workload.ts";
import { milliseconds, MINUTE, SECOND, tenths } from "../../model/duration.ts";
import type { DisruptionBudget } from "../../model/kubernetes.ts";
import type { Policy } from "../../model/policy.ts";
import type { Timeline } from "../../model/report.ts";
import type { Situation } from "./candidate.ts";
import { type Limits, type PlannedStage, type PlannedWorkload } from "./stages.ts";
import { warmUpOf } from "./warm-up.ts";

const ASSUMED_START = 10 * SECOND;
/** A pod that turned Ready later than this did so after a flap, which says nothing of its start. */
const LONGEST_CREDIBLE_START = 10 * MINUTE;
/** Timestamps are in whole seconds, so a quick start reads as none. */
const SHORTEST_START = 0.3 * SECOND;

/** The median time that the workload's pods took from start to Ready. Pods that have restarted are left out. */
function startTime({ pods }: Workload): number {
  const times = pods
    .filter((pod) => restartCount(pod) === 0)
    .map((pod) => {
      const readyAt = conditionOf(pod, "Ready")?.lastTransitionTime ?? "";
      return Date.parse(readyAt) - Date.parse(pod.status?.startTime ?? pod.metadata.creationTimestamp ?? "");
    })
    .filter((time) => time >= 0 && time <= LONGEST_CREDIBLE_START)
    .sort((a, b) => a - b);
  const middle = times.slice((times.length - 1) >> 1, (times.length >> 1) + 1);
  if (middle.length === 0) return ASSUMED_START;
  return Math.max(SHORTEST_START, middle.reduce((sum, time) => sum + time) / middle.length);
}

interface SharedBudget extends BudgetState {
  key: string;
  /** How many pods the budget spares at once. */
  width: number;
}

interface Timed {
  step: PlannedWorkload;
  duration: number;
  /** The budgets that the step takes pods from. */
  budgets: SharedBudget[];
}

function timeSteps(situation: Situation, { steps, soak, limits }: PlannedStage): Timed[] {
  const { fleet } = situation;
  const known = new Map<DisruptionBudget, SharedBudget>();
  const sharedBudgetOf = (budget: DisruptionBudget): SharedBudget => {
    let shared = known.get(budget);
    if (!shared) {
      const state = budgetState(fleet, budget);
      shared = { ...state, key: budgetKey(budget), width: Math.max(1, state.expected - state.minimum) };
      known.set(budget, shared);
    }
    return shared;
  };
  return steps.map((step) => {
    const { workload, method, stale } = step;
    const budgets = method === "surge" ? [] : fleet.budgetsOver(stale).map(sharedBudgetOf);
    const start = startTime(workload);
    const settle = Math.max(
      (workload.controller?.spec.minReadySeconds ?? 0) * SECOND,
      warmUpOf(situation, workload, soak),
    );
    const width = Math.min(mostUnavailable(workload), limits.pods, ...budgets.map((shared) => shared.width));
    const rounds = { surge: workload.replicas - 1, recreate: 0, evict: Math.ceil((stale.length - 1) / width) }[method];
    return { step, budgets, duration: start + Math.max(soak, settle) + rounds * (start + settle) };
  });
}

/** Workloads under one budget go one after another, as a chain. The longest chains go first, and `alone` last. */
function longestFirst(timed: Timed[]): Timed[] {
  const isAlone = ({ step }: Timed): number => (step.alone ? 1 : 0);
  const queued = new Map<SharedBudget, number>();
  for (const { budgets, duration } of timed) {
    for (const shared of budgets) queued.set(shared, (queued.get(shared) ?? 0) + duration / shared.width);
  }
  return timed
    .map((each) => ({ each, chain: Math.max(each.duration, ...each.budgets.map((shared) => queued.get(shared) ?? 0)) }))
    .sort((a, b) => isAlone(a.each) - isAlone(b.each) || b.chain - a.chain || b.each.duration - a.each.duration)
    .map(({ each }) => each);
}

/** A number of slots, each busy until some time. */
class Slots {
  readonly #busyUntil: number[] = [];

  constructor(count: number, from: number) {
    this.grow(count, from);
  }

  get count(): number {
    return this.#busyUntil.length;
  }

  get freeAt(): number {
    return this.#busyUntil.reduce((earliest, time) => Math.min(earliest, time));
  }

  grow(count: number, from: number): void {
    while (this.count < Math.min(count, MOST_WORKLOADS_IN_FLIGHT)) this.#busyUntil.push(from);
  }

  occupy(until: number): void {
    this.#busyUntil[this.#busyUntil.indexOf(this.freeAt)] = until;
  }
}

/** No more workloads than this are ever in flight: the run record holds an entry for each. */
export const MOST_WORKLOADS_IN_FLIGHT = 250;

/** Simulates a run's timing, in seconds from its start. */
class Forecast {
  readonly #policy: Policy;
  readonly #spans: Timeline["spans"] = [];
  readonly #changes = new Map<string, { shared: SharedBudget; deltas: [at: number, pods: number][] }>();
  readonly #provenAt: number[] = [];
  #lastStart = -Infinity;
  #end = 0;
  #lastStage?: string;
  #nextBake = 0;

  constructor(policy: Policy) {
    this.#policy = policy;
  }

  addStage({ name, limits }: PlannedStage, timed: Timed[], isCanary: boolean): void {
    if (timed.length === 0) return;
    const start = this.#end + this.#nextBake;
    this.#nextBake = bakeAfter(this.#policy, name, { isCanary }) / SECOND;
    this.#lastStage = name;
    this.#end = start;
    const slots = new Slots(Math.min(limits.workloads, limits.pods), start);
    const bake = finalBake(this.#policy, name) / SECOND;
    const ramp: Ramp = { limits, start, provenAt: sharesRamp(this.#policy, name) ? this.#provenAt : [] };
    const queues = new Map<SharedBudget, Slots>();
    const queueOf = (shared: SharedBudget): Slots => {
      if (!queues.has(shared)) queues.set(shared, new Slots(shared.width, start));
      return queues.get(shared) as Slots;
    };
    for (const each of timed) {
      widen(slots, ramp);
      ramp.provenAt.push(this.#place(each, slots, each.budgets.map(queueOf)) + bake);
    }
  }

  #place({ step, duration, budgets }: Timed, slots: Slots, queues: Slots[]): number {
    const delay = milliseconds(this.#policy.delay) / SECOND;
    const slotFreeAt = Math.max(step.alone ? this.#end : slots.freeAt, this.#lastStart + delay);
    const from = Math.max(slotFreeAt, ...queues.map((queue) => queue.freeAt));
    const to = from + duration / SECOND;
    // A workload that waits for its budget holds no slot, so the slot is charged for the work alone.
    slots.occupy(slotFreeAt + duration / SECOND);
    for (const queue of queues) queue.occupy(to);
    for (const shared of budgets) {
      const pods = step.method === "recreate" ? step.workload.replicas : 1;
      const change = this.#changes.get(shared.key) ?? { shared, deltas: [] };
      this.#changes.set(shared.key, change);
      change.deltas.push([tenths(from), -pods], [tenths(to), pods]);
    }
    this.#spans.push({ workload: step.workload.key, from: tenths(from), to: tenths(to) });
    this.#lastStart = slotFreeAt;
    this.#end = Math.max(this.#end, to);
    return to;
  }

  get timeline(): Timeline {
    const budgets = [...this.#changes].map(([budget, { shared, deltas }]) => ({
      budget,
      samples: accumulate(shared, deltas),
    }));
    return { spans: this.#spans, budgets };
  }

  get seconds(): number {
    const bake = this.#lastStage === undefined ? 0 : finalBake(this.#policy, this.#lastStage) / SECOND;
    return Math.ceil(tenths(this.#end) + bake);
  }
}

interface Ramp {
  limits: Limits;
  /** When the stage starts. */
  start: number;
  /** When each workload so far will have outlasted the bake. */
  provenAt: number[];
}

/** Adds the slots that the ramp opens before the next of the present ones is free. */
function widen(slots: Slots, { limits: { workloads, pods, rampTo = 0 }, start, provenAt }: Ramp): void {
  while (slots.count < Math.min(rampTo, pods, MOST_WORKLOADS_IN_FLIGHT)) {
    provenAt.sort((a, b) => a - b);
    const last = provenAt.findIndex((_, index) => rampedLimit(workloads, rampTo, index + 1) > slots.count);
    const at = Math.max(start, provenAt[last] ?? Infinity);
    if (at > slots.freeAt) return;
    slots.grow(Math.min(rampedLimit(workloads, rampTo, last + 1), pods), at);
  }
}

/** Orders each stage's steps, and forecasts the run. `seconds` includes its bakes. */
export function schedule(
  situation: Situation,
  stages: PlannedStage[],
): { stages: PlannedStage[]; timeline: Timeline; seconds: number } {
  const { policy } = situation;
  const forecast = new Forecast(policy);
  const canary = stages.find(({ name, steps }) => steps.length > 0 || takenBy(situation, name) > 0);
  const ordered = stages.map((stage) => {
    const timed = longestFirst(timeSteps(situation, stage));
    forecast.addStage(stage, timed, stage === canary);
    return { ...stage, steps: timed.map(({ step }) => step) };
  });
  return { stages: ordered, timeline: forecast.timeline, seconds: forecast.seconds };
}

function accumulate(
  { ready, minimum }: SharedBudget,
  deltas: [number, number][],
): Timeline["budgets"][number]["samples"] {
  const readyAt = new Map([[0, ready]]);
  for (const [at, pods] of deltas.sort(([a], [b]) => a - b)) readyAt.set(at, (ready += pods));
  // The run waits for a budget rather than go below it.
  return [...readyAt].map(([at, pods]) => [at, Math.max(pods, Math.min(minimum, ready)), minimum]);
}
