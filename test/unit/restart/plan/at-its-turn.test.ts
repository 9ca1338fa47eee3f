// What has changed between the plan and a workload's turn is seen before any of its pods is lost.
import { describe, expect, test } from "vitest";
import { requestPause, requestResume } from "../../../../sdk/engine/requests.ts";
import { after, ONE_BY_ONE, outcomes, touched } from "../fleets.ts";
import { isInjected, Simulation } from "../../../simulation/index.ts";
import { claim, mounts, sized } from "./fragments.ts";

const deleted = (sim) => ({ metadata: { deletionTimestamp: sim.store.timestamp() } });
const taintAll = (sim) => {
  for (const { metadata } of sim.store.all("Node"))
    sim.edit("Node", metadata.name, { spec: { taints: [{ key: "gpu", effect: "NoSchedule" }] } });
};

test.each([
  ["claim-deleted", (sim) => sim.edit("PersistentVolumeClaim", "apps/data", deleted(sim))],
  ["nowhere-to-go", taintAll],
  ["deleted", (sim) => sim.namespace("apps", deleted(sim).metadata)],
  ["admission-refused", (sim) => (sim.webhook.refuse = () => "image is not signed")],
])("a workload that has become %s by its turn is left alone", async (reason, change) => {
  const sim = new Simulation().add({ name: "first", replicas: 1 }, { name: "later", podSpec: mounts("data") });
  sim.addObject(claim("data", "ReadWriteMany"));
  after(sim, 300, () => change(sim));
  const report = await sim.run({ concurrency: ONE_BY_ONE.concurrency, bake: "10m" });
  expect(outcomes(report)).toEqual({ first: "restarted", later: `skipped: ${reason}` });
  expect(touched(sim)).toEqual(["first"]);
});

test("surges that share one spare place wait for it, however long, and none is given up for downtime", async () => {
  const names = ["a", "b", "c", "d"];
  const sim = new Simulation({ nodes: 1 }).add(...names.map((name) => ({ name, replicas: 1, podSpec: sized("1") })));
  sim.edit("Node", "node-1", { status: { allocatable: { cpu: "5", pods: "99" } } });
  const pace = { stages: [{ name: "all" }], soak: "50s", podTimeout: "1m", delay: "5s" };
  const { workloads } = await sim.run({ ...pace, allowDowntime: ["apps/b"] });
  expect(workloads).toMatchObject(names.map(() => ({ outcome: "restarted", method: "surge" })));
});

describe.each(["paused", "killed"])("a Deployment that was half evicted when the run was %s", (how) => {
  const POLICY = { prefer: "surge", preflight: false } as const;

  /** It is evicted because its node is full. By the next run there is room for a surge. */
  async function halfEvicted() {
    const sim = new Simulation({ nodes: 1, cpu: 3 }).add({ name: "web", replicas: 3, podSpec: sized("1") });
    const client = sim.connect();
    after(sim, 15, () => (how === "killed" ? client.kill() : sim.operate(requestPause)));
    await sim.run(POLICY, { client });
    if (how === "paused") await sim.clock.until(sim.operate(requestResume));
    expect(sim.pods("apps/web").filter(isInjected)).toHaveLength(1);
    sim.edit("Node", "node-1", { status: { allocatable: { cpu: "9" } } });
    return sim;
  }

  test("is finished by eviction, as a surge would replace the new pod again", async () => {
    const sim = await halfEvicted();
    expect((await sim.plan(POLICY)).report.workloads).toMatchObject([{ outcome: "planned", method: "evict" }]);
    expect((await sim.run(POLICY)).workloads).toMatchObject([{ outcome: "restarted", method: "evict" }]);
    expect(sim.witness.removals.map(({ wasNew }) => wasNew)).toEqual([false, false, false]);
  });

  test("is left, with the reason, if its budget no longer allows an eviction", async () => {
    const sim = (await halfEvicted()).addBudget({ name: "web", maxUnavailable: 0 });
    expect((await sim.run(POLICY)).workloads).toMatchObject([
      { reason: "budget-never-opens", detail: expect.stringContaining("this run has already brought") },
    ]);
    expect(sim.witness.removals).toHaveLength(1);
  });
});

test("a Deployment is still surged if a scale-up, and not the run, brought its injected pod", async () => {
  const sim = new Simulation().add({ name: "web" }).install();
  sim.edit("Deployment", "apps/web", { spec: { replicas: 3 } });
  sim.clock.advance(60_000);
  expect((await sim.run({ prefer: "surge" })).workloads).toMatchObject([{ outcome: "restarted", method: "surge" }]);
});

test("a failed surge that is left rolling keeps the room for its later pods, which would otherwise preempt", async () => {
  const fates = { fate: { startMs: 8000, stopMs: 60_000 }, injected: { crashAfterMs: 12_000 } };
  const sim = new Simulation({ nodes: 1, cpu: 10 }).add(
    { name: "failing", replicas: 4, podSpec: sized("1", { priority: 1000 }), ...fates },
    { name: "next", replicas: 1, podSpec: sized("2") },
  );
  const stages = [{ name: "first", soak: "5s", selector: { matchLabels: { app: "failing" } } }, { name: "rest" }];
  const pace = { stages, bake: "1s", maxFailures: 1 };
  const report = await sim.run({ ...pace, prefer: "surge", rollback: false, preflight: false });
  sim.clock.advance(3_600_000);
  expect(outcomes(report).failing).toBe("failed: crashed");
  expect(sim.witness.removals.filter(({ cause }) => cause === "preemption")).toEqual([]);
});
