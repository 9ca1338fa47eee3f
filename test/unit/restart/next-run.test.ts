/** What a run does, by how the last one ended. */

import { describe, expect, test } from "vitest";
import { requestRetry } from "../../../sdk/restart/retry.ts";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { isInjected, isServing, type Simulation } from "../../simulation/index.ts";
import { after, CRASHES, fleetOf, ONE_BY_ONE, outcomes, secondsIn, touched } from "./fleets.ts";

/** A plan forecasts it, and the run keeps to it: nothing is written but the record and the lease. */
async function expectIdle(sim: Simulation, policy, state) {
  const before = sim.witness.writes.length;
  expect((await sim.plan(policy)).report).toMatchObject({ state, idle: true });
  const report = await sim.run(policy);
  expect(report).toMatchObject({ state, idle: true });
  expect(sim.witness.writes.slice(before).filter(({ kind }) => kind !== "ConfigMap" && kind !== "Lease")).toEqual([]);
  return report;
}

/** A pod slips past the webhook while it is down. */
function drift(sim: Simulation, workload: string) {
  sim.webhook.up = false;
  sim.store.delete(sim.pods(workload)[0]);
  sim.clock.advance(60_000);
  sim.webhook.up = true;
}

describe("after a killed run", () => {
  test("the next waits for the lease, soaks afresh what was in flight, and restores its fields", async () => {
    const sim = fleetOf(1, () => ({ replicas: 1, spec: { minReadySeconds: 3 } })).install();
    const { spec } = sim.get("Deployment", "apps/w01");
    const client = sim.connect();
    after(sim, 25, () => client.kill());
    await sim.run({}, { client });
    expect(sim.get("Deployment", "apps/w01").spec.minReadySeconds).toBeGreaterThan(30);

    expect(outcomes(await sim.run())).toEqual({ w01: "restarted" });
    expect(sim.witness.removals).toMatchObject([{ wasNew: false }]);
    expect(secondsIn(sim.witness.removals[0].at)).toBeGreaterThan(25 + 30);
    expect(secondsIn(sim.clock.now())).toBeLessThan(25 + 15 + 30 + 120 + 10);
    expect(sim.get("Deployment", "apps/w01").spec).toEqual({ ...spec, template: expect.anything() });
  });

  test("what was in flight is judged by the goal that it set out for, not by a new one", async () => {
    const sim = fleetOf(1);
    const client = sim.connect();
    const triggered = (trigger) => ({ until: undefined, injector: undefined, triggers: [trigger] });
    after(sim, 15, () => client.kill());
    await sim.run(triggered("first"), { client });
    expect(await sim.run(triggered("second"))).toMatchObject({ state: "complete", counts: { restarted: 1 } });
  });

  test("a pod that it made, and that crashed meanwhile, is a failure and is rolled back", async () => {
    const sim = fleetOf(2, () => CRASHES);
    const client = sim.connect();
    after(sim, 7, () => client.kill());
    await sim.run({}, { client });
    sim.clock.advance(600_000);
    const report = await sim.run();
    expect(report.state).toBe("halted");
    expect(outcomes(report)).toEqual({ w01: "failed: crashed", w02: "planned" });
    expect(sim.pods("apps/w01").map(isServing)).toEqual([true, true]);
  });
});

test("a second run waits for the first, and names its holder", async () => {
  const sim = fleetOf(4, (name) => ({ namespace: name < "w03" ? "one" : "two" }));
  const said = [];
  const first = sim.start({ namespaces: ["one"] }, { name: "first" });
  sim.clock.advance(1);
  await sim.run({ namespaces: ["two"] }, { name: "second", onProgress: (progress) => said.push(progress) });
  expect((await first).state).toBe("complete");
  expect(sim.witness.removals.map(({ workload }) => workload.slice(0, 3)).join()).toMatch(/^(one,){4}(two,?){4}$/);
  expect(JSON.stringify(said)).toContain("first");
});

