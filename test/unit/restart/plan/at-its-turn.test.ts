// What has changed between the plan and a workload's turn is seen before any of its pods is lost.
import { expect, test } from "vitest";
import { after, ONE_BY_ONE, outcomes, touched } from "../../run/fleets.ts";
import { Simulation } from "../../../simulation/index.ts";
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
