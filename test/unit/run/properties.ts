import * as fc from "fast-check";
import { expect } from "vitest";
import { isInjected } from "../../simulation/index.ts";
import {
  expectFailuresToStopTheFleet,
  expectGatesAndWindowsKept,
  expectLimitsKept,
  expectNoHarm,
  expectNoPodReplacedTwice,
  expectOnlyWhatWasPlanned,
  expectRestartedToBeTrue,
  specsOf,
} from "./promises.ts";
import { runToTheEnd, scenarios, stage } from "./scenarios.ts";

const withOutcome = (reports, outcome) =>
  reports
    .flatMap(({ workloads }) => workloads)
    .filter((workload) => workload.outcome === outcome)
    .map(({ name, method }) => `${name} by ${method}`)
    .sort();

const injection = ({ sim, workloads }) => workloads.map(({ key }) => sim.pods(key).map(isInjected));

/** Nothing fails, nobody changes a workload, and no gate or lack of room can hold the run for good. */
const isPlain = ({ workloads, scenario: { webhookDiesAtMs, gateClosed, spareCpu } }) =>
  workloads.every(({ harm, change }) => !harm && !change) &&
  webhookDiesAtMs === undefined &&
  spareCpu === undefined &&
  gateClosed?.forMs !== Infinity;

/** A rollback that cannot finish keeps a workload's strategy held, and says so. */
function expectSpecsRestored(world, specs, reports) {
  const keepsFields = JSON.stringify([reports, world.sim.store.all("ConfigMap")]).includes("restores its strategy");
  if (world.policy.rollback && !keepsFields) expect(specsOf(world), "specs").toEqual(specs);
}

export const keepsToThePlan = fc.asyncProperty(scenarios({ failures: false }), async (scenario) => {
  const world = stage(scenario);
  const { sim, policy } = world;
  const { report: plan } = await sim.plan(policy);
  expect(sim.witness.writes, "writes of the plan").toEqual([]);
  const reports = await runToTheEnd(world);
  if (isPlain(world)) {
    expect(reports.at(-1).state).toBe("complete");
    expect(withOutcome(reports, "restarted")).toEqual(withOutcome([plan], "planned"));
  }
  expect(withOutcome(reports, "failed")).toEqual([]);
  // What changes between two parts of a run is in the second one's preview.
  if (reports.length === 1 && scenario.workloads.every(({ change }) => !change || change.at > 1000))
    expectOnlyWhatWasPlanned(world, plan);
  expectRestartedToBeTrue(world, reports);
  expectNoHarm(world);
  expectLimitsKept(world);
  expectGatesAndWindowsKept(world);
  expectNoPodReplacedTwice(world);
});

export const survivesFailures = fc.asyncProperty(scenarios({ failures: true }), async (scenario) => {
  const world = stage(scenario);
  const specs = specsOf(world);
  const reports = await runToTheEnd(world);
  expectLimitsKept(world);
  expectRestartedToBeTrue(world, reports);
  expectFailuresToStopTheFleet(world, reports);
  expectGatesAndWindowsKept(world);
  expectNoPodReplacedTwice(world);
  expectNoHarm(world);
  expectSpecsRestored(world, specs, reports);
});

/** A rehearsal counts the run's writes. The real one is killed as one of them lands, and is then run again. */
export const survivesAKill = fc.asyncProperty(
  fc.boolean().chain((failures) => scenarios({ failures })),
  fc.noBias(fc.integer({ min: 1, max: 100 })),
  async (scenario, percentOfWrites) => {
    const rehearsal = stage(scenario);
    const unbroken = rehearsal.sim.connect();
    await runToTheEnd(rehearsal, unbroken);

    const world = stage(scenario);
    const specs = specsOf(world);
    const victim = world.sim.connect();
    victim.killAtWrite = Math.ceil((unbroken.writes * percentOfWrites) / 100);
    await runToTheEnd(world, victim);
    const reports = await runToTheEnd(world);

    expectRestartedToBeTrue(world, reports);
    expectNoPodReplacedTwice(world);
    expectNoHarm(world);
    if (scenario.webhookDiesAtMs === undefined) expectSpecsRestored(world, specs, reports);
    if (!isPlain(world)) return;
    expect(reports.at(-1).state).toBe("complete");
    expect(injection(world), "injected pods").toEqual(injection(rehearsal));
  },
);
