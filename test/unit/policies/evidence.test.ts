/** A stage of a rollout passes only on evidence that its rules are in force and its workloads well. */

import { describe, expect, test } from "vitest";
import type { Symptom } from "../../simulation/ailments.ts";
import { isServing, type Simulation } from "../../simulation/index.ts";
import { after, secondsIn } from "../restart/fleets.ts";
import { rolloutOver, SHELL } from "./stages.ts";

type Rollout = ReturnType<typeof rolloutOver>;

const needs = (symptom: Symptom, afterMs = 0) => ({ needs: { program: SHELL, symptom, afterMs } });
const scale = (sim: Simulation, replicas: number) => sim.edit("Deployment", "a/web", { spec: { replicas } });
const release = (sim: Simulation) =>
  sim.edit("Deployment", "a/web", { spec: { template: { metadata: { labels: { v: "2" } } } } });
const nodeOfWeb = (sim: Simulation) => sim.pods("a/web")[0].spec.nodeName;

async function expectReverted({ sim, run, underNewRule }: Rollout, reason: string) {
  const report = await run();
  expect(report.state).toBe("halted");
  expect(report.workloads.filter(({ outcome }) => outcome === "failed")).toMatchObject([
    { stage: "a", reason, rolledBack: true },
  ]);
  expect([...sim.witness.starts.keys()]).not.toContain("b/api");
  expect(underNewRule()).toEqual([]);
  expect(sim.witness.lapses).toEqual([]);
}

/** A run is killed ten seconds into its first bake, and the next begins five minutes later. */
async function killInTheBake({ sim, run }: Rollout) {
  const client = sim.connect();
  after(sim, 10, () => client.kill());
  await run({}, client);
  sim.clock.advance(300_000);
}

describe("a stage fails, and is reverted, when", () => {
  test.each<[string, (sim: Simulation) => unknown]>([
    ["no agent is Ready", (sim) => sim.silenceAgents()],
    ["the agent of one of its pods is not Ready", (sim) => sim.silenceAgents(nodeOfWeb(sim))],
    ["the agents go down in the bake", (sim) => after(sim, 100, () => sim.silenceAgents())],
    [
      "the agents are removed in the bake",
      (sim) => after(sim, 100, () => sim.store.delete(sim.get("DaemonSet", "kubearmor/kubearmor"))),
    ],
  ])("%s", async (_, silence) => {
    const rollout = rolloutOver();
    silence(rollout.sim);
    await expectReverted(rollout, "not-in-force");
  });

  const TROUBLES: Record<string, (sim: Simulation) => unknown> = {
    "was starting": (sim) => scale(sim, 21),
    "had no node": (sim) => after(sim, 1, sim.vanish("a/web", "unschedulable", 1)),
    "was not Ready": (sim) => sim.sicken("a/web", "loses readiness", 1),
    "was in a crash loop": (sim) => sim.sicken("a/web", "crashes", 1),
  };

  describe.each(Object.keys(TROUBLES))("one pod %s, and then", (trouble) => {
    function troubled(symptom: Symptom, afterMs?: number) {
      const rollout = rolloutOver({ replicas: 20, ...needs(symptom, afterMs) });
      TROUBLES[trouble](rollout.sim);
      rollout.sim.clock.advance(100);
      return rollout;
    }

    test.each([
      ["crashes", "crashed"],
      ["loses readiness", "lost-readiness"],
    ] as const)("every pod %s", async (symptom, reason) => {
      const rollout = troubled(symptom, 5000);
      await expectReverted(rollout, reason);
      rollout.sim.clock.advance(600_000);
      expect(rollout.sim.pods("a/web").filter(isServing).length).toBeGreaterThanOrEqual(19);
    });

    test.each(["crashes", "loses readiness"] as const)("every pod %s while no run is there", async (symptom) => {
      const rollout = troubled(symptom, 30_000);
      await killInTheBake(rollout);
      await expectReverted(rollout, expect.stringMatching(/crashed|lost-readiness|pods-lost/));
    });

    test("the pods of a scale-up never turn Ready", async () => {
      const rollout = troubled("never turns Ready");
      after(rollout.sim, 30, () => scale(rollout.sim, 25));
      await expectReverted(rollout, "not-ready");
    });
  });

  test.each<[string, (sim: Simulation) => unknown]>([
    ["a scale-up", (sim) => scale(sim, 3)],
    ["a drain", (sim) => sim.store.delete(sim.pods("a/web")[0])],
    ["a new release", release],
  ])("the new pods of %s never turn Ready", async (_, replace) => {
    const rollout = rolloutOver(needs("never turns Ready"));
    after(rollout.sim, 100, () => replace(rollout.sim));
    await expectReverted(rollout, expect.stringMatching(/not-ready|pods-lost/));
    rollout.sim.clock.advance(60_000);
    expect(rollout.sim.pods("a/web").every(isServing)).toBe(true);
  });

  test.each(["refused", "unschedulable"] as const)("its pods vanish, and their successors are %s", async (fate) => {
    const rollout = rolloutOver();
    after(rollout.sim, 100, () => rollout.sim.vanish("a/web", fate));
    await expectReverted(rollout, "pods-lost");
  });

  test("its pods vanish as the bake ends, and the watch tells of that late", async () => {
    const rollout = rolloutOver();
    Object.assign(rollout.sim, { watchLagMs: (kind: string) => (kind === "Pod" ? 20_000 : 2) });
    after(rollout.sim, 115, () => rollout.sim.vanish("a/web", "refused"));
    await expectReverted(rollout, "pods-lost");
  });
});

