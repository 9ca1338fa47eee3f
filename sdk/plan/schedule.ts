/** How long steps take, in which order they finish soonest, and the timeline that follows. */
import { milliseconds, MINUTE, SECOND } from "../model/duration.ts";
import type { DisruptionBudget } from "../model/kubernetes.ts";
import type { Timeline } from "../model/report.ts";
import { budgetKey, budgetState, type BudgetState } from "./budget.ts";
import type { Situation } from "./candidate.ts";
import type { Fleet } from "./fleet.ts";
import { conditionOf } from "./pod.ts";
import type { PlannedStage, Step } from "./stages.ts";
import { mostUnavailable, type Workload } from "./workload.ts";

const ASSUMED_START = 10 * SECOND;
/** A pod that turned Ready later than this did so after a flap, which says nothing of its start. */
const LONGEST_CREDIBLE_START = 10 * MINUTE;
/** Timestamps are in whole seconds, so a quick start reads as none. */
const SHORTEST_START = 0.3 * SECOND;

/** How long its present pods took to become Ready. */
function startTime({ pods }: Workload): number {
  const times = pods
    .map((pod) => {
      const readyAt = conditionOf(pod, "Ready")?.lastTransitionTime ?? "";
      return Date.parse(readyAt) - Date.parse(pod.metadata.creationTimestamp ?? "");
    })
    .filter((time) => time >= 0 && time <= LONGEST_CREDIBLE_START);
  if (times.length === 0) return ASSUMED_START;
  return Math.max(SHORTEST_START, times.reduce((sum, time) => sum + time) / times.length);
}

interface Lane extends BudgetState {
  key: string;
  /** How many pods the budget spares at once. */
  width: number;
}

interface Timed {
  step: Step;
  duration: number;
  /** The budgets that it takes pods from. */
  lanes: Lane[];
}

function timeSteps(fleet: Fleet, { steps, soak, limits }: PlannedStage): Timed[] {
  const known = new Map<DisruptionBudget, Lane>();
  const laneOf = (budget: DisruptionBudget): Lane => {
    let lane = known.get(budget);
    if (!lane) {
      const state = budgetState(fleet, budget);
      lane = { ...state, key: budgetKey(budget), width: Math.max(1, state.expected - state.minimum) };
      known.set(budget, lane);
    }
    return lane;
  };
  return steps.map((step) => {
    const { workload, method, stale } = step;
    const lanes = method === "surge" ? [] : fleet.budgetsOver(stale).map(laneOf);
    const start = startTime(workload);
    const settle = (workload.controller?.spec.minReadySeconds ?? 0) * SECOND;
    const width = Math.min(mostUnavailable(workload), limits.pods, ...lanes.map((lane) => lane.width));
    const rounds = { surge: workload.replicas - 1, recreate: 0, evict: Math.ceil((stale.length - 1) / width) }[method];
    return { step, lanes, duration: start + Math.max(soak, settle) + rounds * (start + settle) };
  });
}

/** Longest chains first. Workloads under one budget go in turn, so together they are one chain. */
function longestFirst(timed: Timed[]): Timed[] {
  const queued = new Map<Lane, number>();
  for (const { lanes, duration } of timed) {
    for (const lane of lanes) queued.set(lane, (queued.get(lane) ?? 0) + duration / lane.width);
  }
  return timed
    .map((each) => ({ each, chain: Math.max(each.duration, ...each.lanes.map((lane) => queued.get(lane) ?? 0)) }))
    .sort((a, b) => b.chain - a.chain || b.each.duration - a.each.duration)
    .map(({ each }) => each);
}

/** Places that are each busy until some time. */
class Slots {
  private readonly busyUntil: number[];

  constructor(count: number, from: number) {
    this.busyUntil = new Array<number>(count).fill(from);
  }

  get freeAt(): number {
    return this.busyUntil.reduce((earliest, time) => Math.min(earliest, time));
  }

  occupy(until: number): void {
    this.busyUntil[this.busyUntil.indexOf(this.freeAt)] = until;
  }
}

/** No more workloads than this are ever in flight: the run record holds an entry for each. */
export const MOST_WORKLOADS_IN_FLIGHT = 250;

/** Orders each stage's steps, and forecasts the run. */
export function schedule(
  { fleet, policy }: Situation,
  stages: PlannedStage[],
): { stages: PlannedStage[]; timeline: Timeline } {
  const spans: Timeline["spans"] = [];
  const changes = new Map<string, { lane: Lane; deltas: [at: number, pods: number][] }>();
  const delay = milliseconds(policy.delay) / SECOND;
  let end = 0;
  let started = 0;

  const ordered = stages.map((stage) => {
    const timed = longestFirst(timeSteps(fleet, stage));
    const stageStart = end;
    const slots = new Slots(Math.min(stage.limits.workloads, stage.limits.pods, MOST_WORKLOADS_IN_FLIGHT), stageStart);
    const laneSlots = new Map<Lane, Slots>();
    for (const { step, duration, lanes } of timed) {
      const queues = lanes.map((lane) => {
        const queue = laneSlots.get(lane) ?? new Slots(Math.min(lane.width, MOST_WORKLOADS_IN_FLIGHT), stageStart);
        laneSlots.set(lane, queue);
        return queue;
      });
      const slotFreeAt = Math.max(slots.freeAt, delay * started++);
      const from = Math.max(slotFreeAt, ...queues.map((queue) => queue.freeAt));
      const to = from + duration / SECOND;
      // A workload that waits for its budget holds no slot, so the slot is charged for the work alone.
      slots.occupy(slotFreeAt + duration / SECOND);
      for (const queue of queues) queue.occupy(to);
      for (const lane of lanes) {
        const pods = step.method === "recreate" ? step.workload.replicas : 1;
        const change = changes.get(lane.key) ?? { lane, deltas: [] };
        changes.set(lane.key, change);
        change.deltas.push([tenths(from), -pods], [tenths(to), pods]);
      }
      spans.push({ workload: step.workload.key, from: tenths(from), to: tenths(to) });
      end = Math.max(end, to);
    }
    return { ...stage, steps: timed.map(({ step }) => step) };
  });

  const budgets = [...changes].map(([budget, { lane, deltas }]) => ({ budget, samples: accumulate(lane, deltas) }));
  return { stages: ordered, timeline: { spans, budgets } };
}

export function tenths(seconds: number): number {
  return Math.round(seconds * 10) / 10;
}

function accumulate({ ready, minimum }: Lane, deltas: [number, number][]): Timeline["budgets"][number]["samples"] {
  const readyAt = new Map([[0, ready]]);
  for (const [at, pods] of deltas.sort(([a], [b]) => a - b)) readyAt.set(at, (ready += pods));
  // The run waits for a budget rather than go below it.
  return [...readyAt].map(([at, pods]) => [at, Math.max(pods, Math.min(minimum, ready)), minimum]);
}
