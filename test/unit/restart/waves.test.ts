import { describe, expect, test } from "vitest";
import { restartId } from "../../../sdk/restart/change-id.ts";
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

describe("a wave that another stack completed", () => {
  /** What the stack of a cluster like these gives once it has completed this trigger. */
  function waveOf(trigger: string, until: object = { confined: true }) {
    const { kind, digest } = restartId({ until, triggers: [trigger] });
    return { state: "complete", changes: { [kind]: digest } };
  }
  const reportOf = (trigger: string) => ({ ...COMPLETE, wave: waveOf(trigger) });
  const waiting = { state: "paused", reason: "after", detail: expect.stringContaining("for another change") };

  test("for an earlier change holds this one back, in a first run and in a later one", async () => {
    const sim = fleetOf(2);
    expect(await sim.run({ triggers: ["b"], after: [waveOf("a")] })).toMatchObject(waiting);
    expect(sim.witness.writes).toEqual([]);
    expect((await sim.run({ triggers: ["b"], after: [waveOf("b")] })).counts.restarted).toBe(2);

    expect((await sim.plan({ triggers: ["c"], after: [waveOf("b")] })).report).toMatchObject(waiting);
    expect(await sim.run({ triggers: ["c"], after: [waveOf("b")] })).toMatchObject(waiting);
    expect((await sim.run({ triggers: ["c"], after: [waveOf("c")] })).state).toBe("complete");
  });

  test("for a later change does not strand a run that has begun", async () => {
    const sim = fleetOf(2);
    expect((await sim.run({ triggers: ["a"], after: [waveOf("a")], through: "canary" })).reason).toBe("through");
    expect((await sim.run({ triggers: ["a"], after: [waveOf("b")] })).state).toBe("complete");
  });

  test("for a change of another kind counts by its state", async () => {
    const after = [waveOf("a", { container: "proxy" }), { state: "complete", changes: { policy: "any" } }];
    expect((await fleetOf(1).run({ triggers: ["b"], after })).state).toBe("complete");
  });

  test("holds a change back from inside a report only if it is of the follower's last change", async () => {
    const sim = fleetOf(1);
    expect((await sim.run({ triggers: ["a"], after: [reportOf("unrelated")] })).state).toBe("complete");
    expect(await sim.run({ triggers: ["b"], after: [reportOf("a")] })).toMatchObject(waiting);
    expect((await sim.run({ triggers: ["b"], after: [reportOf("unrelated")] })).state).toBe("complete");
  });
});

test.each(["constructor", "__proto__"])("a stage named %s is counted and recorded as any other", async (name) => {
  const sim = fleetOf(4);
  const policy = { stages: [{ name, percent: 50 }, { name: "rest" }] };
  expect(await sim.run({ ...policy, through: name })).toMatchObject({ reason: "through", counts: { restarted: 2 } });
  const { report } = await sim.plan(policy);
  expect(report.workloads.flatMap(({ stage }) => stage ?? [])).toEqual(["rest", "rest"]);
});
