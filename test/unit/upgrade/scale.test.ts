import { describe, expect, test } from "vitest";
import { LARGE, lowerBound, tryUpgrade } from "../../simulation/upgrade-fleet.ts";

const nodes = 1000;
const crashes = { symptom: "crashes", afterMs: 120_000 } as const;

describe("on 1,000 nodes whose agents take 60 s to enforce, with the defaults", { timeout: 300_000 }, () => {
  test("a good release is done in under 45 minutes, within 1.10 times its lower bound, as the preview said", async () => {
    const { report, minutes, preview, sim, left } = await tryUpgrade({ nodes });
    expect(report).toMatchObject({ state: "complete", counts: { restarted: nodes } });
    expect(left).toBe(nodes);
    expect(minutes).toBeLessThan(45);
    expect(minutes / lowerBound(nodes)).toSatisfy((ratio: number) => ratio >= 1 && ratio <= 1.1);
    expect(Number(/in about (\d+)m/.exec(preview!)![1]) / minutes).toSatisfy(
      (ratio: number) => ratio > 0.8 && ratio < 1.25,
    );
    expect(sim.witness.mostSilent()).toBe(100);
    const { history } = await sim.clock.until(sim.operate(async (_, stored) => stored));
    expect(history.ended, "what the record keeps").toHaveLength(nodes);
  });

  test.each([
    ["crashes everywhere two minutes after Ready", { defect: crashes }],
    ["crashes on one of four kernels", { kernels: LARGE.kernels, defect: { ...crashes, kernel: "6.8" } }],
  ])("a release that %s harms one node, where a plain rolling update harms many", async (_, trial) => {
    const staged = await tryUpgrade({ nodes, ...trial });
    expect(staged).toMatchObject({ report: { state: "halted" }, harmed: 1, left: 0 });
    expect((await tryUpgrade({ nodes, ...trial, plain: "10%" })).harmed).toBeGreaterThanOrEqual(100);
  });
});
