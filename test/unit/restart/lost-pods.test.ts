/** A restarted workload that loses pods after its turn, though none of them crashes. */

import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { ownedBy } from "../../simulation/controllers/control-loop.ts";
import { isInjected, isServing, Simulation } from "../../simulation/index.ts";
import { podObject } from "./plan/fragments.ts";
import { after, ALL_KINDS, fleetOf, outcomes, secondsIn, touched } from "./fleets.ts";

/** Without preflight, the first workload's turn ends after 34 s, and its bake two minutes later. */
const POLICY = { ...ALL_KINDS, preflight: false };
const IN_THE_BAKE = 80;

const nodesOf = (sim: Simulation) => [...new Set(sim.pods("apps/w01").map(({ spec }) => spec.nodeName))];

function loseItsNodes(sim: Simulation, how: "removed" | "unreachable") {
  for (const node of nodesOf(sim)) sim.loseNode(node, how);
}

const withoutRoom = (lose: (sim: Simulation) => void) => (sim: Simulation) => {
  sim.vanish("apps/w01", "unschedulable", 0);
  lose(sim);
};

const LOSSES: [string, (sim: Simulation) => unknown][] = [
  ["vanish, and no new one is admitted", (sim) => sim.vanish("apps/w01")],
  ["vanish, and no new one finds a node", (sim) => sim.vanish("apps/w01", "unschedulable")],
  ["are down to one", (sim) => sim.vanish("apps/w01", "unschedulable", 1)],
  ["go with their nodes, and find no other", withoutRoom((sim) => loseItsNodes(sim, "removed"))],
  ["are on nodes that stop answering, and find no other", withoutRoom((sim) => loseItsNodes(sim, "unreachable"))],
];

function expectFailedByName(sim: Simulation, report) {
  expect(report).toMatchObject({ state: "halted", detail: expect.stringContaining("apps/Deployment/w01") });
  expect(outcomes(report)).toEqual({ w01: "failed: pods-lost", w02: "planned" });
  expect(report.workloads.find(({ name }) => name === "w01").rolledBack).toBeFalsy();
  expect(sim.witness.writes.filter(({ kind }) => kind === "MutatingWebhookConfiguration")).toEqual([]);
  expect(touched(sim)).toEqual(["w01"]);
}

describe.each(LOSSES)("a workload whose pods %s fails by name, and is not exempted,", (_, lose) => {
  const fleet = () => fleetOf(2, undefined, { nodes: 6 });

  test("once the bake has waited podTimeout for them", async () => {
    const sim = fleet();
    after(sim, IN_THE_BAKE, () => lose(sim));
    expectFailedByName(sim, await sim.run(POLICY));
    expect(secondsIn(sim.clock.now())).toBeGreaterThanOrEqual(IN_THE_BAKE + 600);
  });

  test("after a kill", async () => {
    const sim = fleet();
    const client = sim.connect();
    after(sim, IN_THE_BAKE, () => client.kill());
    await sim.run(POLICY, { client });
    lose(sim);
    sim.clock.advance(200_000);
    expectFailedByName(sim, await sim.run(POLICY));
  });

  test("after a pause", async () => {
    const sim = fleet();
    after(sim, IN_THE_BAKE, () => lose(sim));
    after(sim, 200, () => sim.operate(requestPause));
    expect(await sim.run(POLICY)).toMatchObject({ state: "paused", reason: "operator" });
    await sim.clock.until(sim.operate(requestResume));
    expectFailedByName(sim, await sim.run(POLICY));
  });

  test("after a wait for approval", async () => {
    const sim = fleet();
    expect((await sim.run({ ...POLICY, through: "canary" })).reason).toBe("through");
    lose(sim);
    sim.clock.advance(3_600_000);
    expectFailedByName(sim, await sim.run(POLICY));
  });
});

test.each([
  ["a surged Deployment", { replicas: 1 }],
  ["a StatefulSet", { kind: "StatefulSet" }],
  ["a DaemonSet", { kind: "DaemonSet" }],
] as const)("the last bake does not pass %s that has lost its pods", async (_, shape) => {
  const sim = fleetOf(1, () => shape);
  after(sim, IN_THE_BAKE, () => sim.vanish("apps/w01"));
  expect(outcomes(await sim.run(POLICY))).toEqual({ w01: "failed: pods-lost" });
});

test("a loss that the watch tells of only after the bake's end is not passed", async () => {
  const watchLagMs = (kind) => (kind === "Pod" && Math.abs(secondsIn(sim.clock.now()) - 150) < 1 ? 20_000 : 2);
  const sim = fleetOf(1, undefined, { watchLagMs });
  after(sim, 150, () => sim.vanish("apps/w01"));
  expect(await sim.run(POLICY)).toMatchObject({ state: "halted", detail: expect.stringContaining("w01") });
});

test("a record that holds no count of Ready pods is judged by the pods that were replaced", async () => {
  const sim = fleetOf(2);
  await sim.run({ ...POLICY, through: "canary" });
  await sim.clock.until(
    sim.operate(async (_, { ref, history }) => {
      expect(history.ended).toMatchObject([{ watch: { ready: 2 } }]);
      const older = JSON.stringify(history, (key, value) => (key === "ready" ? undefined : value));
      sim.edit("ConfigMap", `${ref.namespace}/${ref.name}`, {
        binaryData: { history: gzipSync(older).toString("base64") },
      });
    }),
  );
  sim.vanish("apps/w01");
  expectFailedByName(sim, await sim.run(POLICY));
});

