/** When a run stands still to watch, and how it gathers speed. The run and its forecast both go by these. */
import { resolveCount } from "../fleet/workload.ts";
import { milliseconds } from "../model/duration.ts";
import type { IntOrPercent } from "../model/kubernetes.ts";
import type { Pace } from "../model/pace.ts";

const SOAKS_IN_A_BAKE = 4;
const LEAST_FROM_A_PERCENTAGE = 5;

export function soakOf({ stages, soak }: Pace, stageName: string): number {
  return milliseconds(stages?.find(({ name }) => name === stageName)?.soak ?? soak);
}

/** The bake before a run ends, when this stage was the last to change anything. */
export function finalBake(pace: Pace, stageName: string): number {
  const given = pace.stages?.find(({ name }) => name === stageName)?.bake ?? pace.bake;
  return given === undefined ? SOAKS_IN_A_BAKE * soakOf(pace, stageName) : milliseconds(given);
}

export function resolveLimit(limit: IntOrPercent, total: number): number {
  return typeof limit === "number" ? limit : Math.max(LEAST_FROM_A_PERCENTAGE, resolveCount(limit, total, Math.floor));
}

/** The bake between this stage and the next. Whatever its name, a stage is the canary if none before it changed anything. */
export function bakeAfter(pace: Pace, stageName: string, { isCanary }: { isCanary: boolean }): number {
  const hasOwn = pace.stages?.some(({ name, bake }) => name === stageName && bake !== undefined);
  return isCanary || hasOwn ? finalBake(pace, stageName) : 0;
}

/** Stages gather speed together, but one with a concurrency of its own starts from that. */
export function sharesRamp({ stages }: Pace, stageName: string): boolean {
  return !stages?.some(({ name, concurrency }) => name === stageName && concurrency !== undefined);
}

/** The limit on steps at once doubles each time that as many as it allowed have outlasted the bake. */
export function rampedLimit(base: number, rampTo: number | undefined, outlasted: number): number {
  const doublings = Math.floor(Math.log2(outlasted / base + 1));
  return Math.max(base, Math.min(rampTo ?? base, base * 2 ** doublings));
}
