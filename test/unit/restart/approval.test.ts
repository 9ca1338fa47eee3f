/** What `through` approves, and what stands in for a canary that proved nothing. */

import { describe, expect, test } from "vitest";
import { SKIP_ANNOTATION } from "../../../sdk/model/names.ts";
import { after, ALL_KINDS, CRASHES, fleetOf, outcomes, secondsIn, touched } from "./fleets.ts";

const crashing = (crasher: string) => (name: string) => name === crasher && CRASHES;

describe("with only the canary approved, no other workload takes its place", () => {
  const POLICY = { through: "canary", maxFailures: 1 };

  test("when it fails within maxFailures, and the next approval begins with another", async () => {
    const sim = fleetOf(3, crashing("w01"));
    expect(await sim.run(POLICY)).toMatchObject({
      reason: "through",
      detail: expect.stringContaining("No canary was done"),
    });
    expect(touched(sim)).toEqual(["w01"]);
    const { workloads } = await sim.run({ ...POLICY, through: "stateless" });
    expect(workloads.filter(({ outcome }) => outcome === "restarted")).toMatchObject([
      { name: "w02", stage: "canary" },
      { name: "w03", stage: "stateless" },
    ]);
  });

  test("when it is skipped at its turn", async () => {
    const sim = fleetOf(3);
    after(sim, 5, () =>
      sim.edit("Deployment", "apps/w01", { metadata: { annotations: { [SKIP_ANNOTATION]: "true" } } }),
    );
    expect(outcomes(await sim.run(POLICY))).toEqual({ w01: "skipped: owner-skip", w02: "planned", w03: "planned" });
    expect(touched(sim)).toEqual([]);
  });

  test("when a killed run leaves it to fail in the next", async () => {
    const sim = fleetOf(3, crashing("w01"));
    const client = sim.connect();
    after(sim, 4, () => client.kill());
    await sim.run({ ...POLICY, preflight: false }, { client });
    expect((await sim.run(POLICY)).reason).toBe("through");
    expect(touched(sim)).toEqual(["w01"]);
  });
});

test("a failed canary is followed by one from an approved stage, and by none from a later one", async () => {
  const sim = fleetOf(3, (name) => (name === "w03" ? { kind: "StatefulSet" } : CRASHES));
  expect((await sim.run({ ...ALL_KINDS, through: "stateless", maxFailures: 2 })).reason).toBe("through");
  expect(touched(sim)).toEqual(["w01", "w02"]);
});

test("a failure uses up its place in an approved share, also for a run that is cut short", async () => {
  const sim = fleetOf(10, crashing("w01"));
  const stages = [{ name: "pilot", percent: 30 }, { name: "rest" }];
  const pace = { concurrency: { workloads: 1 }, maxDuration: "20s", bake: "0s" };
  for (let count = 0; count < 8; count++) await sim.run({ ...pace, stages, through: "pilot", maxFailures: 1 });
  expect(touched(sim)).toEqual(["w01", "w02", "w03"]);
});

test("where the first of a user's stages is empty, the next is baked as the canary, and the plan says so", async () => {
  const late = { injected: { crashAfterMs: 60_000 } };
  const stages = ["dev", "staging", "prod"].map((name) => ({ name, namespaces: [name] }));
  const shape = (fate) => (name) => ({ ...fate, namespace: name === "w01" ? "staging" : "prod" });
  const [failing, sound] = [fleetOf(3, shape(late)), fleetOf(3, shape({}))];
  expect((await failing.run({ stages })).state).toBe("halted");
  expect(touched(failing)).toEqual(["w01"]);

  const { report } = await sound.plan({ stages });
  await sound.run({ stages, preflight: false });
  expect(Math.abs(secondsIn(sound.clock.now()) - report.estimatedSeconds)).toBeLessThan(10);
});
