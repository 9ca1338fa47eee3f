/** Harm that shows after a workload's turn, or in another workload. */

import { describe, expect, test } from "vitest";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { isInjected, isServing, RECREATE, Simulation, START } from "../../simulation/index.ts";
import { nodeObject } from "../../simulation/objects.ts";
import {
  after,
  ALL_KINDS,
  expectRolledBack,
  fleetOf,
  nthPods,
  ONE_BY_ONE,
  ONE_STAGE,
  outcomes,
  secondsIn,
  touched,
} from "./fleets.ts";

const LATE = { injected: { crashAfterMs: 60_000 } };

describe("pods that crash a minute after they are Ready", () => {
  test("halt 100 workloads at the canary, which is rolled back", async () => {
    const sim = fleetOf(100, () => LATE);
    const watcher = sim.watch();
    const report = await sim.run();
    expect(report).toMatchObject({ state: "halted", counts: { failed: 1, planned: 99, restarted: 0 } });
    expectRolledBack(sim, "w01");
    expect(watcher.verdict()).toMatchObject({ touched: ["apps/w01"], outages: [] });
  });

  describe.each(["kubearmor", "sidecar"] as const)("with the injector %s", (injector) => {
    test.each([
      ["a surge", { replicas: 1 }],
      ["a Deployment of five", { replicas: 5 }],
      ["a StatefulSet", { kind: "StatefulSet", replicas: 3 }],
      ["a Recreate", { spec: RECREATE }],
    ])("are caught in the last bake, and rolled back: %s", async (_, shape) => {
      const sim = fleetOf(3, (name) => name === "w03" && { ...shape, ...LATE, labels: { last: "yes" } }, { injector });
      const stages = [
        { name: "first", selector: { matchExpressions: [{ key: "last", operator: "DoesNotExist" }] } },
        { name: "last" },
      ];
      const report = await sim.run({ ...ALL_KINDS, stages, allowDowntime: ["apps/w03"] });
      expect(report.state).toBe("halted");
      expect(outcomes(report)).toEqual({ w01: "restarted", w02: "restarted", w03: "failed: crashed" });
      expectRolledBack(sim, "w03");
    });
  });

  test("are all rolled back, also those that fail after the halt", async () => {
    const sim = fleetOf(20, () => LATE);
    const report = await sim.run(ONE_STAGE);
    expect(report.counts).toMatchObject({ restarted: 0, failed: touched(sim).length });
    for (const name of touched(sim)) expectRolledBack(sim, name);
  });

  test("within maxFailures, disqualify the canary, and the next safest takes its place", async () => {
    const sim = fleetOf(8, (name) => name < "w03" && LATE);
    expect((await sim.run({ maxFailures: 1 })).state).toBe("halted");
    expect(touched(sim)).toEqual(["w01", "w02"]);
  });

  test.each([50, 65, 75, 600])(
    "are caught by the next run, when this one is killed in the bake and %i s pass",
    async (seconds) => {
      const sim = fleetOf(3, () => LATE);
      const client = sim.connect();
      after(sim, 45, () => client.kill());
      await sim.run({ preflight: false }, { client });
      sim.clock.advance(START + seconds * 1000 - sim.clock.now());
      expect(outcomes(await sim.run({ preflight: false }))).toEqual({
        w01: "failed: crashed",
        w02: "planned",
        w03: "planned",
      });
      expectRolledBack(sim, "w01");
    },
  );

  test("are caught after a kill among many that have finished, before the history was next saved", async () => {
    const sim = fleetOf(70, (name) => name === "w62" && LATE);
    const client = sim.connect();
    sim.store.listen("Pod", () => sim.witness.starts.has("apps/w64") && client.kill());
    const policy = { ...ONE_BY_ONE, soak: "5s", bake: "2m" };
    await sim.run(policy, { client });
    expect(outcomes(await sim.run(policy)).w62).toBe("failed: crashed");
  });

  test("are caught when a stage is approved, if they came during the wait for that", async () => {
    const sim = fleetOf(3, () => ({ injected: { crashAfterMs: 3_600_000 } }));
    expect((await sim.run({ through: "canary" })).reason).toBe("through");
    sim.clock.advance(1.5 * 3_600_000);
    expect((await sim.run()).state).toBe("halted");
    expect(touched(sim)).toEqual(["w01"]);
  });
});

