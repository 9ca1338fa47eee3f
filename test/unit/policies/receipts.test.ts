/** A stage, and its revert, go by what the nodes' receipts show. */

import { describe, expect, test } from "vitest";
import { MINUTE } from "../../../sdk/model/duration.ts";
import type { Report } from "../../../sdk/model/report.ts";
import { isServing, type Simulation } from "../../simulation/index.ts";
import { after, secondsIn } from "../restart/fleets.ts";
import { APT, rolloutOver, SHELL } from "./stages.ts";

const IS_BACK = "What was in force before is back";
const CRASHES = { needs: { program: SHELL, symptom: "crashes", afterMs: 30_000 } } as const;

const nodeOfWeb = (sim: Simulation): string => sim.pods("a/web")[0].spec.nodeName;
const failureOf = ({ workloads }: Report) => workloads.find(({ outcome }) => outcome === "failed");
const secondStageAt = (sim: Simulation) => Math.round(secondsIn(sim.witness.starts.get("b/api")!));
const isCopy = ({ metadata }: any) => metadata.name !== "guard";
const guardWrites = (sim: Simulation) => sim.witness.writes.filter(({ ref }) => ref?.name === "guard");

describe("a stage", () => {
  test("keeps the old rules until the slowest node has the new, and bakes from when the old are gone", async () => {
    const { sim, run, said } = rolloutOver();
    const slow = nodeOfWeb(sim);
    sim.agents.loadMs = (node) => (node === slow ? 20_000 : 50);
    expect((await run()).state).toBe("complete");
    expect(Math.round(secondsIn(guardWrites(sim)[0].at))).toBe(20);
    // The new rules, the old rules' end, the bake, and the receipt that ends it.
    expect(secondStageAt(sim)).toBe(20 + 20 + 120 + 20);
    expect(said).toContain("The new rules are in force, by the receipts of 2 nodes.");
    expect(sim.agents.feeds.heard).toEqual([]);
  });

  test("fails, naming the node, if a Ready agent gives no receipt; and the old rules were never lifted", async () => {
    const { sim, run } = rolloutOver();
    const node = nodeOfWeb(sim);
    sim.agents.stall(node);
    const { reason, detail } = failureOf(await run())!;
    expect(reason).toBe("not-in-force");
    expect(detail).toContain(`it waited 2m for a receipt for its rules from ${node}.`);
    expect(detail).toContain(`Nothing shows that on ${node},`);
    expect(guardWrites(sim)).toEqual([]);
  });

  test("fails if a node takes the new rules and keeps the old", async () => {
    const { sim, run } = rolloutOver();
    sim.store.listen("KubeArmorClusterPolicy", (policy) => policy && !isCopy(policy) && sim.agents.stall());
    expect(failureOf(await run())).toMatchObject({ stage: "a", reason: "not-in-force" });
  });

  test("fails at once, with the parser's message, if a node refuses the policy", async () => {
    const { sim, run } = rolloutOver();
    const node = nodeOfWeb(sim);
    sim.agents.refuses = (policy, where) => isCopy(policy) && where === node && "syntax error, unexpected TOK_ID";
    const { reason, detail } = failureOf(await run())!;
    expect(reason).toBe("refused");
    expect(detail).toContain(`AppArmor on node ${node} refuses the policy guard: syntax error, unexpected TOK_ID.`);
    expect(secondsIn(sim.clock.now())).toBeLessThan(1);
    expect(guardWrites(sim)).toEqual([]);
    expect(sim.pods("a/web").map((pod) => sim.agents.blocks(pod, APT))).toEqual([true, true]);
  });

  test("is made for a change of the field `apparmor` alone, which a parser is likeliest to refuse", async () => {
    const { sim } = rolloutOver();
    const withText = (apparmor: string) => sim.edit("KubeArmorClusterPolicy", "guard", { spec: { apparmor } });
    const { kind, spec } = withText("deny mount,");
    sim.agents.refuses = (policy) => policy.spec.apparmor === "deny mount" && "syntax error";
    const report = await sim.rollOut({ kind, metadata: { name: "guard" }, spec: { ...spec, apparmor: "deny mount" } });
    expect(failureOf(report)?.reason).toBe("refused");
  });

  test("that is killed while it waits for a receipt is not taken for done", async () => {
    const { sim, run } = rolloutOver();
    const client = sim.connect();
    after(sim, 10, () => client.kill());
    after(sim, 20, sim.agents.stall());
    await run({}, client);
    sim.clock.advance(10 * MINUTE);
    const resumedAt = sim.clock.now();
    expect((await run()).state).toBe("complete");
    expect(sim.witness.starts.get("b/api")! - resumedAt).toBeGreaterThan(2 * MINUTE);
  });

  test("is not baked anew for each pod that comes, whose receipt takes a moment", async () => {
    const { sim, run } = rolloutOver();
    sim.agents.receiptMs = () => 5000;
    for (let at = 20; at < 300; at += 10) after(sim, at, () => sim.add({ name: `new-${at}`, namespace: "a" }));
    expect((await run()).state).toBe("complete");
    expect(secondStageAt(sim)).toBeLessThan(140);
  });

  test("does not pass while a pod that came at the end of its bake has no receipt", async () => {
    const { sim, run } = rolloutOver();
    after(sim, 110, () => sim.agents.stall());
    after(sim, 115, () => sim.add({ name: "late", namespace: "a" }));
    expect(failureOf(await run())).toMatchObject({ stage: "a", reason: "not-in-force" });
  });

  test("does not pass on a receipt from before the end of its bake, which may hide a denial", async () => {
    const { sim, run } = rolloutOver();
    const node = nodeOfWeb(sim);
    after(sim, 30, () => sim.agents.stall(node));
    after(sim, 60, () => sim.agents.attempt(sim.pods("a/web")[0], SHELL));
    const { stage, detail } = failureOf(await run())!;
    expect([stage, sim.witness.starts.has("b/api")]).toEqual(["a", false]);
    expect(detail).toContain(`After its bake it waited 2m for a new receipt from ${node},`);
  });

  test.each([
    ["nothing", undefined],
    ["a denial", "denied"],
  ])("waits at the end of its bake for a sidecar that has stalled, and then tells of %s", async (_, reason) => {
    const { sim, run } = rolloutOver();
    after(sim, 30, () => sim.clock.after(150_000, sim.agents.stall(nodeOfWeb(sim))));
    if (reason) after(sim, 60, () => sim.agents.attempt(sim.pods("a/web")[0], SHELL));
    expect(failureOf(await run())?.reason).toBe(reason);
    expect(secondStageAt(sim)).toBe(reason ? NaN : 180);
  });

  test("does not pass over a pod that has another's rules, unless its workload is accepted", async () => {
    const conflicted = () => {
      const rollout = rolloutOver();
      const [{ metadata }] = rollout.sim.pods("a/web");
      rollout.sim.agents.conflicts = (pod) => pod.metadata.uid === metadata.uid;
      return { ...rollout, name: `pod a/${metadata.name}` };
    };
    const [strict, lenient] = [conflicted(), conflicted()];
    expect(failureOf(await strict.run())?.detail).toContain(`${strict.name} to stop sharing an AppArmor profile`);
    expect((await lenient.run({ accept: ["a/web"] })).state).toBe("complete");
    expect(lenient.said.join("\n")).toContain(`The change does not reach ${lenient.name}`);
  });

  test("says what stands in where no node writes receipts", async () => {
    const { run, said } = rolloutOver({}, { receipts: false });
    expect((await run()).state).toBe("complete");
    expect(said.join("\n")).toMatch(/On node-\d and node-\d no receipt .* a Ready agent stands in .* alerts stand in/);
    expect(said.join("\n")).not.toContain("by the receipts");
  });
});