test("paused by through, a run does nothing until through changes", async () => {
  const sim = fleetOf(4, (name) => name === "w04" && { kind: "StatefulSet" });
  const through = (stage) => ({ through: stage, statefulSets: "restart" }) as const;
  expect(await sim.run(through("canary"))).toMatchObject({ state: "paused", reason: "through" });
  await expectIdle(sim, through("canary"), "paused");
  expect(touched(sim)).toHaveLength(1);
  expect(await sim.run(through("stateless"))).toMatchObject({ state: "paused", reason: "through" });
  expect(touched(sim)).toHaveLength(3);
  const report = await sim.run(through(undefined));
  expect(report.state).toBe("complete");
  expect(report.workloads.filter(({ outcome }) => outcome === "restarted")).toMatchObject([{ stage: "stateful" }]);
});

test("a percent stage takes its share once, however often the run is cut short", async () => {
  const sim = fleetOf(10);
  const stages = [{ name: "pilot", percent: 30 }, { name: "rest" }];
  const policy = { stages, through: "pilot", concurrency: { workloads: 1 }, maxDuration: "20s", bake: "0s" };
  const reasons = [];
  for (let count = 0; count < 10; count++) reasons.push((await sim.run(policy)).reason);
  expect(reasons.join()).toMatch(/^(max-duration,){3,}(through,?)+$/);
  expect(touched(sim)).toHaveLength(3);
});

describe("after a halt", () => {
  async function halted() {
    const harm = { now: true };
    const sim = fleetOf(3, (name) => name === "w02" && { injected: () => (harm.now ? CRASHES.injected : {}) });
    const report = await sim.run(ONE_BY_ONE);
    expect(report.state).toBe("halted");
    expect(report.idle).toBeUndefined();
    expect(report.workloads.find(({ name }) => name === "w02")).toMatchObject({ outcome: "failed", rolledBack: true });
    return { sim, harm };
  }

  test("a retry of the same run, or at another pace, restarts nothing", async () => {
    const { sim } = await halted();
    await expectIdle(sim, ONE_BY_ONE, "halted");
    await expectIdle(sim, { ...ONE_BY_ONE, soak: "1s", maxFailures: 5 }, "halted");
    await expectIdle(sim, { ...ONE_BY_ONE, exclude: ["apps/w01"] }, "halted");
  });

  test.each([
    ["resume", (sim) => sim.clock.until(sim.operate(requestResume)), {}],
    ["a change of triggers", () => {}, { triggers: ["again"] }],
    ["an exclude that names the failed workload", () => {}, { exclude: ["apps/w02"] }],
  ])("%s lets the rest go on, while the rolled-back workload stays skipped and exempt", async (_, act, change) => {
    const { sim } = await halted();
    await act(sim);
    const policy = { ...ONE_BY_ONE, ...change };
    expect(outcomes((await sim.plan(policy)).report)).toMatchObject({ w03: "planned" });
    const report = await sim.run(policy);
    expect(report.state).toBe("complete");
    expect(outcomes(report)).toMatchObject({ w02: expect.stringMatching(/^skipped/), w03: "restarted" });

    sim.store.delete(sim.pods("apps/w02")[0]);
    sim.clock.advance(60_000);
    expect(sim.pods("apps/w02").map(isInjected)).toEqual([false, false]);
  });

  test("each later plan names the rolled-back workload, until retry lifts its exemption", async () => {
    const { sim, harm } = await halted();
    await sim.clock.until(sim.operate(requestResume));
    await sim.run(ONE_BY_ONE);
    const report = await expectIdle(sim, ONE_BY_ONE, "complete");
    expect(outcomes(report).w02).toBe("skipped: rolled-back");
    expect(outcomes((await sim.plan(ONE_BY_ONE)).report).w02).toBe("skipped: rolled-back");

    harm.now = false;
    const retry = (glob) => sim.clock.until(sim.operate((cluster, stored) => requestRetry(cluster, stored, glob)));
    await expect(retry("apps/w01")).rejects.toThrow("apps/w01");
    expect(await retry("apps/*")).toEqual(["apps/Deployment/w02"]);
    expect(outcomes((await sim.plan(ONE_BY_ONE)).report).w02).toBe("planned");
    expect(outcomes(await sim.run(ONE_BY_ONE)).w02).toBe("restarted");
    expect(sim.pods("apps/w02").map(isInjected)).toEqual([true, true]);
  });
});