test.each(["evict", "surge"] as const)(
  "second and third pods that crash 2 s after Ready fail a workload, by %s",
  async (prefer) => {
    const sim = fleetOf(1, () => ({ replicas: 3, injected: nthPods((nth) => nth > 1, { crashAfterMs: 2000 }) }));
    const report = await sim.addBudget({ name: "w01", minAvailable: 2 }).run({ prefer });
    expect(report).toMatchObject({ state: "halted", workloads: [{ outcome: "failed", rolledBack: true }] });
    sim.clock.advance(3_600_000);
    expect(sim.pods("apps/w01").map(isServing)).toEqual([true, true, true]);
  },
);

describe("the bake", () => {
  const gap = (sim) => Math.round((sim.witness.starts.get("apps/w02") - sim.witness.arrivals[1].at) / 1000);

  test.each([
    [{}, 120],
    [{ soak: "10s" }, 40],
    [{ bake: "7m" }, 420],
    [{ stages: [{ name: "a", percent: 50, bake: "3m" }, { name: "b" }] }, 180],
  ])("with %j holds the second workload back for %i s", async (policy, seconds) => {
    const sim = fleetOf(2);
    await sim.run(policy);
    expect(gap(sim)).toBe(seconds);
  });

  test("is cut short by a pause, and the next run waits out only the rest", async () => {
    const sim = fleetOf(1);
    after(sim, 100, () => sim.operate(requestPause));
    expect(await sim.run({ preflight: false })).toMatchObject({ state: "paused", reason: "operator" });
    await sim.clock.until(sim.operate(requestResume));
    expect((await sim.run()).state).toBe("complete");
    expect(Math.abs(secondsIn(sim.clock.now()) - (34 + 120))).toBeLessThan(2);
  });

  test("does not end on the silence of a watch that has fallen behind", async () => {
    const watchLagMs = (kind) =>
      kind === "Pod" && secondsIn(sim.clock.now()) > 100 && secondsIn(sim.clock.now()) < 150 ? 90_000 : 2;
    const sim = fleetOf(1, () => ({ injected: { crashAfterMs: 110_000 } }), { watchLagMs });
    expect((await sim.run({ preflight: false })).state).toBe("halted");
  });

  test.each([
    [
      "a drain that is slow to evict a pod which is no longer Ready",
      (sim, pod) => {
        sim.edit("Node", pod.spec.nodeName, { spec: { unschedulable: true } });
        sim.setReady(pod, false);
        after(sim, 200, () => sim.store.delete(sim.store.get("Pod", pod.metadata)));
      },
    ],
    ["a scale-up", (sim) => sim.edit("Deployment", "apps/w01", { spec: { replicas: 4 } })],
    ["a pod that somebody deletes", (sim, pod) => sim.store.delete(pod)],
    [
      "a redeployment that goes wrong",
      (sim) => {
        sim.behave = () => ({ crashAfterMs: 1000 });
        sim.edit("Deployment", "apps/w01", { spec: { template: { metadata: { labels: { release: "2" } } } } });
      },
    ],
  ])("takes %s for no failure", async (_, disturb) => {
    const sim = fleetOf(1);
    after(sim, 80, () => disturb(sim, sim.pods("apps/w01")[0]));
    expect(await sim.run()).toMatchObject({ state: "complete", counts: { restarted: 1 } });
  });

  test("halts on a pod that loses its profile, whatever maxFailures says, and leaves that pod", async () => {
    const sim = fleetOf(2);
    after(sim, 80, () => {
      const [{ metadata, spec }] = sim.pods("apps/w01");
      const annotations = { "pulumi-kubearmor/kernel": JSON.stringify({ lost: [metadata.uid.slice(-12)] }) };
      sim.edit("Node", spec.nodeName, { metadata: { annotations } });
    });
    expect(outcomes(await sim.run({ maxFailures: 5 }))).toEqual({ w01: "failed: lost-profile", w02: "planned" });
    expect(sim.witness.removals).toHaveLength(2);
  });
});