describe("a revert", () => {
  test("says that the old rules are back only once they are, and a pod that crashed at its start recovers", async () => {
    const { sim, run } = rolloutOver({ replicas: 1, needs: { program: SHELL, symptom: "crashes" } });
    sim.agents.loadMs = () => 15_000;
    expect(failureOf(await run())?.detail).toContain(IS_BACK);
    expect(sim.agents.blocks(sim.pods("a/web")[0], SHELL)).toBe(false);
    sim.clock.advance(MINUTE);
    expect(sim.pods("a/web").map(isServing)).toEqual([true]);
  });

  test.each([false, true])("names the node that keeps the new rules (killed meanwhile: %s)", async (isKilled) => {
    const { sim, run } = rolloutOver(CRASHES);
    const node = nodeOfWeb(sim);
    after(sim, 10, () => sim.agents.stall(node));
    if (isKilled) {
      const client = sim.connect();
      after(sim, 60, () => client.kill());
      await run({}, client);
      expect(sim.store.all("KubeArmorClusterPolicy").filter(isCopy)).toEqual([]);
    }
    const { detail } = failureOf(await run())!;
    expect(detail).toContain(`Nothing shows that on ${node}, where the new rules may still be in force.`);
    expect(detail).not.toContain(IS_BACK);
  });

  test("claims no more than a Ready agent shows, where there are no receipts", async () => {
    const { detail } = failureOf(await rolloutOver(CRASHES, { receipts: false }).run())!;
    expect(detail).toMatch(/The change is taken back, in every namespace\. On .* a Ready agent stands in/);
    expect(detail).not.toContain(IS_BACK);
  });
});
