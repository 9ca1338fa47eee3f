/** A change that is made of steps, on the engine. */

import { expect, test } from "vitest";
import { sleep } from "../../../sdk/model/clock.ts";
import { LEASE } from "../../../sdk/model/names.ts";
import { paceSchema } from "../../../sdk/model/pace.ts";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { runSteps } from "../../../sdk/engine/steps.ts";
import { Simulation } from "../../simulation/index.ts";
import { after, gateOf, outcomes, secondsIn } from "../restart/fleets.ts";

/** One step in each of the stages a and b. Each answers for the workload of its name. */
function rollout(applyMs = 0) {
  const sim = new Simulation().add({ name: "a", replicas: 2 }, { name: "b", replicas: 2 });
  const done: string[] = [];
  const unseen = new Set<string>();
  const setWell = (name, isWell) => sim.pods(`apps/${name}`).forEach((pod) => sim.setReady(pod, isWell));
  const setSeen = (name, isSeen) => {
    unseen[isSeen ? "delete" : "add"](name);
    sim.namespace("apps", { annotations: { changed: String(sim.clock.now()) } });
  };
  const note = async (what) => void done.push(`${what} at ${Math.round(secondsIn(sim.clock.now()))}`);
  const step = (name) => ({
    key: `apps/Policy/${name}`,
    apply: () => sleep(sim.clock, applyMs).then(() => note(`apply ${name}`)),
    watches: (pod) => pod.metadata.name.startsWith(`${name}-`),
    awaits: () => (unseen.has(name) ? "its receipt" : undefined),
    undo: () => note(`undo ${name}`).then(() => "It was taken back."),
  });
  const run = (extra = {}, client = sim.connect(), plan: (session) => Promise<unknown> = async () => {}) => {
    const stages = [{ name: "a", percent: 50 }, { name: "b" }];
    const running = runSteps(
      { cluster: client, clock: client.clock, http: sim.http, name: "steps" },
      {
        kind: "test",
        triggers: ["v1"],
        pace: paceSchema.parse({ stages, ...extra }),
        async plan(session) {
          await plan(session);
          return { stages: stages.map(({ name }) => ({ name, steps: [step(name)] })) };
        },
      },
    );
    return sim.clock.until(Promise.race([running, client.killed]));
  };
  return { sim, done, setWell, setSeen, run };
}

test("steps soak, bake and wait for gates as restarts do, and a second run does nothing", async () => {
  const { sim, done, run } = rollout();
  const gates = gateOf(sim, [100, 200]);
  expect((await run({ gates })).state).toBe("complete");
  expect(done).toEqual(["apply a at 0", expect.stringMatching(/apply b at 20[0-2]/)]);
  expect(await run({ gates })).toMatchObject({ state: "complete", idle: true });
});

test("a step that fails after a kill is undone by the next run, which halts until resume", async () => {
  const { sim, done, setWell, run } = rollout();
  const client = sim.connect();
  after(sim, 60, () => client.kill());
  await run({}, client);
  setWell("a", false);
  expect(outcomes(await run())).toEqual({ a: "failed: lost-readiness", b: "planned" });
  expect(await run()).toMatchObject({ state: "halted", idle: true });
  expect(done.map((line) => line.split(" at ")[0])).toEqual(["apply a", "undo a"]);
  setWell("a", true);
  await sim.clock.until(sim.operate(requestResume));
  expect(outcomes(await run())).toEqual({ a: "restarted", b: "restarted" });
});

test("a step is undone only once the next has finished writing", async () => {
  const { sim, done, setWell, run } = rollout(100_000);
  after(sim, 150, () => setWell("a", false));
  expect((await run({ soak: "0s", bake: "0s" })).state).toBe("halted");
  expect(done.map((line) => line.split(" at ")[0])).toEqual(["apply a", "apply b", "undo a"]);
});

test("planning leaves the cluster's lease free, and what it keeps outlasts its failure", async () => {
  const { sim, run } = rollout();
  const failing = async ({ record }) => {
    expect(sim.store.get("Lease", LEASE)).toBeUndefined();
    record.update({ notes: { tried: 1 } });
    throw new Error("The trial says no.");
  };
  await expect(run({}, undefined, failing)).rejects.toThrow("The trial says no.");
  const report = await run({}, undefined, async ({ record }) => expect(record.view.notes).toEqual({ tried: 1 }));
  expect(report.state).toBe("complete");
});

test.each([
  ["complete", {}],
  ["paused", { through: "a" }],
])("a run that ends %s leaves no lease for the next to wait out", async (state, pace) => {
  const { sim, run } = rollout();
  const report = await run({ soak: "0s", bake: "0s", ...pace });
  expect([report.state, sim.store.get("Lease", LEASE)]).toEqual([state, undefined]);
});

test("a bake counts from when the step is seen in force, and again from when it is back in force", async () => {
  const { sim, done, setSeen, run } = rollout();
  sim.install();
  setSeen("a", false);
  after(sim, 50, () => setSeen("a", true));
  after(sim, 100, () => setSeen("a", false));
  after(sim, 110, () => setSeen("a", true));
  expect((await run({ soak: "0s", bake: "100s" })).state).toBe("complete");
  expect(done).toEqual(["apply a at 0", "apply b at 210"]);
});

test.each([
  ["never", []],
  ["only for moments", [100, 101, 200, 201, 300, 301, 400, 401]],
])("a step that is seen in force %s is undone after podTimeout", async (_, flips) => {
  const { sim, done, setSeen, run } = rollout();
  sim.install();
  setSeen("a", false);
  flips.forEach((seconds, index) => after(sim, seconds, () => setSeen("a", index % 2 === 0)));
  const report = await run({ podTimeout: "5m" });
  expect(outcomes(report)).toEqual({ a: "failed: not-in-force", b: "planned" });
  expect(report.detail).toMatch(/waited 5m for its receipt/);
  expect(done).toEqual(["apply a at 0", expect.stringMatching(/undo a at 30\d/)]);
});
