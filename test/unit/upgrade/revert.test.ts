import { describe, expect, test } from "vitest";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { upgradeMessage } from "../../../sdk/kubearmor/upgrade/outcome.ts";
import { haltedRelease } from "../../../sdk/kubearmor/upgrade/record.ts";
import type { Progress } from "../../../sdk/model/report.ts";
import { RELEASE_ANNOTATION } from "../../../sdk/model/agent-rollout.ts";
import { isServing, policyObject } from "../../simulation/index.ts";
import { nodeObject } from "../../simulation/objects.ts";
import type { Defect } from "../../simulation/releases.ts";
import { upgradeFleet } from "../../simulation/upgrade-fleet.ts";
import { afterStop, failureOf, replaced } from "./support.ts";

const CRASHES: Defect = { symptom: "crashes", afterMs: 60_000 };

describe("a bad release", () => {
  test.each<[string, Defect, string, RegExp]>([
    [
      "crashes a minute after it is Ready",
      CRASHES,
      "crashed",
      /The new agent \S+ on node node-2 crashed after it became Ready/,
    ],
    [
      "loses its readiness",
      { symptom: "loses readiness", afterMs: 100_000 },
      "lost-readiness",
      /failed its readiness probe/,
    ],
    [
      "is never Ready",
      { symptom: "never turns Ready" },
      "not-in-force",
      /not enforcing after 5m: it waited for its pod to be Ready/,
    ],
    [
      "crashes the applications",
      { ...CRASHES, applications: () => true },
      "crashed",
      /Pod app-\S+ of apps\/Deployment\/app-\d crashed/,
    ],
    ["denies nothing new", { deniesNothing: true }, "not-denied", /showed no denial under a fresh policy/],
  ])("that %s reaches one node, and is reverted", async (_, defect, reason, cause) => {
    const { sim, releases } = upgradeFleet({ nodes: 5 });
    const report = await releases.spoil("2", defect).up("2");
    expect(report.state).toBe("halted");
    expect(failureOf(report)).toMatchObject({ name: "node-2", stage: "canary", reason, rolledBack: true });
    const message = upgradeMessage("agents", report);
    expect(message).toMatch(cause);
    expect(message).toMatch(/failed on node node-2.*The old agent is up again on 1 node.*resume --run agents/s);
    expect([[...releases.harmed], releases.nodesWith("2"), releases.templates()]).toEqual([["node-2"], [], ["1"]]);
    sim.clock.advance(600_000);
    expect(sim.store.all("Pod").every(isServing)).toBe(true);
  });

  test("whose image is missing stops no agent", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 5 });
    const report = await releases.spoil("2", { missing: true }).up("2");
    expect(failureOf(report)).toMatchObject({
      reason: "cannot-pull",
      detail: expect.stringMatching(/agent:2 .* ImagePullBackOff/),
    });
    expect([sim.witness.silences, releases.templates(), sim.store.all("Job")]).toEqual([[], ["1"], []]);
  });

  test.each([
    ["writes no receipt", (sim, node) => sim.agents.stall(node), "its receipt"],
    [
      "leaves a policy out",
      (sim, node) => (sim.agents.refuses = (_, where) => where === node && "no"),
      "the policy guard again",
    ],
    ["has a pod lose its profile", (sim, node) => loseProfile(sim, node), "has lost its AppArmor profile"],
    [
      "enforces nothing",
      (sim, node) => sim.edit("Node", node, { metadata: { labels: { "kubearmor.io/enforcer": "none" } } }),
      "now enforces nothing",
    ],
  ])("that %s on a later node fails there", async (_, spoil, cause) => {
    const { sim, releases } = upgradeFleet({ nodes: 4 });
    sim.addObject(policyObject(["/bin/sh"]));
    afterStop(sim, 3, 100, (node) => spoil(sim, node));
    expect(failureOf(await releases.up("2"))).toMatchObject({ stage: "rest", detail: expect.stringContaining(cause) });
    expect(releases.nodesWith("2")).toEqual([]);
  });

  test("that fails long after its bake is taken off every node, one that joined too, the sick ones at once", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 20 });
    afterStop(sim, 4, 0, () => sim.addObject(nodeObject("joined", "apparmor")));
    const report = await releases.spoil("2", { symptom: "crashes", afterMs: 400_000 }).up("2");
    expect(failureOf(report)).toMatchObject({ stage: "canary", rolledBack: true });
    expect(releases.harmed.size).toBeGreaterThan(10);
    expect(releases.harmed).toContain("joined");
    expect([releases.nodesWith("2"), releases.nodesWith("1").length]).toEqual([[], 21]);
    expect(sim.witness.mostSilent()).toBeLessThanOrEqual(4);
  });

  test("is taken off a node that joined so lately that the watch of pods has not told of it", async () => {
    let lagMs = 1;
    const { sim, releases } = upgradeFleet({ watchLagMs: (kind) => (kind === "Pod" ? lagMs : 1) });
    const onProgress = ({ message }: Progress) => {
      if (!message?.includes("failed")) return;
      lagMs = 5000;
      sim.addObject(nodeObject("joined", "apparmor"));
    };
    await releases.spoil("2", { missing: true, on: (node) => node !== "joined" }).up("2", {}, { onProgress });
    expect([releases.nodesWith("2"), releases.nodesWith("1").length, replaced(sim)]).toEqual([[], 4, 1]);
  });

  test("that takes its nodes down is stopped at the third", async () => {
    const { sim, releases } = upgradeFleet({ nodes: 10 });
    for (let nth = 1; nth <= 10; nth++) afterStop(sim, nth, 20_000, (node) => sim.loseNode(node, "unreachable"));
    expect(failureOf(await releases.up("2"))).toMatchObject({ reason: "nodes-lost", rolledBack: true });
    expect([sim.witness.starts.size, releases.templates()]).toEqual([3, ["1"]]);
  });
});

