import { describe, expect, test } from "vitest";
import { Simulation } from "../../simulation/index.ts";
import { fleetOf, ONE_BY_ONE, ONE_STAGE, outcomes, secondsIn, touched } from "./fleets.ts";

const gaps = (times) => times.slice(1).map((time, index) => time - times[index]);

describe("concurrency", () => {
  test.each([
    [{}, 30, 5],
    [{ workloads: 1 }, 4, 1],
    [{ workloads: 8, pods: 100 }, 30, 8],
    [{ workloads: "10%", pods: 100 }, 30, 5],
    [{ workloads: "50%", pods: 100 }, 30, 15],
  ])("%j on %i workloads keeps %i in flight", async (concurrency, count, peak) => {
    const sim = fleetOf(count);
    expect((await sim.run({ ...ONE_STAGE, concurrency })).counts.restarted).toBe(count);
    expect(sim.witness.peak().workloads).toBe(peak);
  });

  test.each([
    [3, 3],
    ["10%", 8],
    ["1%", 5],
  ])("pods: %j keeps %i of 80 pods in flight", async (pods, peak) => {
    const sim = fleetOf(2, () => ({ replicas: 40 }));
    expect((await sim.run({ ...ONE_STAGE, concurrency: { pods } })).counts.restarted).toBe(2);
    expect(sim.witness.peak().pods).toBe(peak);
  });

  test("a workload's own strategy and its budget limit its pods too", async () => {
    const sim = new Simulation().add({ name: "strategy", replicas: 12 }, { name: "budget", replicas: 12 });
    await sim.addBudget({ name: "budget", maxUnavailable: 2 }).run({ ...ONE_STAGE, concurrency: { pods: 100 } });
    expect(sim.witness.peak((workload) => workload === "apps/strategy").pods).toBe(3);
    expect(sim.witness.peak((workload) => workload === "apps/budget").pods).toBe(2);
  });

  test("podsPerNode keeps apart the evictions from each node, and only those", async () => {
    const closestOnANode = async (podsPerNode) => {
      const sim = fleetOf(6, () => ({ replicas: 3, fate: { startMs: 20_000 } }));
      const concurrency = { workloads: 6, pods: 100, podsPerNode };
      expect((await sim.run({ ...ONE_STAGE, concurrency })).counts.restarted).toBe(6);
      const byNode = Map.groupBy(sim.witness.removals, ({ node }) => node);
      const closest = Math.min(...byNode.values().flatMap((removals) => gaps(removals.map(({ at }) => at))));
      return { closest, peak: sim.witness.peak().pods };
    };
    const limited = await closestOnANode(1);
    expect(limited.closest).toBeGreaterThanOrEqual(20_000);
    expect(limited.peak).toBe(3);
    expect((await closestOnANode(undefined)).closest).toBeLessThan(1000);
  });

  test("a stage's own limit and soak stand in for the policy's", async () => {
    const sim = fleetOf(8, (name) => name < "w04" && { labels: { tier: "first" } });
    const first = { name: "first", selector: { matchLabels: { tier: "first" } }, concurrency: { workloads: 1 } };
    await sim.run({ soak: "5s", stages: [{ ...first, soak: "5m", bake: "0s" }, { name: "rest" }] });
    expect(sim.witness.peak((workload) => workload < "apps/w04").workloads).toBe(1);
    expect(sim.witness.peak().workloads).toBe(5);
    expect(Math.round(secondsIn(sim.clock.now()) / 60)).toBe(16);
  });

  test("a workload that waits for its budget holds no slot", async () => {
    const sim = fleetOf(6, (name) => name < "w04" && { labels: { shared: "yes" } });
    sim.addBudget({ name: "shared", matchLabels: { shared: "yes" }, maxUnavailable: 1 });
    await sim.run({ ...ONE_STAGE, concurrency: { workloads: 2 } });
    const [first, second] = sim.witness.starts;
    expect([first[0] < "apps/w04", second[0] < "apps/w04"].sort()).toEqual([false, true]);
    expect(second[1] - first[1]).toBeLessThan(1000);
    expect(sim.witness.breaches).toEqual([]);
  });

  test.each([
    ["keeps its slot through a moment's", 100, ["w01", "w01", "w01", "w01", "w02"]],
    ["gives up its slot in a long", 1500, ["w01", "w01", "w02"]],
  ])("between two pods, a workload %s lag of its budget's status", async (_, lagMs, firstEvicted) => {
    const watchLagMs = (kind) => (kind === "PodDisruptionBudget" ? lagMs : 2);
    const sim = fleetOf(2, (name) => name === "w01" && { replicas: 4 }, { watchLagMs });
    await sim.addBudget({ name: "w01", maxUnavailable: 1 }).run(ONE_BY_ONE);
    const evicted = sim.witness.removals.filter(({ cause }) => cause === "evict").map(({ workload }) => workload);
    expect(evicted.slice(0, firstEvicted.length)).toEqual(firstEvicted.map((name) => `apps/${name}`));
    expect(sim.witness.peak().workloads).toBe(1);
  });
});

