/** What a person is told of a rollout that did not complete is what happened, and the way out that it gives works. */

import { describe, expect, test } from "vitest";
import { requestPause, requestResume } from "../../../sdk/engine/requests.ts";
import { ApiError } from "../../../sdk/model/errors.ts";
import type { Report } from "../../../sdk/model/report.ts";
import { unfinishedMessage } from "../../../sdk/policies/rollout/outcome.ts";
import { formatPage } from "../../../sdk/report/html/page.ts";
import { formatStatus } from "../../../sdk/report/status-text.ts";
import type { Request } from "../../simulation/client.ts";
import { after, gateOf } from "../restart/fleets.ts";
import { rolloutOver, SHELL } from "./stages.ts";

const HARMED = { needs: { program: SHELL, symptom: "crashes", afterMs: 30_000 } } as const;
const IS_BACK = "What was in force before is back";

const told = (report: Report) => unfinishedMessage("policy", report);

describe("when a revert fails", () => {
  test.each<[string, Request["verb"], number]>([
    ["the old policy may not be given its selector back", "patch", 403],
    ["the copy may not be deleted", "delete", 403],
    ["the API server has an error", "delete", 500],
  ])("as %s, it says so, and the next run reverts", async (_, verb, status) => {
    const { sim, run, underNewRule } = rolloutOver(HARMED);
    after(sim, 10, () => {
      sim.intercept = (request) => {
        if (request.verb === verb && request.kind === "KubeArmorClusterPolicy") throw new ApiError(status, "No.");
      };
    });
    const message = told(await run());
    expect(underNewRule()).toEqual(["a"]);
    expect(message).toMatch(
      /failed in stage a\. Pod web-.* crashed.*\nThe revert did not finish.*No\..*\nThe next `pulumi up` reverts/,
    );
    expect(message).not.toContain(IS_BACK);

    expect(told(await run())).toContain("The revert did not finish");
    expect(underNewRule()).toEqual(["a"]);

    sim.intercept = () => {};
    const later = told(await run());
    expect(underNewRule()).toEqual([]);
    expect(later).toContain(IS_BACK);
    expect(later).not.toContain("did not finish");
    expect(told(await run())).toBe(later);
  });
});

test("after a revert, resume tries the same policy again from its first stage", async () => {
  let isBroken = true;
  const { sim, run, underNewRule } = rolloutOver({ needs: { ...HARMED.needs, only: () => isBroken } });
  expect(told(await run())).toMatch(/is back, in every namespace\.\n.*To try it again as it is, run .*resume/);
  expect(underNewRule()).toEqual([]);
  isBroken = false;
  sim.clock.advance(3_600_000);
  expect((await run()).state).toBe("halted");
  await sim.clock.until(sim.operate(requestResume));
  expect((await run()).state).toBe("complete");
  expect(underNewRule()).toEqual(["a", "b"]);
});

describe("when a gate halts it", () => {
  test.each([
    ["before its first stage", 0, [], "No stage has begun"],
    ["in its first bake", 60, ["a"], "stay in place in stage a,"],
    ["in its last bake", 180, ["a", "b"], "stay in place in stage a"],
  ])("%s, it says what is in force, and that resume is needed", async (_, closesAt, inForce, said) => {
    const { sim, run, underNewRule } = rolloutOver();
    const gates = gateOf(sim, [closesAt, 3600]);
    const message = told(await run({ gates }));
    expect(underNewRule()).toEqual(inForce);
    expect(message).toMatch(/^The rollout is halted\..*gate.*\n.*Once gates are open, run .*resume/);
    expect(message).toContain(said);
    expect(/in stage (.*), and the old/.exec(message)?.[1].match(/\b[ab]\b/g) ?? []).toEqual(inForce);

    sim.clock.advance(3_600_000);
    expect(told(await run({ gates }))).toBe(message);
    await sim.clock.until(sim.operate(requestResume));
    expect((await run({ gates })).state).toBe("complete");
  });
});

describe("when it pauses", () => {
  test.each([
    ["at through", { through: "a" }, /change through to approve b/],
    ["at maxDuration", { maxDuration: "1m" }, /the next run goes on/],
    ["as its window closes", { windows: [{ hours: "12:00-12:01" }] }, /the next run goes on/],
  ])("%s, it says what is in force, and how it goes on", async (_, settings, wayOn) => {
    const { run, underNewRule } = rolloutOver();
    const message = told(await run(settings));
    expect(underNewRule()).toEqual(["a"]);
    expect(message).toMatch(/^The rollout is paused\..*\n.*stay in place in stage a, and the old ones elsewhere/);
    expect(message).toMatch(wayOn);
    expect((await run()).state).toBe("complete");
  });

  test("by hand, with a stage written that is not yet seen in force, it counts that stage", async () => {
    const { sim, run, underNewRule } = rolloutOver();
    const revive = sim.silenceAgents();
    after(sim, 30, () => sim.operate(requestPause));
    const message = told(await run());
    expect(underNewRule()).toEqual(["a"]);
    expect(message).toMatch(/paused by hand; run .*resume.*\n.*stay in place in stage a,/);
    revive();
    expect(told(await run())).toBe(message);
    await sim.clock.until(sim.operate(requestResume));
    expect((await run()).state).toBe("complete");
  });
});

test("the status of a rollout that is half done names its stages, and claims no coverage and no restart", async () => {
  const { sim, run } = rolloutOver();
  await run({ through: "a" });
  const view = await sim.clock.until(sim.status());
  const subject = { run: "policy", change: "rollout" as const };
  const page = formatPage(view, { ...subject, kind: "status", writtenAt: new Date(0) });
  for (const text of [formatStatus(view, subject), page.replace(/<style>.*<\/style>|<[^>]*>/gs, " ")]) {
    expect(text).toContain("It is in force in stage a.");
    expect(text).not.toMatch(/restart|100%/i);
  }
});