test("a profile that is reported lost blames no release where the old agent reported nothing", async () => {
  const { sim, releases } = upgradeFleet({ nodes: 2 });
  sim.edit("Node", "node-1", { metadata: { annotations: { "pulumi-kubearmor/kernel": null } } });
  afterStop(sim, 1, 100, () => loseProfile(sim, "node-1"));
  expect(await releases.up("2")).toMatchObject({ state: "complete", counts: { restarted: 2 } });
});

function loseProfile(sim, node: string) {
  const lost = sim.store
    .podsOn(node)
    .filter(({ metadata }) => metadata.namespace === "apps")
    .map(({ metadata }) => metadata.uid.slice(-12));
  sim.edit("Node", node, { metadata: { annotations: { "pulumi-kubearmor/kernel": JSON.stringify({ lost }) } } });
}

describe("after a revert", () => {
  const reverted = async () => {
    const fleet = upgradeFleet({ nodes: 4 });
    await fleet.releases.spoil("2", CRASHES).up("2");
    return fleet;
  };

  test("no update brings the release back, refreshed or not, until it is resumed", async () => {
    const { sim, releases } = await reverted();
    for (const refresh of [false, true]) {
      await expect(releases.up("2", {}, { refresh })).rejects.toThrow(/failed earlier.*node-1 crashed.*resume/s);
      expect([releases.templates(), replaced(sim)]).toEqual([["1"], 2]);
    }
    releases.mend("2");
    await sim.clock.until(sim.operate(requestResume));
    expect(await releases.up("2")).toMatchObject({ state: "complete", counts: { restarted: 4 } });
  });

  test.each([
    ["taken back", "1"],
    ["mended by another", "3"],
  ])("the release stays halted once the change is %s", async (_, version) => {
    const { sim, releases } = await reverted();
    await releases.up(version);
    expect(releases.nodesWith(version)).toHaveLength(4);
    expect(await sim.clock.until(sim.operate(async (_cluster, { record }) => record.state))).toBe("complete");
    await expect(releases.up("2")).rejects.toThrow("failed earlier");
    await sim.clock.until(sim.operate(requestResume));
    expect(failureOf(await releases.up("2"))).toMatchObject({ reason: "crashed" });
    expect(releases.templates()).toEqual([version]);
  });
});