describe("soak", () => {
  test("the second pod goes when the first has been Ready that long, and the rest follow without one", async () => {
    const sim = fleetOf(1, () => ({ replicas: 3 }));
    await sim.run({ soak: "7m" });
    const { arrivals, removals } = sim.witness;
    expect(Math.floor((removals[1].at - arrivals[0].at) / 1000)).toBe(420);
    expect(removals[2].at - arrivals[1].at).toBeLessThan(50);
  });

  test.each(["30s", "9m50s", "3h"])("a surge holds the old pod for a soak of %s, and then lets it go", async (soak) => {
    const sim = fleetOf(1, () => ({ replicas: 1 }));
    expect((await sim.run({ soak })).counts.restarted).toBe(1);
    const { arrivals, removals } = sim.witness;
    const seconds = { "30s": 30, "9m50s": 590, "3h": 10_800 }[soak];
    expect(Math.floor((removals[0].at - arrivals[0].at) / 1000)).toBe(seconds);
  });

  test("a workload's minReadySeconds is waited out after each pod", async () => {
    const sim = fleetOf(1, () => ({ replicas: 3, spec: { minReadySeconds: 90 } }));
    await sim.run({ soak: "1s" });
    const { arrivals, removals } = sim.witness;
    for (const index of [0, 1]) expect(removals[index + 1].at - arrivals[index].at).toBeGreaterThanOrEqual(90_000);
  });
});

test("delay is the least time between two starts, within a stage and across stages", async () => {
  const sim = fleetOf(5);
  await sim.run({ delay: "2m", bake: "0s" });
  expect(touched(sim)).toHaveLength(5);
  for (const gap of gaps([...sim.witness.starts.values()])) {
    expect(gap).toBeGreaterThanOrEqual(120_000);
    expect(gap).toBeLessThan(121_000);
  }
});

describe("podTimeout", () => {
  const slow = () => fleetOf(1, () => ({ injected: { startMs: 170_000 } }));

  test("counts for each pod, not for the workload", async () => {
    expect(outcomes(await slow().run({ podTimeout: "3m" }))).toEqual({ w01: "restarted" });
  });

  test("fails a pod that takes longer", async () => {
    expect(outcomes(await slow().run({ podTimeout: "2m" }))).toEqual({ w01: "failed: not-ready" });
  });
});

describe("the forecast", () => {
  test.each([
    ["the defaults", {}],
    ["one at a time", { concurrency: { workloads: 1 } }],
    ["a delay", { delay: "20s", soak: "2m" }],
    ["surges", { prefer: "surge" }],
  ])("is within a fifth of the time taken, with %s", async (_, policy) => {
    const sim = fleetOf(20, (name) => ({ replicas: 1 + (name.charCodeAt(2) % 5), fate: { startMs: 8000 } }));
    const { report } = await sim.plan({ ...policy });
    await sim.run({ ...policy });
    expect(Math.abs(report.estimatedSeconds / secondsIn(sim.clock.now()) - 1)).toBeLessThan(0.2);
  });
});
