import { describe, expect, test } from "vitest";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { upgradeMessage } from "../../../sdk/kubearmor/upgrade/outcome.ts";
import { agentRollout } from "../../../sdk/model/agent-rollout.ts";
import { parseInput } from "../../../sdk/model/errors.ts";
import { RECEIPT_ANNOTATION } from "../../../sdk/model/receipt.ts";
import { START } from "../../simulation/index.ts";
import { kernelOf, upgradeFleet } from "../../simulation/upgrade-fleet.ts";
import { replaced, stagesOf } from "./support.ts";

describe("a good release", () => {
  test("goes to one canary for each kernel, one at a time, and then to at most a tenth of the pool at once", async () => {
    const { sim, releases, nodes } = upgradeFleet({ nodes: 30, kernels: ["6.1", "6.8"] });
    const report = await releases.up("2");
    expect(report).toMatchObject({ state: "complete", counts: { restarted: 30 } });
    expect(upgradeMessage("agents", report)).toBeUndefined();
    const { canary, early, rest } = stagesOf(report);
    expect([canary.map((node) => kernelOf(sim, node)).sort(), early.length, rest.length]).toEqual([
      ["6.1", "6.8"],
      1,
      27,
    ]);
    const [first, second, third, fourth] = sim.witness.starts.values();
    expect(Math.min(second - first, third - second), "after a canary").toBeGreaterThan(150_000);
    expect(fourth - third, "after the next stage").toBeLessThan(40_000);
    expect(sim.clock.now() - Math.max(...sim.witness.starts.values()), "after the last").toBeGreaterThan(150_000);
    expect(sim.witness.mostSilent()).toBe(3);
    expect(
      releases.proofs
        .filter(({ version }) => version === "2")
        .map(({ node }) => node)
        .sort(),
    ).toEqual(canary);
    expect(releases.nodesWith("2")).toEqual(nodes.sort());
    expect([sim.store.all("Job"), sim.witness.removals]).toEqual([[], []]);
    expect(await releases.up("2")).toBeUndefined();
  });

  test("has a canary and a limit in each pool, and a canary for each enforcer", async () => {
    const pools = { small: { size: "small" }, large: { size: "large" } };
    const { sim, releases, nodes } = upgradeFleet({ nodes: 24, first: { pools } });
    const isSmall = (node: string) => nodes.indexOf(node) < 8;
    for (const node of nodes)
      sim.edit("Node", node, { metadata: { labels: { size: isSmall(node) ? "small" : "large" } } });
    sim.edit("Node", "node-24", { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } });
    const { canary } = stagesOf(await releases.up("2", { maxUnavailable: "25%" }));
    expect([canary.length, canary.filter(isSmall).length, canary.includes("node-24")]).toEqual([3, 1, true]);
    expect([sim.witness.mostSilent(isSmall), sim.witness.mostSilent((node) => !isSmall(node))]).toEqual([2, 4]);
  });

  test("that changes only flags pulls nothing", async () => {
    const { sim, releases } = upgradeFleet();
    expect(await releases.up("1", { container: { args: ["-new"] } })).toMatchObject({ counts: { restarted: 3 } });
    expect(sim.witness.writes.filter(({ kind }) => kind === "Job")).toEqual([]);
  });

  test("takes the program's stages, and waits for approval after `through`", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 8 });
    for (const node of ["node-6", "node-7", "node-8"])
      sim.edit("Node", node, { metadata: { labels: { env: "test" } } });
    const stages = [
      { name: "test", nodeSelector: { env: "test" } },
      { name: "half", percent: 50 },
    ];
    const paused = await releases.up("2", { rollout: { stages, through: "test" } });
    expect(paused).toMatchObject({ state: "paused", reason: "through" });
    expect(releases.nodesWith("2")).toEqual(["node-6", "node-7", "node-8"]);
    const { half, rest } = stagesOf(await releases.up("2", { rollout: { stages } }));
    expect([half.length, rest.length, replaced(sim)]).toEqual([3, 2, 8]);
  });

  test("stands still while it is paused by hand, and replaces no agent twice", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 6 });
    sim.install().clock.after(200_000, () => void sim.operate(requestPause));
    expect(await releases.up("2")).toMatchObject({ state: "paused", reason: "operator" });
    const done = replaced(sim);
    expect(await releases.preview("2")).toContain("No agent is replaced in this update. It was paused by hand");
    expect([(await releases.up("2")).state, replaced(sim)]).toEqual(["paused", done]);
    await sim.clock.until(sim.operate(requestResume));
    expect([(await releases.up("2")).state, replaced(sim)]).toEqual(["complete", 6]);
  });

  test.each([
    ["another wave", { after: [{ state: "paused" }] }],
    ["a window", { windows: [{ hours: "02:00-03:00" }] }],
  ])("that waits for %s reaches no node, not even one that joins", async (_, rollout) => {
    const { releases } = upgradeFleet();
    expect(await releases.up("2", { rollout })).toMatchObject({ state: "paused" });
    expect([releases.nodesWith("2"), releases.templates()]).toEqual([[], ["1"]]);
    expect(await releases.up("2")).toMatchObject({ state: "complete", counts: { restarted: 3 } });
  });
});

describe("the preview", () => {
  test("lists the nodes by stage as the update then takes them, with the time, and writes nothing", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 5 });
    expect(await releases.preview("1")).toBeUndefined();
    expect((await releases.preview("2"))!.split("\n")).toEqual([
      "It replaces the agent on 5 nodes, in about 7m25s.",
      "  canary, one at a time: node-2 (kubearmor, apparmor, 6.8)",
      "  early, 1 node, up to 1 at once: node-3",
      "  rest, 3 nodes, up to 1 at once: node-4, node-5 and node-1",
      "The image goes from agent:1 to agent:2.",
    ]);
    expect(sim.witness.writes).toEqual([]);
    await releases.up("2");
    expect([...sim.witness.starts.keys()]).toEqual([2, 3, 4, 5, 1].map((number) => `node node-${number}`));
    expect((sim.clock.now() - START) / 445_000).toBeCloseTo(1, 0.7);
  });

  test("names the nodes that lose enforcement for a moment: those with BPF-LSM, and those with an agent of 0.2.0", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 4 });
    sim.install().edit("Node", "node-1", { metadata: { labels: { "kubearmor.io/enforcer": "bpf" } } });
    const { name } = releases.agentOn("node-2").metadata;
    sim.edit("Pod", `kubearmor/${name}`, { metadata: { annotations: { [RECEIPT_ANNOTATION]: null } } });
    const preview = await releases.preview("2");
    expect(preview).toMatch(/^Nothing is enforced on node-1 while .* BPF-LSM/m);
    expect(preview).toMatch(/^No policy is enforced on node-2 while .* 0\.2\.0/m);
  });
});

test.each([
  [{ through: "half" }, "through: expected one of canary, early, rest"],
  [{ stages: [{ name: "all" }, { name: "more" }] }, "stages[0]: takes all the rest"],
  [{ stages: [{ name: "a", percent: 1 }, { name: "a" }] }, "stages[1].name: an earlier stage has this name"],
  [{ stages: [{ name: "a", percent: 1 }, { name: "canary" }] }, "stages[1].name: the canaries come first"],
  [{ soak: 30 }, "soak: expected a duration"],
])("the settings %j are refused by their field", (input, message) => {
  expect(() => parseInput(agentRollout, input, "agent.rollout")).toThrow(message);
});
