import { describe, expect, test } from "vitest";
import { HOUR } from "../../../sdk/model/duration.ts";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { isInjected, isServing, type Simulation } from "../../simulation/index.ts";
import { after, CRASHES, fleetOf, gateOf, ONE_BY_ONE, ONE_STAGE, outcomes, secondsIn, touched } from "./fleets.ts";

const lastRemoval = (sim: Simulation) => secondsIn(sim.witness.removals.at(-1).at);

/** No workload is left with a pod down or a spare one. */
function expectSettled(sim: Simulation) {
  for (const workload of sim.witness.starts.keys()) expect(sim.pods(workload).map(isServing)).toEqual([true, true]);
}

async function expectToFinish(sim: Simulation, policy, count) {
  expect(await sim.run(policy)).toMatchObject({ state: "complete", counts: { planned: 0, skipped: 0, failed: 0 } });
  expect(touched(sim)).toHaveLength(count);
  expect(sim.witness.removals).toHaveLength(2 * count);
}

test("past maxDuration nothing starts, what is in flight settles, and the next run goes on", async () => {
  const sim = fleetOf(5);
  const policy = { ...ONE_BY_ONE, maxDuration: "90s", bake: "0s" };
  expect(await sim.run(policy)).toMatchObject({ state: "paused", reason: "max-duration" });
  expect(lastRemoval(sim)).toBeLessThan(90);
  expect(touched(sim)).toHaveLength(3);
  expectSettled(sim);
  await expectToFinish(sim, policy, 5);
});

describe("windows", () => {
  test("outside every window nothing is touched, and inside one the next run goes on", async () => {
    const sim = fleetOf(2);
    const policy = { windows: [{ days: ["Sat"] }, { hours: "22:00-06:00", timeZone: "Europe/Berlin" }] };
    expect(await sim.run(policy)).toMatchObject({ state: "paused", reason: "window", counts: { planned: 2 } });
    expect(touched(sim)).toEqual([]);
    sim.clock.advance(8 * HOUR);
    await expectToFinish(sim, policy, 2);
  });

  test("a window that closes in mid-run stops new starts", async () => {
    const sim = fleetOf(6);
    const policy = { ...ONE_BY_ONE, windows: [{ hours: "11:00-12:02" }] };
    expect(await sim.run(policy)).toMatchObject({ state: "paused", reason: "window" });
    expect(touched(sim)).toHaveLength(4);
    expect(lastRemoval(sim)).toBeLessThan(120);
    expectSettled(sim);
    sim.clock.advance(23 * HOUR);
    await expectToFinish(sim, policy, 6);
  });
});

test("an aborted signal stops new starts, and the next run goes on", async () => {
  const sim = fleetOf(4);
  const controller = new AbortController();
  after(sim, 50, () => controller.abort());
  const report = await sim.run(ONE_BY_ONE, { signal: controller.signal });
  expect(report).toMatchObject({ state: "paused", reason: "interrupted" });
  expect(touched(sim)).toHaveLength(2);
  expect(lastRemoval(sim)).toBeLessThan(50);
  expectSettled(sim);
  await expectToFinish(sim, ONE_BY_ONE, 4);
});

test("a signal that is already aborted lets nothing start", async () => {
  const sim = fleetOf(2);
  expect(await sim.run({}, { signal: AbortSignal.abort() })).toMatchObject({ state: "paused", reason: "interrupted" });
  expect(touched(sim)).toEqual([]);
});

describe("a stamp that the API server holds up", () => {
  /** One replica, so that it surges. Its first stamp waits a minute. */
  function heldUp() {
    const sim = fleetOf(1, () => ({ replicas: 1 }));
    let stamps = 0;
    sim.patchHeldUpMs = (kind) => (kind === "Deployment" && stamps++ === 0 ? 60_000 : 0);
    return sim;
  }

  test("is dropped if the run has stopped meanwhile, and the next run goes on", async () => {
    const sim = heldUp();
    after(sim, 40, () => sim.operate(requestPause));
    expect(await sim.run(ONE_STAGE)).toMatchObject({ state: "paused", counts: { planned: 1 } });
    expect(touched(sim)).toEqual([]);
    await sim.clock.until(sim.operate(requestResume));
    expect(await sim.run(ONE_STAGE)).toMatchObject({ state: "complete", counts: { restarted: 1 } });
  });

  test("waits for a gate that has closed meanwhile", async () => {
    const sim = heldUp();
    const report = await sim.run({ ...ONE_STAGE, gates: gateOf(sim, [20, 150]) });
    expect(report).toMatchObject({ state: "complete", counts: { restarted: 1 } });
    expect(secondsIn(sim.witness.starts.get("apps/w01"))).toBeGreaterThanOrEqual(150);
  });

  test("is sent if nothing has changed", async () => {
    const sim = heldUp();
    expect(await sim.run(ONE_STAGE)).toMatchObject({ state: "complete", counts: { restarted: 1 } });
    expect(secondsIn(sim.witness.starts.get("apps/w01"))).toBeLessThan(90);
  });
});

