import { expect, test } from "vitest";
import { requestRetry } from "../../../sdk/restart/retry.ts";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { isInjected, isServing, Simulation, START } from "../../simulation/index.ts";
import { OPT_OUT } from "../../simulation/webhook.ts";
import { after, ALL_KINDS, CRASHES, fleetOf, gateOf, outcomes, secondsIn } from "./fleets.ts";

test("a surge that fails after its soak, under a budget that never opens, is rolled back by another", async () => {
  let made = 0;
  const fates = new Map();
  const injected = ({ metadata: { uid } }) =>
    fates.set(uid, fates.get(uid) ?? (made++ ? CRASHES.injected : {})).get(uid);
  const sim = fleetOf(1, () => ({ replicas: 7, injected })).addBudget({ name: "w01", minAvailable: "100%" });
  const { strategy } = sim.get("Deployment", "apps/w01").spec;
  const client = sim.connect();
  after(sim, 45, () => client.kill());
  await sim.run({}, { client });

  expect(outcomes(await sim.run())).toEqual({ w01: "failed: crashed" });
  expect(secondsIn(sim.clock.now())).toBeLessThan(300);
  expect(sim.pods("apps/w01").filter(isServing)).toHaveLength(7);
  expect(sim.pods("apps/w01").filter(isInjected)).toEqual([]);
  expect(sim.witness.breaches.filter(({ cause }) => cause !== "crash")).toEqual([]);
  expect(sim.get("Deployment", "apps/w01").spec.strategy).toEqual(strategy);
});

test.each([
  ["DaemonSet", {}],
  ["StatefulSet", { podManagementPolicy: "Parallel" }],
])("a %s whose own rollout cannot be held is given no opt-out", async (kind, rest) => {
  const spec = { ...rest, updateStrategy: { rollingUpdate: { maxUnavailable: "100%" } } };
  const sim = fleetOf(1, () => ({ kind, spec, ...CRASHES }), { injector: "sidecar" });
  const { workloads } = await sim.run({ statefulSets: "restart", daemonSets: "restart" });
  expect(workloads).toMatchObject([{ rolledBack: false, detail: expect.stringContaining("every pod down") }]);
  expect(sim.witness.removals).toHaveLength(1);
});

/** From the install on, every new pod crashes, injected or not. */
const brokenSince = (crashAfterMs) => (pod) =>
  Date.parse(pod.metadata.creationTimestamp) >= START ? { crashAfterMs } : {};

test.each([
  ["Deployment", 1],
  ["Deployment", 3],
  ["StatefulSet", 3],
])("an opt-out whose pods crash too is taken off a %s of %i before a healthy pod goes", async (kind, replicas) => {
  const sim = fleetOf(1, () => ({ kind, replicas, fate: brokenSince(15_000) }), { injector: "sidecar" }).install();
  const { template } = sim.get(kind, "apps/w01").spec;
  const old = sim.pods("apps/w01").map((pod) => pod.metadata.uid);
  const { workloads } = await sim.run(ALL_KINDS);
  sim.clock.advance(3_600_000);
  expect(workloads[0].detail).toContain("injection is not the cause");
  expect(sim.pods("apps/w01").filter((pod) => old.includes(pod.metadata.uid))).toHaveLength(Math.max(1, replicas - 1));
  expect(sim.get(kind, "apps/w01").spec.template.metadata.labels).toEqual(template.metadata.labels);
});

test("a clean pod that crashes after turning Ready clears injection of the blame", async () => {
  const sim = fleetOf(1, () => ({ fate: brokenSince(5000) }));
  const { workloads } = await sim.run();
  expect(workloads).toMatchObject([
    { rolledBack: false, detail: expect.stringContaining("injection is not the cause") },
  ]);
});

test.each([[{}], [{ injector: undefined }]])(
  "a surge that is scaled up in mid-soak is still undone, with %j",
  async (policy) => {
    const sim = fleetOf(1, () => ({ replicas: 1, injected: { crashAfterMs: 20_000 } })).install();
    const [old] = sim.pods("apps/w01");
    after(sim, 25, () => sim.edit("Deployment", "apps/w01", { spec: { replicas: 2 } }));
    expect((await sim.run(policy)).workloads).toMatchObject([{ reason: "crashed", rolledBack: true }]);
    sim.clock.advance(3_600_000);
    expect(sim.pods("apps/w01").map((pod) => pod.metadata.uid)).toContain(old.metadata.uid);
  },
);

