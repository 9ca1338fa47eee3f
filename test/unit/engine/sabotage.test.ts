/** A search that finds nothing proves little, so here the product is broken on purpose and the search must notice. */

import * as fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { type Kind, KINDS, RESTART, ROLLOUT, UPGRADE } from "./kinds.ts";
import { check, keepsItsPromises, searchFor } from "./property.ts";
import type { Aim } from "./scenarios.ts";

const broken = vi.hoisted(() => ({ how: "", runBeganAt: 0 }));

vi.mock(import("../../../sdk/fleet/health/judge.ts"), async (original) => {
  const real = await original();
  const judge: typeof real.judge = (watch, ...rest) => {
    const baseline =
      broken.how === "does not count pods that vanish" ? { ...watch.baseline, ready: 0 } : watch.baseline;
    const judgement = real.judge({ ...watch, baseline }, ...rest);
    const passes =
      broken.how === "calls everything well" ||
      (broken.how === "takes unknown for well" && judgement.verdict.health === "unknown");
    return passes
      ? { ...judgement, verdict: { health: "well" }, watch: { ...judgement.watch, shortSince: undefined } }
      : judgement;
  };
  return { ...real, judge };
});

vi.mock(import("../../../sdk/fleet/health/baseline.ts"), async (original) => {
  const real = await original();
  const startWatch: typeof real.startWatch = (baseline, pods, clocks) => {
    // The server's clock is read to the second.
    const forgets = broken.how === "forgets the baseline between runs" && baseline.at < broken.runBeganAt - 1000;
    const afresh = () => real.takeBaseline({ kind: "Deployment", pods } as never, clocks.serverNow);
    return real.startWatch(forgets ? afresh() : baseline, pods, clocks);
  };
  return { ...real, startWatch };
});

vi.mock(import("../../../sdk/fleet/budget.ts"), async (original) => {
  const real = await original();
  const budgetState: typeof real.budgetState = (...args) => ({
    ...real.budgetState(...args),
    ...(broken.how === "takes every budget's minimum for zero" && { minimum: 0 }),
  });
  return { ...real, budgetState };
});

vi.mock(import("../../../sdk/restart/workload/machine/watching.ts"), async (original) => {
  const real = await original();
  const nextWatch: typeof real.nextWatch = (state, seen) =>
    broken.how === "looks away from a workload after its turn"
      ? { state: { ...state, terminating: undefined } }
      : real.nextWatch(state, seen);
  return { ...real, nextWatch };
});

vi.mock(import("../../../sdk/kubearmor/receipts.ts"), async (original) => {
  const real = await original();
  class Receipts extends real.Receipts {
    override rulesOf(...args: Parameters<InstanceType<typeof real.Receipts>["rulesOf"]>) {
      return broken.how === "takes a Ready agent for a receipt"
        ? ({ state: "unknowable" } as const)
        : super.rulesOf(...args);
    }

    override denialsOf(...args: Parameters<InstanceType<typeof real.Receipts>["denialsOf"]>) {
      return broken.how === "reads no denial" ? [] : super.denialsOf(...args);
    }
  }
  return { ...real, Receipts };
});

vi.mock(import("../../../sdk/kubearmor/upgrade/proof.ts"), async (original) => {
  const real = await original();
  const proveOn: typeof real.proveOn = (...args) =>
    broken.how === "takes a denial for granted" ? Promise.resolve(real.NOTHING_TO_SHOW) : real.proveOn(...args);
  return { ...real, proveOn };
});

/** The search finds a scenario that breaks this promise, and the sound product passes that scenario. */
async function expectToBeCaught(kind: Kind, how: string, promise: RegExp, aim?: Aim) {
  let lastScenario;
  const watched: Kind = {
    ...kind,
    run(world, ...rest) {
      lastScenario = world.scenario;
      broken.runBeganAt = world.sim.clock.now();
      return kind.run(world, ...rest);
    },
  };
  broken.how = how;
  const search = { ...searchFor({ aim }), numRuns: 200, endOnFailure: true };
  const failure = await fc.assert(keepsItsPromises(watched, { aim }), search).catch((error) => error);
  expect(failure?.cause?.message ?? "It found nothing.").toMatch(promise);

  broken.how = "";
  await check(kind, lastScenario);
}

const FALSE_CLAIM = /^Ready pods of/;
const MISSED_HARM = /^Ready pods of|is still well|^states after a failure|^starts after the halt/;

describe.each(KINDS)("the search finds a broken promise of $name when the judge", { timeout: 600_000 }, (kind) => {
  test.each<[string, RegExp, Aim]>([
    ["calls everything well", MISSED_HARM, { what: "lost readiness", phase: "in a bake" }],
    ["takes unknown for well", FALSE_CLAIM, { what: "vanishing pods", phase: "in a bake" }],
    ["does not count pods that vanish", FALSE_CLAIM, { what: "vanishing pods", phase: "in a bake" }],
    ["forgets the baseline between runs", MISSED_HARM, { what: "lost readiness", phase: "between runs" }],
  ])("%s", (how, promise, aim) => expectToBeCaught(kind, how, promise, aim));
});

describe("the search finds a broken promise when a restart", { timeout: 600_000 }, () => {
  test.each([
    ["takes every budget's minimum for zero", /^steps that broke a budget/],
    ["looks away from a workload after its turn", MISSED_HARM],
  ])("%s", (how, promise) => expectToBeCaught(RESTART, how, promise));
});

describe("the search finds a broken promise when a rollout", { timeout: 600_000 }, () => {
  test.each<[string, RegExp, Aim]>([
    [
      "takes a Ready agent for a receipt",
      /^time in force|^the receipt/,
      { what: "stalled sidecars", phase: "at the start" },
    ],
    ["reads no denial", /after a denial/, { what: "a denial", phase: "in a bake" }],
  ])("%s", (how, promise, aim) => expectToBeCaught(ROLLOUT, how, promise, aim));
});

describe("the search finds a broken promise when an upgrade", { timeout: 600_000 }, () => {
  test.each([
    ["calls everything well", /^the state after harm/],
    ["takes a denial for granted", /^a canary's denial/],
  ])("%s", (how, promise) => expectToBeCaught(UPGRADE, how, promise));
});