describe("pause", () => {
  test("stops a live run, and holds until resume", async () => {
    const sim = fleetOf(4);
    after(sim, 50, () => sim.operate(requestPause));
    expect(await sim.run(ONE_BY_ONE)).toMatchObject({ state: "paused", reason: "operator" });
    expectSettled(sim);
    expect(await sim.run(ONE_BY_ONE)).toMatchObject({ state: "paused", reason: "operator", idle: true });
    expect(touched(sim)).toHaveLength(2);
    await sim.clock.until(sim.operate(requestResume));
    await expectToFinish(sim, ONE_BY_ONE, 4);
  });

  test("and resume, before the run has stopped, let it go on", async () => {
    const sim = fleetOf(4);
    after(sim, 20, () => sim.operate(requestPause));
    after(sim, 30, () => sim.operate(requestResume));
    await expectToFinish(sim, ONE_BY_ONE, 4);
  });

  test("and resume wake a workload that has one slow pod starting and room for another", async () => {
    let slowed = 0;
    const sim = fleetOf(1, () => ({
      replicas: 8,
      injected: () => ({ startMs: sim.witness.removals.length === 3 && slowed++ === 0 ? 300_000 : 10_000 }),
    }));
    after(sim, 45, () => sim.operate(requestPause));
    after(sim, 60, () => sim.operate(requestResume));
    await sim.run({ ...ONE_STAGE, preflight: false });
    expect(sim.witness.removals.slice(0, 4).map(({ at }) => Math.round(secondsIn(at)))).toEqual([0, 40, 40, 60]);
  });
});

describe("maxFailures", () => {
  const twoCrash = () => fleetOf(5, (name) => ["w02", "w04"].includes(name) && CRASHES);

  test.each([
    [0, "halted", 2],
    [1, "halted", 4],
    [2, "complete", 5],
  ])("%i leaves the run %s after %i workloads", async (maxFailures, state, count) => {
    const sim = twoCrash();
    expect((await sim.run({ ...ONE_BY_ONE, maxFailures })).state).toBe(state);
    expect(touched(sim)).toHaveLength(count);
    expectSettled(sim);
  });
});

describe("gates", () => {
  const ceph = { apiVersion: "ceph.rook.io/v1", kind: "CephCluster", namespace: "apps", name: "ceph" };
  const gates = [{ resource: { ...ceph, field: "status.ceph.health", equals: "HEALTH_OK" } }];
  const setHealth = (sim, health) => sim.edit("CephCluster", "apps/ceph", { status: { ceph: { health } } });
  const withCeph = (sim) => {
    sim.addObject({ apiVersion: ceph.apiVersion, kind: ceph.kind, metadata: { namespace: "apps", name: "ceph" } });
    setHealth(sim, "HEALTH_OK");
    return sim;
  };

  test("no pod goes while one is closed", async () => {
    const sim = withCeph(fleetOf(3));
    after(sim, 20, () => setHealth(sim, "HEALTH_WARN"));
    after(sim, 200, () => setHealth(sim, "HEALTH_OK"));
    await expectToFinish(sim, { ...ONE_STAGE, gates }, 3);
    expect(sim.witness.removals.filter(({ at }) => secondsIn(at) > 20 && secondsIn(at) < 200)).toEqual([]);
  });

  test("one that stays closed for podTimeout halts the run, and says what it read", async () => {
    const sim = withCeph(fleetOf(3));
    after(sim, 50, () => setHealth(sim, "HEALTH_ERR"));
    const report = await sim.run({ ...ONE_BY_ONE, gates });
    expect(report).toMatchObject({ state: "halted", reason: "gate-closed", counts: { failed: 0 } });
    expect(report.detail).toContain("HEALTH_ERR");
    expect(secondsIn(sim.clock.now())).toBeGreaterThan(650);
  });

  test("one that cannot be read is closed", async () => {
    const sim = fleetOf(1);
    expect(await sim.run({ gates })).toMatchObject({ state: "halted", reason: "gate-closed" });
    expect(touched(sim)).toEqual([]);
  });
});

test("a webhook that stops injecting halts the run at the first bare pod, which stays", async () => {
  const sim = fleetOf(5);
  after(sim, 20, () => (sim.webhook.up = false));
  const report = await sim.run(ONE_BY_ONE);
  expect(report.state).toBe("halted");
  expect(outcomes(report)).toMatchObject({ w01: "failed: not-injected", w02: "planned" });
  expect(sim.pods("apps/w01").map(isInjected)).toEqual([true, false]);
  expect(sim.witness.removals).toHaveLength(2);
});