test("after resume, a harmed pod that is between two crashes does not cost the last healthy one", async () => {
  const sim = fleetOf(1, () => ({ injected: { crashAfterMs: 25_000 } }));
  const policy = { injector: undefined, preflight: false };
  await sim.run(policy);
  await sim.clock.until(sim.operate(requestResume));
  while (!sim.pods("apps/w01").every(isServing)) sim.clock.advance(1000);
  expect(outcomes(await sim.run(policy))).toEqual({ w01: "failed: crashed" });
  expect(sim.witness.removals).toHaveLength(1);
});

test("retry puts back the value that an opt-out replaced", async () => {
  let harmful = true;
  const injected = () => (harmful ? CRASHES.injected : {});

  const sim = fleetOf(1, () => ({ injected }), { injector: "sidecar" });
  sim.edit("Deployment", "apps/w01", {
    spec: { template: { metadata: { labels: { [OPT_OUT.label]: "yes-please" } } } },
  });
  await sim.run({ maxFailures: 1 });
  harmful = false;
  await sim.clock.until(sim.operate((cluster, stored) => requestRetry(cluster, stored, "apps/w01")));
  expect(outcomes(await sim.run())).toEqual({ w01: "restarted" });
  expect(sim.get("Deployment", "apps/w01").spec.template.metadata.labels[OPT_OUT.label]).toBe("yes-please");
});

test("a pod that fails its readiness probe in mid-soak, without crashing, is rolled back", async () => {
  const sim = fleetOf(1);
  after(sim, 25, () => {
    const pod = sim.pods("apps/w01").find(isInjected);
    sim.store.setStatus(pod, { ...pod.status, conditions: [{ type: "Ready", status: "False" }] });
  });
  expect((await sim.run()).workloads).toMatchObject([{ reason: "lost-readiness", rolledBack: true }]);
  expect(sim.pods("apps/w01").filter(isServing)).toHaveLength(2);
});

test("a rollback whose workload is never whole again ends, though nothing in the cluster stirs", async () => {
  const sim = fleetOf(1, () => ({ injected: { crashAfterMs: 5000 } })).install();
  sim.store.listen("MutatingWebhookConfiguration", () => sim.webhook.barred.add("apps/w01"));
  const report = await sim.run();
  expect(report).toMatchObject({
    state: "halted",
    workloads: [{ detail: expect.stringContaining("1 of 2 pods Ready") }],
  });
});

test("a surge that a closed gate can neither hold nor undo still times out when its next pod never comes", async () => {
  const sim = fleetOf(1, () => ({ replicas: 4 })).addBudget({ name: "w01", maxUnavailable: 0 });
  after(sim, 16, () => sim.vanish("apps/w01", "refused", 1));
  const report = await sim.run({ gates: gateOf(sim, [100, Infinity]) });
  expect(outcomes(report)).toEqual({ w01: "failed: no-successor" });
});

test("on full nodes, harmed pods go only as fast as their room comes free, or their successors would preempt", async () => {
  const sized = (priority) => ({ priority, containers: [{ name: "app", resources: { requests: { cpu: "1" } } }] });
  const fates = { fate: { startMs: 5000, stopMs: 30_000 }, injected: { crashAfterMs: 400_000 } };
  const sim = new Simulation({ nodes: 1, cpu: 7 }).add(
    { name: "failing", replicas: 4, podSpec: sized(1000), ...fates },
    { name: "humble", replicas: 2, podSpec: sized(0) },
  );
  const report = await sim.run({ exclude: ["apps/humble"], bake: "10m", preflight: false });
  expect(report.workloads).toMatchObject([{ outcome: "failed", rolledBack: true }, { name: "humble" }]);
  expect(sim.witness.removals.filter(({ cause }) => cause === "preemption")).toEqual([]);
  expect(sim.pods("apps/failing").filter((pod) => isServing(pod) && !isInjected(pod))).toHaveLength(4);
});
