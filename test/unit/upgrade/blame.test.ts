import { describe, expect, test } from "vitest";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { upgradeMessage } from "../../../sdk/kubearmor/upgrade/outcome.ts";
import { isServing, type Simulation } from "../../simulation/index.ts";
import { upgradeFleet } from "../../simulation/upgrade-fleet.ts";
import { afterStop, failureOf, replaced, skipsOf, stagesOf } from "./support.ts";

describe("a canary that leaves neither passes nor blames, and another is chosen", () => {
  test.each<[string, (sim: Simulation, node: string) => void]>([
    ["is removed", (sim, node) => sim.loseNode(node)],
    ["stops answering", (sim, node) => sim.loseNode(node, "unreachable")],
    ["is drained", (sim, node) => sim.edit("Node", node, { spec: { unschedulable: true } })],
  ])("when it %s", async (_, leave) => {
    for (const ms of [100, 20_000, 100_000]) {
      // Its pods are seen to fail long before it is.
      const { sim, releases } = upgradeFleet({ nodes: 4, watchLagMs: (kind) => (kind === "Node" ? 3000 : 1) });
      afterStop(sim, 1, ms, (node) => leave(sim, node));
      const report = await releases.up("2");
      expect([report.state, skipsOf(report), stagesOf(report).canary]).toEqual([
        "complete",
        { "node-1": "node-left" },
        [expect.any(String)],
      ]);
    }
  });
});

describe("what was broken beforehand", () => {
  test("is no canary, and its failure blames nothing", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 4 });
    sim.install().silenceAgents("node-1");
    sim.clock.advance(60_000);
    const report = await releases.up("2");
    expect([report.state, skipsOf(report)]).toEqual(["complete", { "node-1": "broken-before" }]);
    expect(upgradeMessage("agents", report)).toMatch(/1 node did not pass: node-1.*The old agent was down too/s);
  });

  test("blames nothing if its receipts were missing already", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 4 });
    sim.install().agents.stall("node-4");
    sim.clock.advance(900_000);
    expect(skipsOf(await releases.up("2"))).toEqual({ "node-4": "broken-before" });
  });

  test("is mended by a fix, even if it is the release on every node", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 4 });
    releases.spoil("1", { symptom: "crashes", afterMs: 5000 });
    expect(await releases.up("2")).toMatchObject({ state: "complete", counts: { restarted: 4 } });
    expect(sim.store.all("Pod").every(isServing)).toBe(true);
  });

  test("lets a fix that does not work go to three nodes, and no further", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 6 });
    for (const version of ["1", "2"]) releases.spoil(version, { symptom: "never turns Ready" });
    expect(await releases.up("2")).toMatchObject({ state: "halted", reason: "unconfirmed", counts: { restarted: 0 } });
    expect([replaced(sim), releases.templates()]).toEqual([3, ["1"]]);
    expect(await releases.up("3")).toMatchObject({ state: "complete", counts: { restarted: 6 } });
  });

  test("halts the upgrade if no denial can be shown under either release, until verify is off", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 5 });
    for (const version of ["1", "2"]) releases.spoil(version, { deniesNothing: true });
    expect(upgradeMessage("agents", await releases.up("2"))).toMatch(/No canary passed.*turn `verify` off.*resume/);
    await sim.clock.until(sim.operate(requestResume));
    expect(await releases.up("2", { verify: false })).toMatchObject({ state: "complete", counts: { restarted: 5 } });
  });

  test("a node that is down keeps its old agent, and a failure there later reverts no other", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 4 });
    const node = sim.install().get("Node", "node-4");
    sim.loseNode("node-4", "unreachable");
    expect(skipsOf(await releases.up("2"))).toEqual({ "node-4": "node-left" });
    sim.store.update(node);
    for (const pod of sim.store.podsOn("node-4")) sim.setReady(pod, true);
    releases.spoil("2", { symptom: "crashes", afterMs: 5000, on: (name) => name === "node-4" });
    expect(failureOf(await releases.up("2"))).toMatchObject({ name: "node-4", rolledBack: true });
    expect(releases.nodesWith("2")).toEqual(["node-1", "node-2", "node-3"]);
  });

  test("a node that cannot pull keeps its old agent while the others go on", async () => {
    const { releases } = upgradeFleet({ nodes: 4 });
    const report = await releases.spoil("2", { missing: true, on: (node) => node === "node-1" }).up("2");
    expect([report.state, skipsOf(report), releases.nodesWith("1")]).toEqual([
      "complete",
      { "node-1": "cannot-pull" },
      ["node-1"],
    ]);
  });
});

