// Scenarios that the property draws too rarely for its short search to meet them.
import { test } from "vitest";
import { RESTART, ROLLOUT, UPGRADE } from "./kinds.ts";
import { check } from "./property.ts";

const workload = (more = {}) => ({
  ...{ shape: { kind: "Deployment", spec: {} }, replicas: 2, startMs: 100, stopMs: 0, priority: 0 },
  ...more,
});

const scenario = (workloads: object[], more: object, pods = 1) => ({
  workloads,
  ...{ sharedBudgets: [], nodes: 2, latencyMs: 2, watchLagsMs: [1], soakMs: 5000, gapMs: 1000, faults: [] },
  restart: {
    injector: "kubearmor",
    prefer: "evict",
    concurrency: { workloads: 1, pods },
    maxFailures: 0,
    rollback: true,
  },
  policy: { selects: "every pod", evidence: "receipts", loadMs: [50] },
  ...more,
});

test.each(["refused", "unschedulable"])(
  "a restart takes no further pod while a successor is %s",
  async (successors) => {
    const spec = { podManagementPolicy: "Parallel", updateStrategy: { rollingUpdate: { maxUnavailable: "100%" } } };
    const set = workload({
      shape: { kind: "StatefulSet", spec },
      replicas: 7,
      startMs: 4931,
      stopMs: 500,
      stopFirst: true,
      minReadySeconds: 1,
      budget: { minAvailable: "50%" },
    });
    const vanish = { what: "vanishing pods", phase: "in a step", nth: 3, share: 0.5, count: 1, workload: 0 };
    const faults = [{ ...vanish, forMs: Infinity, successors }];
    await check(RESTART, scenario([set, workload(), workload({ listensAt: 0.5 })], { faults, watchLagsMs: [50] }, 2));
  },
);

test("a rollout that is killed between noting a stage and writing it goes on to the end", async () => {
  const faults = [{ what: "a kill", phase: "in a bake", nth: 1, share: 0.9, atWrite: 2 }];
  await check(ROLLOUT, scenario([workload({ group: "blue" }), workload()], { faults }), { harmless: true });
});

test("an upgrade takes no further node while one pod under the new agent has lost its readiness", async () => {
  const harm = { symptom: "loses readiness", afterSoaks: 0.01, only: "after the first" };
  await check(UPGRADE, scenario([workload({ harm }), workload()], { nodes: 4, upgrade: { kernels: 1 } }));
});
