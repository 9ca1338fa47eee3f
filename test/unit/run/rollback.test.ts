import { expect, test } from "vitest";
import { isInjected, isServing } from "../../simulation/index.ts";
import { after, CRASHES, fleetOf, outcomes, secondsIn } from "./fleets.ts";

test("a surge that fails after its soak, under a budget that never opens, loses only its crashing pods", async () => {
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
  expect(sim.pods("apps/w01").filter(isInjected)).toHaveLength(1);
  expect(sim.get("Deployment", "apps/w01").spec.strategy).toEqual(strategy);
});

test.each([
  ["DaemonSet", {}],
  ["StatefulSet", { podManagementPolicy: "Parallel" }],
])("a %s whose own rollout would take all of its pods is given no opt-out", async (kind, rest) => {
  const spec = { ...rest, updateStrategy: { rollingUpdate: { maxUnavailable: "100%" } } };
  const sim = fleetOf(1, () => ({ kind, spec, ...CRASHES }), { injector: "sidecar" });
  const { workloads } = await sim.run({ statefulSets: "restart", daemonSets: "restart" });
  expect(workloads).toMatchObject([{ rolledBack: false, detail: expect.stringContaining("every pod down at once") }]);
  expect(sim.witness.removals).toHaveLength(1);
});