describe("after a complete run", () => {
  async function complete(policy = {}) {
    const sim = fleetOf(3, (name) => name === "w03" && { kind: "StatefulSet" });
    expect((await sim.run(policy)).state).toBe("complete");
    return sim;
  }

  test("the same inputs, or a new pace, start nothing, even though a pod has slipped past the webhook", async () => {
    const sim = await complete();
    await expectIdle(sim, {}, "complete");
    drift(sim, "apps/w01");
    await expectIdle(sim, { soak: "1s", delay: "1m", concurrency: { workloads: 2 } }, "complete");
    expect(outcomes((await sim.plan()).report).w01).toBe("planned");
  });

  test("onDrift: restart replaces the pod that slipped past, and no other", async () => {
    const sim = await complete();
    drift(sim, "apps/w01");
    const before = sim.witness.removals.length;
    expect(outcomes(await sim.run({ onDrift: "restart" })).w01).toBe("restarted");
    expect(sim.witness.removals.length - before).toBe(1);
    await expectIdle(sim, { onDrift: "restart" }, "complete");
  });

  test("a wider scope restarts what it adds", async () => {
    const sim = await complete();
    expect(outcomes(await sim.run({ statefulSets: "restart" })).w03).toBe("restarted");
    expect(sim.witness.removals).toHaveLength(6);
  });

  test("a new until starts a run", async () => {
    const sim = await complete();
    sim.webhook.up = false;
    expect((await sim.run({ until: { confined: false } })).counts.restarted).toBe(2);
    expect(sim.pods("apps/w01").map(isInjected)).toEqual([false, false]);
  });

  test("without until, each change of triggers replaces every pod once", async () => {
    const triggers = (...values) => ({ until: undefined, triggers: values });
    const sim = await complete(triggers("v1", { a: 1, b: 2 }));
    expect(sim.witness.removals).toHaveLength(4);
    await expectIdle(sim, triggers("v1", { b: 2, a: 1 }), "complete");
    for (const [index, value] of ["v2", "v1"].entries()) {
      expect((await sim.run(triggers(value))).counts.restarted).toBe(2);
      expect(sim.witness.removals).toHaveLength(8 + 4 * index);
    }
  });

  test("with until, a change of triggers replaces only the pods that lack it", async () => {
    const sim = await complete({ triggers: ["v1"] });
    drift(sim, "apps/w02");
    expect(outcomes(await sim.run({ triggers: ["v2"] }))).toMatchObject({ w01: "current", w02: "restarted" });
  });
});

test("unconfining also takes a workload that was rolled back with some of its pods confined", async () => {
  let injected = 0;
  const fates = new Map();
  const fateOf = (pod) => fates.get(pod.metadata.uid) ?? (++injected === 2 ? { crashAfterMs: 0 } : {});
  const sim = fleetOf(1, () => ({
    replicas: 3,
    injected: (pod) => fates.set(pod.metadata.uid, fateOf(pod)).get(pod.metadata.uid),
  }));
  expect((await sim.run({ maxFailures: 1 })).workloads).toMatchObject([{ outcome: "failed", rolledBack: true }]);
  expect(sim.pods("apps/w01").filter(isInjected)).toHaveLength(1);

  sim.webhook.up = false;
  expect(outcomes(await sim.run({ until: { confined: false }, injector: undefined }))).toEqual({ w01: "restarted" });
  expect(sim.pods("apps/w01").filter(isInjected)).toEqual([]);
});
