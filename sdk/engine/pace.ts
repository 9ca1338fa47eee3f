/** When a run stands still to watch, and how it gathers speed. The run and its forecast both go by these. */
import { milliseconds } from "../model/duration.ts";
import type { Policy } from "../model/policy.ts";

const SOAKS_IN_A_BAKE = 4;

/** The bake before a run ends, when this stage was the last to restart anything. */
export function finalBake({ stages, bake, soak }: Policy, stageName: string): number {
  const stage = stages?.find(({ name }) => name === stageName);
  const given = stage?.bake ?? bake;
  return given === undefined ? SOAKS_IN_A_BAKE * milliseconds(stage?.soak ?? soak) : milliseconds(given);
}

/** The bake between this stage and the next. Whatever its name, a stage is the canary if none before it restarted anything. */
export function bakeAfter(policy: Policy, stageName: string, { isCanary }: { isCanary: boolean }): number {
  const hasOwn = policy.stages?.some(({ name, bake }) => name === stageName && bake !== undefined);
  return isCanary || hasOwn ? finalBake(policy, stageName) : 0;
}

/** Stages gather speed together, but one with a concurrency of its own starts from that. */
export function sharesRamp({ stages }: Policy, stageName: string): boolean {
  return !stages?.some(({ name, concurrency }) => name === stageName && concurrency !== undefined);
}

/** The limit on workloads doubles each time that as many as it allowed have outlasted the bake. */
export function rampedLimit(base: number, rampTo: number | undefined, outlasted: number): number {
  const doublings = Math.floor(Math.log2(outlasted / base + 1));
  return Math.max(base, Math.min(rampTo ?? base, base * 2 ** doublings));
}