describe("a workload that was well, and sickens beside a restart,", () => {
  /** The pods of `victim` that `affects` picks are Ready only while no pod of `cause` is injected and Ready. */
  function depends(sim: Simulation, victim: string, cause: string, affects: (pod) => boolean = () => true) {
    sim.install().store.listen("Pod", () =>
      sim.clock.after(1000, () => {
        const isBroken = sim.pods(`apps/${cause}`).some((pod) => isInjected(pod) && isServing(pod));
        const started = sim.pods(`apps/${victim}`).filter((pod) => pod.status.phase === "Running" && affects(pod));
        for (const pod of started) sim.setReady(pod, !isBroken);
      }),
    );
  }

  test.each([1, 3])("halts the run, which names both and rolls back the suspect, of %i replicas", async (replicas) => {
    const sim = new Simulation().add(
      { name: "back", replicas },
      { name: "front", replicas: 4 },
      { name: "other", replicas: 5 },
    );
    depends(sim, "front", "back");
    const report = await sim.run();
    expect(report).toMatchObject({ state: "halted", detail: expect.stringMatching(/back failed.*front was well/) });
    expect(outcomes(report)).toEqual({ back: "failed: dependent-failed", front: "planned", other: "planned" });
    expectRolledBack(sim, "back");
    expect(sim.pods("apps/front").every(isServing)).toBe(true);
    expect(sim.witness.outages.filter(({ workload }) => workload === "apps/back")).toEqual([]);
  });

  test("points at the restart that it names, among several", async () => {
    const podSpec = { containers: [{ name: "app", env: [{ name: "API", value: "http://w02:80" }] }] };
    const sim = fleetOf(4).add({ name: "front", podSpec });
    depends(sim, "front", "w02");
    const report = await sim.run({ ...ONE_STAGE, exclude: ["apps/front"] });
    expect(report.workloads.filter(({ outcome }) => outcome === "failed")).toMatchObject([{ name: "w02" }]);
  });

  test("leads to the suspect also when it was itself restarted first", async () => {
    const sim = new Simulation().add({ name: "front", replicas: 2 }, { name: "back", replicas: 3 });
    depends(sim, "front", "back");
    const report = await sim.run();
    expect(outcomes(report)).toEqual({ front: "failed: lost-readiness", back: "failed: dependent-failed" });
    expectRolledBack(sim, "back");
  });

  test("may be the restarted workload itself, whose old pods cannot live with a new one", async () => {
    const sim = fleetOf(2, (name) => ({ replicas: name === "w01" ? 3 : 4 })).install();
    const [peer] = sim.pods("apps/w01");
    depends(
      sim,
      "w01",
      "w01",
      (pod) =>
        pod.metadata.uid ===
        sim
          .pods("apps/w01")
          .find((each) => !isInjected(each) && each.metadata.creationTimestamp === peer.metadata.creationTimestamp)
          ?.metadata.uid,
    );
    expect(outcomes(await sim.run())).toEqual({ w01: "failed: dependent-failed", w02: "planned" });
    expectRolledBack(sim, "w01");
    expect(sim.witness.outages).toEqual([]);
  });

  const flap = (sim, from, seconds) => {
    after(sim, from, () => sim.setReady(sim.pods("apps/front")[0], false));
    after(sim, from + seconds, () => sim.setReady(sim.pods("apps/front")[0], true));
  };
  const withFront = () => fleetOf(3).add({ name: "front" });
  const POLICY = { ...ONE_BY_ONE, exclude: ["apps/front"], preflight: false };

  test("only holds the run up, if it passes", async () => {
    const sim = withFront();
    flap(sim, 10, 40);
    expect((await sim.run(POLICY)).state).toBe("complete");
    expect(sim.witness.removals.filter(({ at }) => secondsIn(at) > 10 && secondsIn(at) < 80)).toEqual([]);
  });

  test.each([
    ["halts the run if it had always been well", false, "halted"],
    ["does not if it flapped before", true, "complete"],
  ])("again and again %s", async (_, before, state) => {
    const sim = withFront();
    if (before) flap(sim, 0, 5);
    sim.install().clock.advance(600_000);
    for (const from of [10, 40, 70, 100]) flap(sim, from, 10);
    expect((await sim.run(POLICY)).state).toBe(state);
  });

  test("is no evidence if its node went down", async () => {
    const sim = withFront();
    after(sim, 10, () => {
      sim.store.create(nodeObject("spare", "apparmor"));
      const [pod] = sim.pods("apps/front");
      sim.edit("Node", pod.spec.nodeName, { spec: { unschedulable: true } });
      sim.setReady(pod, false);
    });
    expect((await sim.run(POLICY)).counts.failed).toBe(0);
  });
});
