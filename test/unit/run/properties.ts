import * as fc from "fast-check";
import { expect } from "vitest";
import { isInjected } from "../../simulation/index.ts";
import {
  expectFailuresToStopTheFleet,
  expectLimitsKept,
  expectNoHarm,
  expectNoPodReplacedTwice,
  expectRestartedToBeTrue,
  expectSoaksToBeSafe,
  specsOf,
} from "./promises.ts";
import { runUnlessRefused, scenarios, stage } from "./scenarios.ts";

const withOutcome = ({ workloads }, outcome) =>
  workloads
    .filter((workload) => workload.outcome === outcome)
    .map(({ name, method }) => `${name} by ${method}`)
    .sort();

const injection = ({ sim, workloads }) => workloads.map(({ key }) => sim.pods(key).map(isInjected));

export const keepsToThePlan = fc.asyncProperty(scenarios({ failures: false }), async (scenario) => {
  const world = stage(scenario);
  const { sim, policy } = world;
  const plan = await sim.plan(policy);
  expect(sim.witness.writes, "writes of the plan").toEqual([]);
  const report = await sim.run(policy);
  expect(report.state).toBe("complete");
  expect(withOutcome(report, "restarted")).toEqual(withOutcome(plan.report, "planned"));
  expectNoHarm(world);
  expectRestartedToBeTrue(world, report);
  expectLimitsKept(world);
  expectNoPodReplacedTwice(world, report);
});

export const survivesFailures = fc.asyncProperty(scenarios({ failures: true }), async (scenario) => {
  const world = stage(scenario);
  const specs = specsOf(world);
  const report = await runUnlessRefused(world);
  expectRestartedToBeTrue(world, report);
  expectFailuresToStopTheFleet(world, report);
  expectLimitsKept(world);
  expectNoPodReplacedTwice(world, report);
  // What the run left behind must do no harm later either.
  world.sim.clock.advance(2 * 3_600_000);
  expectNoHarm(world);
  expectSoaksToBeSafe(world);
  if (world.policy.rollback) expect(specsOf(world), "specs").toEqual(specs);
});

/** A rehearsal counts the run's writes. The real one is killed as one of them lands, and is then run again. */
export const survivesAKill = fc.asyncProperty(
  fc.boolean().chain((failures) => scenarios({ failures })),
  fc.noBias(fc.integer({ min: 1, max: 100 })),
  async (scenario, percentOfWrites) => {
    const rehearsal = stage(scenario);
    const unbroken = rehearsal.sim.connect();
    await runUnlessRefused(rehearsal, unbroken);

    const world = stage(scenario);
    const specs = specsOf(world);
    const victim = world.sim.connect();
    victim.killAtWrite = Math.ceil((unbroken.writes * percentOfWrites) / 100);
    await runUnlessRefused(world, victim);
    const report = await runUnlessRefused(world);

    expectRestartedToBeTrue(world, report);
    expectNoPodReplacedTwice(world, report);
    expectNoHarm(world);
    if (scenario.webhookDiesAtMs !== undefined) return;
    if (world.policy.rollback) expect(specsOf(world), "specs").toEqual(specs);
    if (world.workloads.some(({ harm }) => harm)) return;
    expect(report.state).toBe("complete");
    expect(injection(world), "injected pods").toEqual(injection(rehearsal));
  },
);
