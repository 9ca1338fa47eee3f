/** A stage of steps, as the scheduler takes it. */
import type { Pace } from "../model/pace.ts";
import { Ramp } from "./live/ramp.ts";
import { finalBake, resolveLimit } from "./pace.ts";
import type { Offer, Stage, TurnResult } from "./scheduler.ts";
import type { Step, StepStage } from "./steps.ts";

export interface Turns {
  take(step: Step): Promise<TurnResult>;
  /** How many of the lane's steps have passed. */
  passed(lane: string): number;
  /** Whether nothing may start for now. */
  areHeld(): boolean;
  waitsFor: Stage["waitsFor"];
}

export function stageOf(pace: Pace, { name, description, steps, atOnce }: StepStage, turns: Turns): Stage {
  const own = pace.stages?.find((stage) => stage.name === name)?.concurrency;
  const workloads = resolveLimit(own?.workloads ?? pace.concurrency.workloads, steps.length);
  const lanes = [...Map.groupBy(steps, ({ lane = "" }) => lane)].map(([key, members]) => ({
    key,
    members: new Set(members),
    queued: members.length,
    running: 0,
  }));
  type Lane = (typeof lanes)[number];
  const isOpen = ({ key, queued, running }: Lane): boolean =>
    queued > 0 && running < (atOnce?.(key, turns.passed(key)) ?? Infinity);
  const start = async (step: Step, lane: Lane): Promise<TurnResult> => {
    lane.queued -= 1;
    lane.running += 1;
    const result = await turns.take(step).finally(() => (lane.running -= 1));
    if (result === "again") lane.queued += 1;
    return result;
  };
  const tasks = steps.map((step) => {
    const lane = lanes.find(({ members }) => members.has(step)) as Lane;
    const full: Offer = { obstacle: { what: `a turn in ${lane.key}`, ours: true }, skip: () => undefined };
    return { key: step.key, offer: (): Offer => (isOpen(lane) ? { start: () => start(step, lane) } : full) };
  });
  return {
    name,
    description,
    ramp: new Ramp({ workloads, rampTo: own?.rampTo ?? pace.concurrency.rampTo }, finalBake(pace, name)),
    tasks,
    hasRoom: (limits, running) => !turns.areHeld() && (atOnce ? lanes.some(isOpen) : running < limits.workloads),
    waitsFor: () => turns.waitsFor(),
  };
}
