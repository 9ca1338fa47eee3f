/** What a run must not mistake for harm, or for proof. */

import { expect, test } from "vitest";
import { ApiError } from "../../../sdk/model/errors.ts";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { nodeObject } from "../../simulation/objects.ts";
import { after, CRASHES, fleetOf, outcomes, touched } from "./fleets.ts";

const isEviction = (request) => request.verb === "evict";

test("with triggers alone, neither resume nor a new scope restarts a pod again", async () => {
  const sim = fleetOf(3);
  const policy = { until: undefined, injector: undefined, triggers: ["ca-2026"] };
  await sim.run(policy);
  await sim.clock.until(sim.operate(requestResume));
  expect((await sim.plan(policy)).report.counts.planned).toBe(0);
  await sim.run(policy);
  await sim.run({ ...policy, exclude: ["apps/w01"] });
  expect(sim.witness.removals).toHaveLength(6);
});

test("a canary that is skipped is followed by another, not by the whole next stage", async () => {
  const sim = fleetOf(6, () => CRASHES);
  sim.intercept = (request) => {
    if (isEviction(request) && request.ref.name.startsWith("w01")) throw new ApiError(403, "forbidden");
  };
  const { counts, workloads } = await sim.run();
  expect(counts).toMatchObject({ skipped: 1, failed: 1, planned: 4 });
  expect(workloads.find(({ outcome }) => outcome === "failed").stage).toBe("canary");
});

test("a stage that takes the rest picks up what no stage picked", async () => {
  const sim = fleetOf(2);
  const first = { name: "first", selector: { matchLabels: { app: "w01" } } };
  expect(outcomes(await sim.run({ stages: [first] })).w02).toBe("skipped: no-stage");
  expect(outcomes(await sim.run({ stages: [first, { name: "rest" }] })).w02).toBe("restarted");
  expect(await sim.run({ stages: [{ name: "other-pace" }] })).toMatchObject({ idle: true });
});

test("a pod's slow stop is not charged to its successor's start", async () => {
  const sim = fleetOf(1, () => ({ kind: "StatefulSet", fate: { stopMs: 570_000, startMs: 60_000 } }));
  expect(outcomes(await sim.run({ statefulSets: "restart" }))).toEqual({ w01: "restarted" });
});

test("an eviction that meets a conflict over its budget is tried again", async () => {
  const sim = fleetOf(1);
  let conflicts = 1;
  sim.intercept = (request) => {
    if (isEviction(request) && conflicts-- > 0) throw new ApiError(409, "the object has been modified");
  };
  expect(outcomes(await sim.run())).toEqual({ w01: "restarted" });
  expect(conflicts).toBeLessThan(0);
});

test("a crash on a node that joined in mid-run is tried once more, and then rolled back", async () => {
  const sim = fleetOf(1, () => CRASHES);
  after(sim, 5, () => {
    sim.store.create(nodeObject("joined", "apparmor"));
    for (const node of ["node-1", "node-2", "node-3"]) sim.edit("Node", node, { spec: { unschedulable: true } });
  });
  expect((await sim.run()).workloads).toMatchObject([{ reason: "crashed", rolledBack: true }]);
  expect(touched(sim)).toEqual(["w01"]);
  expect(sim.witness.removals.filter(({ wasNew }) => wasNew)).toHaveLength(2);
});

test("excluding one more namespace starts no run, and excluding one fewer does", async () => {
  const sim = fleetOf(2, (name) => name === "w02" && { namespace: "legacy" });
  await sim.run({ excludeNamespaces: ["kubearmor", "legacy"] });
  expect(await sim.run({ excludeNamespaces: ["kubearmor", "legacy", "storage"] })).toMatchObject({ idle: true });
  expect(outcomes(await sim.run({ excludeNamespaces: ["kubearmor", "storage"] })).w02).toBe("restarted");
});
