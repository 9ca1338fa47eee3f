// Scenarios that the property draws too rarely for its short search to meet them.
import { expect, test } from "vitest";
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

const fault = (what: string, phase: string, more = {}) => ({ what, phase, nth: 1, share: 0, ...more });
const restart = (more: object) => ({ ...scenario([], {}).restart, ...more });
const CRASHES = { symptom: "crashes", afterSoaks: 0.01 };
const NEVER_READY = { symptom: "never turns Ready", fate: { neverReady: true } };
const ONE_STAGE = [{ name: "all" }];

test("a workload whose turn was only noted before a kill does not shield the one that harmed it", async () => {
  const workloads = [workload({ replicas: 1, dependency: CRASHES }), workload({ budget: { maxUnavailable: 0 } })];
  const more = { stages: ONE_STAGE, restart: restart({ concurrency: { workloads: 3, pods: 3 } }) };
  for (const atWrite of [4, 5, 6]) {
    const faults = [fault("a kill", "at the start", { atWrite })];
    await check(RESTART, scenario([...workloads, workload()], { ...more, faults, spareCpu: 2 }));
  }
});

test("a workload that a pause left half done gets no further turn once a bystander's harm points at it", async () => {
  const bystander = workload({ stopFirst: true, budget: { maxUnavailable: "25%" }, dependency: CRASHES });
  const faults = [fault("a pause", "in a step", { forMs: 1_000_000 })];
  await check(RESTART, scenario([bystander, workload(), workload({ listensAt: 0.5 })], { faults }));
});

test("a rollback's rollout preempts nothing while the pod of an undone surge is still stopping", async () => {
  const urgent = workload({ stopMs: 30_000, budget: { maxUnavailable: 0 }, priority: 1000, harm: NEVER_READY });
  const other = workload({ replicas: 8, stopFirst: true, budget: { minAvailable: 1 } });
  const more = { spareCpu: 1, restart: restart({ injector: "sidecar" }) };
  await check(RESTART, scenario([urgent, other], more));
});

test("a workload is not called rolled back while its crashing pod could not be spared", async () => {
  const shape = { kind: "DaemonSet", spec: { updateStrategy: { rollingUpdate: { maxUnavailable: "100%" } } } };
  const harm = { ...CRASHES, afterSoaks: 0.95, only: "on node-1" };
  const workloads = [
    workload(),
    workload({ shape, group: "red", harm: { ...CRASHES, afterSoaks: 2 } }),
    workload({ replicas: 1, group: "red" }),
    workload({ group: "red", stopFirst: true, startMs: 5436, harm }),
  ];
  const stages = [{ name: "half", percent: 50 }, { name: "rest" }];
  const more = { stages, latencyMs: 100, restart: restart({ concurrency: { workloads: 2, pods: 3 } }) };
  const { reports } = await check(RESTART, scenario(workloads, { ...more, sharedBudgets: [{ minAvailable: 2 }] }));
  const { rolledBack, detail } = reports.at(-1)!.workloads.find(({ name }) => name === "w3")!;
  expect([Boolean(rolledBack), detail]).toEqual([false, expect.stringContaining("could not be spared")]);
});

test("an upgrade that was killed as a pod lost its readiness takes no further node", async () => {
  const workloads = [workload({ harm: { symptom: "loses readiness", afterSoaks: 0.01 } }), workload({ replicas: 7 })];
  const more = { nodes: 4, faults: [fault("a kill", "in an undo")], upgrade: { kernels: 2 } };
  await check(UPGRADE, scenario(workloads, more));
});

test("an old agent that only wrote no receipt is no excuse for a new one that crashes", async () => {
  const faults = [
    fault("a pause", "at the start", { forMs: 3000 }),
    fault("stalled sidecars", "at the start", { forMs: Infinity }),
  ];
  const more = { faults, gapMs: 900_000, upgrade: { kernels: 1, defect: CRASHES } };
  const { reports } = await check(UPGRADE, scenario([workload(), workload()], more));
  expect(reports.at(-1)).toMatchObject({ state: "halted", counts: { failed: 1 } });
});

test("a rollback does not count on an old pod that is only just back from a crash", async () => {
  const slow = { listensAt: 0.5, minReadySeconds: 1 };
  const workloads = [workload({ ...slow, dependency: { ...CRASHES, afterSoaks: 2 } }), workload(slow)];
  const more = { soakMs: 30_000, stages: ONE_STAGE, restart: restart({ concurrency: { workloads: 2, pods: 2 } }) };
  for (const atWrite of [1, 2, 3]) {
    const faults = [fault("a kill", "in a step", { share: 1.5, atWrite })];
    await check(RESTART, scenario(workloads, { ...more, faults }));
  }
});

test("a restart is not complete while a pod that it took is kept away by sick ones before it", async () => {
  const set = workload({ shape: { kind: "StatefulSet", spec: {} }, replicas: 4, stopMs: 500 });
  const sicken = { symptom: "loses readiness", count: Infinity, forMs: Infinity };
  const { reports } = await check(RESTART, scenario([set], { faults: [fault("lost readiness", "in a step", sicken)] }));
  expect(reports.at(-1)).toMatchObject({ state: "halted", counts: { failed: 1 } });
});

test("a canary that was cut short has its verdict before another kernel's is touched", async () => {
  const upgrade = { kernels: 2, defect: { symptom: "loses readiness", afterSoaks: 0.01 } };
  const more = { upgrade, gapMs: 900_000, faults: [fault("maxDuration", "in a step")] };
  await check(UPGRADE, scenario([workload(), workload()], more));
});

test("a new agent that failed between two runs is reverted, although a gate has closed", async () => {
  const upgrade = { kernels: 1, defect: { symptom: "loses readiness", afterSoaks: 0.01 } };
  const faults = [fault("a pause", "in a step", { forMs: 30_000 })];
  await check(UPGRADE, scenario([workload()], { upgrade, faults, gateClosed: { at: 20_000, forMs: Infinity } }));
});

test("a workload that was scaled to zero in its turn does not shield the one that harmed a bystander", async () => {
  const scaled = workload({ edit: { at: 7069, what: { replicas: 0 } } });
  const provider = workload({ group: "blue", budget: { minAvailable: 1 }, listensAt: 0.5, minReadySeconds: 1 });
  await check(RESTART, scenario([scaled, workload({ dependency: CRASHES }), provider, workload()], {}));
});

test("a rollback also replaces an injected pod of which the watch told late", async () => {
  const scaled = workload({ edit: { at: 7134, what: { replicas: 5 } }, harm: NEVER_READY });
  const harmed = workload({ replicas: 3, harm: { ...CRASHES, only: "after the first" } });
  const more = { watchLagsMs: [1, 50, 1], restart: restart({ concurrency: { workloads: 2, pods: 2 } }) };
  await check(RESTART, scenario([scaled, harmed], { ...more, stages: ONE_STAGE }));
});

test("a rollback does not take its clean pod for a late one while that has no node", async () => {
  const { sim } = await check(RESTART, scenario([workload({ harm: CRASHES, stopMs: 1000 })], { spareCpu: 0 }));
  expect(sim.witness.removals.filter(({ wasNew }) => wasNew)).toMatchObject([{ wasInjected: true }]);
});
