import { expect, test } from "vitest";
import { fleetOf, touched } from "./fleets.ts";

const COMPLETE = { state: "complete", workloads: [] };

test.each([
  [{ state: "halted", reason: "workload-failed" }, "is halted (workload-failed)"],
  [{ state: "paused", reason: "through" }, "is paused (through)"],
  [null, "gave no report"],
  [{ state: "planned" }, "is planned but has not run, as when its component stages nothing"],
])("a wave after %j restarts nothing until that is complete", async (earlier, stands) => {
  const sim = fleetOf(2);
  const waiting = { state: "paused", reason: "after", detail: expect.stringContaining(`after[1], which ${stands}`) };
  expect((await sim.plan({ after: [COMPLETE, earlier] })).report).toMatchObject({ ...waiting, idle: true });
  expect(await sim.run({ after: [COMPLETE, earlier] })).toMatchObject(waiting);
  expect(sim.witness.writes).toEqual([]);

  expect((await sim.run({ after: [COMPLETE, COMPLETE] })).state).toBe("complete");
  expect(touched(sim)).toEqual(["w01", "w02"]);
});

test("a finished wave stays complete when an earlier one halts, and holds back its next run", async () => {
  const sim = fleetOf(1);
  await sim.run({ after: [COMPLETE] });
  expect((await sim.run({ after: [{ state: "halted" }] })).state).toBe("complete");
  expect((await sim.run({ after: [{ state: "halted" }], triggers: [2] })).reason).toBe("after");
});

test.each(["constructor", "__proto__"])("a stage named %s is counted and recorded as any other", async (name) => {
  const sim = fleetOf(4);
  const policy = { stages: [{ name, percent: 50 }, { name: "rest" }] };
  expect(await sim.run({ ...policy, through: name })).toMatchObject({ reason: "through", counts: { restarted: 2 } });
  const { report } = await sim.plan(policy);
  expect(report.workloads.flatMap(({ stage }) => stage ?? [])).toEqual(["rest", "rest"]);
});