describe("a workload passes", () => {
  const scaleTo = (replicas: number) => (sim: Simulation) => sim.edit("Deployment", "apps/w01", { spec: { replicas } });

  test.each([
    ["scaled down", scaleTo(1), 1],
    ["scaled to zero", scaleTo(0), 0],
    ["its nodes are removed, and its pods come back elsewhere", (sim) => loseItsNodes(sim, "removed"), 2],
    ["its nodes stop answering, and its pods come back elsewhere", (sim) => loseItsNodes(sim, "unreachable"), 2],
    ["its pods find room again in time", (sim) => after(sim, 300, sim.vanish("apps/w01", "unschedulable")), 2],
  ])("when %s", async (_, disturb, ready) => {
    const sim = fleetOf(1, undefined, { nodes: 6 });
    after(sim, IN_THE_BAKE, () => disturb(sim));
    expect(await sim.run(POLICY)).toMatchObject({ state: "complete", counts: { restarted: 1 } });
    expect(sim.pods("apps/w01").filter(isServing).map(isInjected)).toEqual(Array(ready).fill(true));
  });

  test("when it was scaled down between two parts of the run", async () => {
    const sim = fleetOf(2);
    await sim.run({ ...POLICY, through: "canary" });
    scaleTo(1)(sim);
    sim.clock.advance(60_000);
    expect((await sim.run(POLICY)).state).toBe("complete");
  });

  test("when its pod is seen to lose readiness before its node is seen to be down", async () => {
    const sim = fleetOf(1, undefined, { nodes: 6, watchLagMs: (kind) => (kind === "Node" ? 5000 : 2) });
    after(sim, IN_THE_BAKE, () => loseItsNodes(sim, "unreachable"));
    expect(await sim.run(POLICY)).toMatchObject({ state: "complete", counts: { restarted: 1 } });
  });
});

describe("a custom resource that is short of pods is looked up", () => {
  const OPERATED = { ...POLICY, allowOperatorOwned: ["apps/web"] };
  const remove = (sim: Simulation) => sim.store.delete(sim.get("Cluster", "apps/web"));

  /** Its operator replaces the pods web-1 and web-2 with web-3 and web-4, and then makes no more. */
  function operated() {
    const sim = new Simulation();
    const [owner] = ["web", "other"].map((name) =>
      sim.addObject({
        apiVersion: "example.com/v1",
        kind: "Cluster",
        metadata: { namespace: "apps", name },
        spec: { replicas: 2 },
      }),
    );
    let made = 0;
    const addPod = () => {
      const pod = podObject({ name: `web-${++made}`, ownerReferences: ownedBy(owner) });
      sim.addObject(sim.webhook.admit({ ...pod, spec: { ...pod.spec, nodeName: undefined }, status: {} }));
    };
    addPod();
    addPod();
    sim.store.listen("Pod", (pod) => !pod && made < 4 && addPod());
    return sim;
  }

  test.each([
    ["fails if it is unchanged", () => {}, "failed: pods-lost"],
    ["passes if it was scaled down", (sim) => sim.edit("Cluster", "apps/web", { spec: { replicas: 1 } }), "restarted"],
    ["passes if it was deleted", remove, "restarted"],
  ])("and %s", async (_, change, outcome) => {
    const sim = operated();
    after(sim, IN_THE_BAKE, () => {
      sim.store.erase(sim.get("Pod", "apps/web-4"));
      change(sim);
    });
    expect(outcomes(await sim.run(OPERATED))).toEqual({ web: outcome });
  });

  test.each([
    ["halts if it is still there", () => {}, { state: "halted", workloads: [{ name: "web", reason: "pods-lost" }] }],
    ["completes if it was deleted", remove, { state: "complete" }],
  ])("by the run after a kill, though no pod of it is left, which %s", async (_, change, expected) => {
    const sim = operated();
    const client = sim.connect();
    after(sim, IN_THE_BAKE, () => client.kill());
    await sim.run(OPERATED, { client });
    for (const name of ["web-3", "web-4"]) sim.store.erase(sim.get("Pod", `apps/${name}`));
    change(sim);
    expect(await sim.run(OPERATED)).toMatchObject(expected);
  });
});

test("a fleet in which some restarted workload is always replacing a pod still completes", async () => {
  const sim = fleetOf(2, () => ({ replicas: 3, fate: { startMs: 20_000 } }));
  for (let turn = 0; turn < 200; turn++) {
    after(sim, 300 + 15 * turn, () => sim.store.delete(sim.pods(`apps/w0${1 + (turn % 2)}`).find(isServing)));
  }
  const report = await sim.run({ ...POLICY, stages: [{ name: "all" }], bake: "10m" });
  expect(report).toMatchObject({ state: "complete", counts: { restarted: 2 } });
  expect(secondsIn(sim.clock.now())).toBeLessThan(900);
});