describe("a rollout whose watch of pods has died", () => {
  function blinded(receipts: boolean) {
    const rollout = rolloutOver({}, { receipts });
    const { sim } = rollout;
    const isDead = (kind: string) => kind === "Pod" && secondsIn(sim.clock.now()) > 30;
    Object.assign(sim, { watchLagMs: (kind: string) => (isDead(kind) ? 36_000_000 : 2) });
    return rollout;
  }

  test("goes no further, and says what it cannot tell", async () => {
    const { sim, run, underNewRule } = blinded(false);
    after(sim, 60, () => sim.sicken("a/web"));
    expect(await run()).toMatchObject({
      state: "halted",
      reason: "unconfirmed",
      detail: expect.stringContaining("the watch of pod a/web-"),
    });
    expect(underNewRule()).toEqual(["a"]);
  });

  test("does not pass over a denial that the watch has missed", async () => {
    const rollout = blinded(true);
    const { sim } = rollout;
    after(sim, 60, () => sim.agents.attempt(sim.pods("a/web")[0], SHELL));
    await expectReverted(rollout, "not-in-force");
  });
});

describe("a rollout completes", () => {
  test("when an agent comes back in time, with a whole bake after that", async () => {
    const { sim, run } = rolloutOver();
    after(sim, 90, sim.silenceAgents(nodeOfWeb(sim)));
    expect((await run()).state).toBe("complete");
    expect(Math.round(secondsIn(sim.witness.starts.get("b/api")!))).toBe(90 + 120);
  });

  test("when the agent that is down has none of its pods", async () => {
    const { sim, run } = rolloutOver();
    sim.silenceAgents("node-3");
    sim.edit("Node", "node-3", { spec: { unschedulable: true } });
    for (const pod of [...sim.pods("a/web"), ...sim.pods("b/api")]) sim.store.delete(pod);
    sim.clock.advance(60_000);
    expect((await run()).state).toBe("complete");
  });

  test("when a release that was stuck before it makes more pods that never turn Ready", async () => {
    const { sim, run } = rolloutOver({ replicas: 8, fate: (pod) => ({ neverReady: "v" in pod.metadata.labels }) });
    release(sim);
    sim.clock.advance(60_000);
    after(sim, 30, () => sim.store.delete(sim.pods("a/web").find((pod) => !isServing(pod))));
    expect((await run()).state).toBe("complete");
  });

  test("when a pod that was in a crash loop stays in it, and the others are well", async () => {
    const { sim, run } = rolloutOver({ replicas: 21 });
    sim.sicken("a/web", "crashes", 1);
    sim.clock.advance(60_000);
    expect((await run()).state).toBe("complete");
  });
});
