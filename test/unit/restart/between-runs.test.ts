/** Harm that comes while no run is there to see it, and that restarts no container. */

import { expect, test } from "vitest";
import { after, expectRolledBack, fleetOf, gateOf, outcomes, touched } from "./fleets.ts";

/** A run that is killed in the bake of its first workload. By the time that this resolves, that bake's time is over. */
async function killedInTheBake(workloads: number) {
  const sim = fleetOf(workloads);
  const client = sim.connect();
  after(sim, 60, () => client.kill());
  await sim.run({ preflight: false }, { client });
  sim.clock.advance(600_000);
  return sim;
}

test.each([1, 3])("a canary that has lost its readiness fails before anything else of %i starts", async (count) => {
  const sim = await killedInTheBake(count);
  for (const pod of sim.pods("apps/w01")) sim.setReady(pod, false);
  expect(outcomes(await sim.run()).w01).toBe("failed: lost-readiness");
  expect(touched(sim)).toEqual(["w01"]);
  expectRolledBack(sim, "w01");
});

test.each([
  [1, { neverReady: true }, "halted"],
  [3, { neverReady: true }, "halted"],
  [3, { startMs: 100_000 }, "complete"],
])("of %i workloads, a canary whose later pod has %j is waited for, and the run is %s", async (count, fate, state) => {
  const sim = await killedInTheBake(count);
  sim.behave = ({ metadata }) =>
    metadata.labels.app === "w01" && Object.keys(metadata.annotations ?? {}).length > 0 && fate;
  sim.edit("Deployment", "apps/w01", { spec: { replicas: 3 } });
  sim.clock.advance(5000);
  expect((await sim.run()).state).toBe(state);
  expect(touched(sim)).toHaveLength(state === "halted" ? 1 : count);
});

test("a bake whose time is over still does not end behind a closed gate", async () => {
  const sim = await killedInTheBake(1);
  expect(await sim.run({ gates: gateOf(sim, [0, Infinity]) })).toMatchObject({ reason: "gate-closed" });
});

test("on a fleet where some extra pod is always starting, a bake waits only for those that were when it ended", async () => {
  const sim = await killedInTheBake(1);
  sim.behave = () => ({ startMs: 20_000 });
  for (let more = 0; more < 60; more++)
    after(sim, 15 * more, () => sim.edit("Deployment", "apps/w01", { spec: { replicas: 3 + more } }));
  expect((await sim.run({ maxDuration: "2m" })).state).toBe("complete");
});

test("a bake does not pass a workload whose pods are removed so fast that none is ever Ready", async () => {
  const sim = await killedInTheBake(1);
  sim.behave = () => ({ startMs: 20_000 });
  const replace = () => sim.store.delete(sim.pods("apps/w01")[0]);
  for (let seconds = 0; seconds < 900; seconds += 15) after(sim, seconds, replace);
  expect(await sim.run()).toMatchObject({ state: "halted", workloads: [{ name: "w01", reason: "pods-lost" }] });
});
