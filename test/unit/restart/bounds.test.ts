/** What keeps a run's time and its record within bounds, whatever the fleet does. */

import { expect, test } from "vitest";
import { isInjected, isServing } from "../../simulation/index.ts";
import { after, fleetOf, ONE_STAGE, outcomes, secondsIn } from "./fleets.ts";

test.each(["evict", "surge"] as const)(
  "new pods that are each deleted soon after their soak end the turn within podTimeout, by %s",
  async (prefer) => {
    const sim = fleetOf(1, () => ({ replicas: 12, fate: { startMs: 20_000 } })).install();
    let made = 0;
    sim.store.listen("Pod", (pod, before) => {
      if (before || secondsIn(sim.clock.now()) > 1800) return;
      after(sim, 55 + ((made++ * 7) % 13), () => sim.store.get("Pod", pod.metadata) && sim.store.delete(pod));
    });
    const report = await sim.run({ preflight: false, podTimeout: "2m", prefer });
    expect(outcomes(report)).toEqual({ w01: "failed: pods-removed" });
    expect(secondsIn(sim.clock.now())).toBeLessThan(600);
    expect(sim.witness.outages).toEqual([]);
  },
);

test("a fault that hits more workloads at once than the record has room for has them rolled back in turn", async () => {
  const sim = fleetOf(270, () => ({ replicas: 1 }), { injector: "sidecar" });
  let mostInFlight = 0;
  sim.store.listen("ConfigMap", ({ data }) => {
    mostInFlight = Math.max(mostInFlight, data.record.split('"oldPods"').length - 1);
  });
  after(sim, 60, () => sim.store.all("Pod").forEach((pod) => isInjected(pod) && sim.setReady(pod, false)));
  const pace = { soak: "1s", bake: "2m", concurrency: { workloads: 100, pods: 100 } };
  const report = await sim.run({ ...ONE_STAGE, ...pace, preflight: false, maxFailures: 250 });

  expect(report).toMatchObject({ state: "halted", counts: { failed: 270 } });
  expect(report.workloads.filter(({ rolledBack, detail }) => !rolledBack || !detail.includes("readiness"))).toEqual([]);
  expect(sim.store.all("Pod").filter((pod) => isServing(pod) && !isInjected(pod))).toHaveLength(270);
  expect(mostInFlight).toBe(251);
  const { record } = await sim.clock.until(sim.operate(async (_, stored) => stored));
  expect(Object.values(record.failed).filter(({ detail }) => detail.includes("readiness"))).toHaveLength(100);
});
