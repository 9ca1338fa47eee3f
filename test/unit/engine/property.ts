import * as fc from "fast-check";
import { expect } from "vitest";
import type { Kind } from "./kinds.ts";
import { play } from "./pipeline.ts";
import { expectDenialsToBeReverted, expectReceiptsForClaims } from "./policy-promises.ts";
import * as promises from "./promises.ts";
import { AIMS, type Focus, scenarios, upgradeScenarios } from "./scenarios.ts";
import { checkUpgrade } from "./upgrade-promises.ts";

/** SEED and RUNS in the environment search elsewhere, or for longer. RUNS is the count for each fault in each phase. */
export const SEED = Number(process.env.SEED ?? 1);
export const RUNS = Number(process.env.RUNS ?? (process.env.FULL ? 40 : 2));

/** Plays one scenario and holds the change to every promise. Resolves with what happened. */
export async function check(kind: Kind, scenario, { harmless = false }: Focus = {}) {
  if (kind.isByNode) return checkUpgrade(kind, scenario, { harmless });
  let specs, plan;
  const history = await play(kind, scenario, async (world) => {
    specs = promises.specsOf(world);
    plan = await kind.preview(world);
    expect(world.sim.witness.writes, "writes of the preview").toEqual([]);
  });
  promises.expectLimitsKept(history);
  await promises.expectHaltToStand(history);
  history.sim.clock.advance(2 * 3_600_000);

  promises.expectNoHarmBySteps(history);
  promises.expectClaimsToBeTrue(history);
  expectReceiptsForClaims(history);
  expectDenialsToBeReverted(history);
  promises.expectSuccessToLast(history);
  promises.expectFailuresToStopTheChange(history);
  promises.expectHarmUndone(history);
  promises.expectOnlyWhatWasPlanned(history, plan.planned);
  if (promises.isPlain(history)) promises.expectAllThatWasPlanned(history, plan);
  if (harmless) expect(promises.failedWorkloads(history), "failures where nothing failed").toEqual([]);
  promises.expectNoPodReplacedTwice(history);
  promises.expectSpecsRestored(history, specs);
  promises.expectStopsKept(history);
  return history;
}

/** A scenario counts only if the fault that is aimed at really came in its phase, and a search fails if too few do. */
export function keepsItsPromises(kind: Kind, focus: Focus) {
  const { aim } = focus;
  return fc.asyncProperty<[any]>((kind.isByNode ? upgradeScenarios : scenarios)(focus), async (scenario) => {
    const { landed } = await check(kind, scenario, focus);
    fc.pre(!aim || landed.some(({ fault, phase }) => fault.what === aim.what && phase === aim.phase));
  });
}

/** Each fault has a seed of its own, or all would draw the same fleets. With bias, the first few would all be tiny. */
export function searchFor({ aim }: Focus) {
  const index = AIMS.findIndex(({ what, phase }) => what === aim?.what && phase === aim.phase);
  return { seed: SEED * 1000 + index + 1, numRuns: aim ? RUNS : 15 * RUNS, plugins: [fc.unbiased()] };
}
