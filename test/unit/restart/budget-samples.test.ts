import { expect, test } from "vitest";
import { Simulation } from "../../simulation/index.ts";
import { after, ONE_STAGE } from "./fleets.ts";

const SHARED = { labels: { tier: "api" }, fate: { startMs: 20_000 } };

async function recordedSamples(sim) {
  const samples = await sim.clock.until(sim.operate(async (_, { history }) => history.samples));
  return samples.map(([budget, , ready, minimum]) => `${budget} ${ready}/${minimum}`);
}

test("the record shows each dip of a budget and each recovery, once", async () => {
  const sim = new Simulation().add({ name: "web", replicas: 2, ...SHARED }).addBudget({ name: "web", minAvailable: 1 });
  await sim.run(ONE_STAGE);
  expect(await recordedSamples(sim)).toEqual([2, 1, 2, 1, 2].map((ready) => `apps/web ${ready}/1`));
});

test("it shows what others do to a shared budget while a workload waits for its pod", async () => {
  const sim = new Simulation()
    .add({ name: "web", replicas: 2, ...SHARED }, { name: "other", replicas: 3, ...SHARED })
    .addBudget({ name: "api", matchLabels: { tier: "api" }, minAvailable: 1 });
  after(sim, 10, () => sim.edit("Deployment", "apps/other", { spec: { replicas: 2 } }));
  await sim.run({ ...ONE_STAGE, preflight: false, exclude: ["apps/other"] });
  expect(await recordedSamples(sim)).toEqual([5, 4, 3, 4, 3, 4].map((ready) => `apps/api ${ready}/1`));
});