describe("the template that a revert puts back", () => {
  test("is the last good one, although most nodes have a later one that never completed", async () => {
    const { releases } = upgradeFleet({ nodes: 6 });
    await releases.up("2", { rollout: { stages: [{ name: "most", percent: 80 }], through: "most" } });
    expect(releases.nodesWith("2")).toHaveLength(5);
    await releases.spoil("3", CRASHES).up("3");
    expect([releases.templates(), releases.nodesWith("3")]).toEqual([["1"], []]);
  });

  test("may be one of 0.2.0, which names no release", async () => {
    const { sim, releases } = upgradeFleet();
    sim.edit("DaemonSet", "kubearmor/kubearmor", {
      spec: { template: { metadata: { annotations: { [RELEASE_ANNOTATION]: null } } } },
    });
    const before = sim.get("DaemonSet", "kubearmor/kubearmor").spec.template;
    await releases.spoil("2", CRASHES).up("2");
    expect(sim.get("DaemonSet", "kubearmor/kubearmor").spec.template).toEqual(before);
    expect(releases.nodesWith("1")).toHaveLength(3);
  });
});

describe("killed at any write", { timeout: 120_000 }, () => {
  /** Kills the update at its first write, a fresh one at its second, and so on until one ends by itself. */
  async function eachKill(defect: Defect | undefined, next: (fleet: ReturnType<typeof upgradeFleet>) => Promise<void>) {
    for (let write = 1; ; write++) {
      const fleet = upgradeFleet({ nodes: 3, receipts: false });
      if (defect) fleet.releases.spoil("2", defect);
      const client = Object.assign(fleet.sim.connect(), { killAtWrite: write });
      if (await fleet.releases.up("2", {}, { client })) return expect(write).toBeGreaterThan(20);
      await next(fleet);
    }
  }
  const lateCrash: Defect = { ...CRASHES, on: (node) => node === "node-1" };

  test("a good upgrade goes on, and replaces each agent once", () =>
    eachKill(undefined, async ({ sim, releases }) => {
      await releases.up("2");
      expect([releases.nodesWith("2").length, replaced(sim)]).toEqual([3, 3]);
      expect(releases.proofs.some(({ version }) => version === "2")).toBe(true);
    }));

  test("a bad one ends reverted and halted", () =>
    eachKill(lateCrash, async ({ releases }) => {
      await releases.up("2", {}, { refresh: true }).catch(() => undefined);
      await expect(releases.up("2")).rejects.toThrow("failed earlier");
      expect([releases.nodesWith("2"), releases.templates()]).toEqual([[], ["1"]]);
    }));

  test("a revert that was cut short fails no preview, so that the update can finish it", async () => {
    const { sim, releases } = upgradeFleet();
    const client = sim.connect();
    const onProgress = ({ message }: Progress) =>
      void (message?.includes("failed") && (client.killAtWrite = client.writes + 2));
    await releases.spoil("2", CRASHES).up("2", {}, { client, onProgress });
    const objection = () => sim.clock.until(haltedRelease(sim.connect(), releases.request("2")));
    expect([await objection(), releases.templates()]).toEqual([undefined, ["2"]]);
    expect(await releases.preview("2")).toContain("The update finishes it, and then fails");
    await expect(releases.up("2")).rejects.toThrow("failed earlier");
    expect([await objection(), releases.nodesWith("2")]).toEqual([expect.stringContaining("halted"), []]);
  });

  test("a bad one gives way to a fix", () =>
    eachKill(lateCrash, async ({ releases }) => {
      expect(await releases.up("3")).toMatchObject({ state: "complete" });
      expect(releases.nodesWith("3")).toHaveLength(3);
    }));
});