describe("an application's trouble does not blame the release", () => {
  test.each<[string, (sim: Simulation) => void]>([
    ["if it began earlier", (sim) => (sim.install().sicken("apps/wide", "crashes"), sim.clock.advance(60_000))],
    [
      "if it shows under the old agent too",
      (sim) => afterStop(sim, 1, 50_000, () => sim.sicken("apps/wide", "crashes")),
    ],
    ["if it is on a node that has not had its turn", (sim) => afterStop(sim, 1, 0, () => crashOn(sim, "node-4"))],
    ["if its pods are gone for another cause", (sim) => afterStop(sim, 1, 0, () => sim.vanish("apps/wide"))],
    [
      "if it was deployed broken in mid-run",
      (sim) => afterStop(sim, 4, 0, () => sim.add({ name: "new", fate: { neverReady: true, crashAfterMs: 0 } })),
    ],
  ])("%s", async (_, trouble) => {
    const { sim, releases } = upgradeFleet({ nodes: 4, perNode: 0 });
    sim.add({ name: "wide", replicas: 4 });
    trouble(sim);
    expect(await releases.up("2")).toMatchObject({ state: "complete", counts: { restarted: 4 } });
  });
});

function crashOn(sim: Simulation, node: string) {
  const affects = ({ metadata, spec }) => metadata.namespace === "apps" && spec.nodeName === node;
  sim.ailments.add({ cause: "accident", symptom: "crashes", affects });
}

describe("on full nodes", () => {
  const asking = (cpu: number) => ({ container: { resources: { requests: { cpu: String(cpu) } } } });
  const needingOneCpu = { containers: [{ name: "app", image: "app:1", ...asking(1).container }] };
  const full = (replicas: number, more = {}) => {
    const fleet = upgradeFleet({ nodes: 2, cpu: 3, perNode: 0, first: asking(1) });
    fleet.sim.clock.advance(10_000);
    fleet.sim.add({
      name: "web",
      replicas,
      podSpec: { ...needingOneCpu, ...more },
    });
    return fleet;
  };

  /** The scheduler gets to a waiting pod before the new agent exists. */
  const delayAgents = (sim: Simulation) => {
    const slow = new Set<string>();
    sim.webhook.refuse = ({ metadata, spec }) =>
      metadata.namespace === "kubearmor" &&
      spec.affinity &&
      !slow.has(JSON.stringify(spec.affinity)) &&
      (sim.clock.after(3000, () => slow.add(JSON.stringify(spec.affinity))), "not yet");
  };

  test.each([
    ["is its workload's only one", "only", {}],
    ["may have written to an emptyDir", "web", { volumes: [{ name: "data", emptyDir: {} }] }],
  ])("a pod that took the room and runs stays if it %s, and the node is named", async (_, name, more) => {
    const { sim, releases } = full(name === "web" ? 5 : 4, more);
    if (name !== "web") sim.add({ name, replicas: 1, podSpec: needingOneCpu });
    delayAgents(sim);
    expect(failureOf(await releases.up("2", asking(1)))).toMatchObject({ name: "node-1", reason: "not-in-force" });
    expect(sim.witness.removals).toEqual([]);
  });

  test("a waiting pod that takes the old agent's room is evicted, and no other", async () => {
    const { sim, releases } = full(5);
    const serving = sim
      .install()
      .pods("apps/web")
      .filter(isServing)
      .map(({ metadata }) => metadata.name);
    expect(await releases.preview("2", asking(1))).toContain("may be evicted again");
    delayAgents(sim);
    expect(await releases.up("2", asking(1))).toMatchObject({ state: "complete", counts: { restarted: 2 } });
    expect(sim.witness.removals.map(({ cause }) => cause)).toEqual(["evict", "evict"]);
    expect(
      sim
        .pods("apps/web")
        .filter(isServing)
        .map(({ metadata }) => metadata.name),
    ).toEqual(serving);
  });

  test("an agent that asks for more than is left replaces none there, as the preview says", async () => {
    const { sim, releases } = full(3);
    expect(await releases.preview("2", asking(2))).toMatch(/could not start on node-1, for want of room/);
    const report = await releases.up("2", asking(2));
    expect([report.state, skipsOf(report), replaced(sim)]).toEqual(["complete", { "node-1": "no-room" }, 1]);
  });
});
