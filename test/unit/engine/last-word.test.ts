/** How a run ends: `complete` rests on what it read last, and a halt is not lifted by a resume that was for a pause. */

import { describe, expect, test } from "vitest";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { rolloutOver, SHELL } from "../policies/stages.ts";
import { after, CRASHES, fleetOf, gateOf, outcomes } from "../restart/fleets.ts";

describe("a restart is not complete when pods vanish", () => {
  test("while its last bake waits for a gate", async () => {
    const sim = fleetOf(1);
    after(sim, 250, () => sim.vanish("apps/w01"));
    expect(outcomes(await sim.run({ gates: gateOf(sim, [100, 300]) }))).toEqual({ w01: "failed: pods-lost" });
  });

  test("in a last stage that only fails, within maxFailures", async () => {
    const sim = fleetOf(2, (name) => name === "w02" && CRASHES).install();
    sim.store.listen("MutatingWebhookConfiguration", () => sim.vanish("apps/w01"));
    expect(outcomes(await sim.run({ maxFailures: 1 }))).toEqual({ w01: "failed: pods-lost", w02: "failed: crashed" });
  });
});

test("a rollout is not complete when pods vanish while its last bake waits for another to start", async () => {
  const { sim, run } = rolloutOver({ fate: { startMs: 60_000 } });
  after(sim, 230, () => sim.edit("Deployment", "a/web", { spec: { replicas: 3 } }));
  after(sim, 260, () => sim.vanish("b/api"));
  expect(await run()).toMatchObject({ state: "halted", detail: expect.stringContaining("b/Deployment/api") });
});

describe("a resume that is meant for a pause", () => {
  test("lifts no halt that a paused restart finds as it settles what a killed one left", async () => {
    const sim = fleetOf(2, () => ({ injected: { crashAfterMs: 25_000 } }));
    const client = sim.connect();
    after(sim, 20, () => client.kill());
    await sim.run({}, { client });
    await sim.clock.until(sim.operate(requestPause));
    after(sim, 17, () => sim.operate(requestResume));
    expect((await sim.run()).state).toBe("halted");
    expect(await sim.run()).toMatchObject({ state: "halted", idle: true });
  });

  test("does not have a rollout forget the failure whose revert was killed", async () => {
    const { sim, run, underNewRule } = rolloutOver({ needs: { program: SHELL, symptom: "crashes", afterMs: 30_000 } });
    const client = sim.connect();
    sim.intercept = ({ verb, kind }) => void (verb === "delete" && kind === "KubeArmorClusterPolicy" && client.kill());
    await run({}, client);
    await sim.clock.until(sim.operate(requestPause).then(() => sim.operate(requestResume)));
    const relapses = sim.witness.relapses.length;
    expect((await run()).state).toBe("halted");
    expect(underNewRule()).toEqual([]);
    expect(sim.witness.relapses).toHaveLength(relapses);
  });
});
