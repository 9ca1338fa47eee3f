/** A run of tasks that are not restarts. */

import { expect, test } from "vitest";
import { sleep } from "../../../sdk/model/clock.ts";
import { LEASE } from "../../../sdk/model/names.ts";
import { restartPolicy } from "../../../sdk/model/policy.ts";
import { requestResume } from "../../../sdk/restart/requests.ts";
import { runTasks } from "../../../sdk/engine/tasks.ts";
import { Simulation } from "../../simulation/index.ts";
import { after, gateOf, outcomes, secondsIn } from "./fleets.ts";

/** One task in each of the stages a and b. */
function rollout(sim = new Simulation(), applyMs = 0) {
  const done: string[] = [];
  const broken = new Set<string>();
  const note = async (what) => void done.push(`${what} at ${Math.round(secondsIn(sim.clock.now()))}`);
  const task = (name) => ({
    key: `apps/Policy/${name}`,
    apply: () => sleep(sim.clock, applyMs).then(() => note(`apply ${name}`)),
    failure: () => (broken.has(name) ? "It blocks too much." : undefined),
    undo: () => note(`undo ${name}`).then(() => "It was taken back."),
  });
  const run = (extra = {}, client = sim.connect(), plan: (session) => Promise<unknown> = async () => {}) => {
    const stages = [{ name: "a", percent: 50 }, { name: "b" }];
    const policy = restartPolicy.parse({ triggers: ["v1"], stages, ...extra });
    const running = runTasks(
      { cluster: client, clock: client.clock, http: sim.http, name: "tasks", policy },
      async (session) => {
        await plan(session);
        return stages.map(({ name }) => ({ name, tasks: [task(name)] }));
      },
    );
    return sim.clock.until(Promise.race([running, client.killed]));
  };
  return { sim, done, broken, run };
}

test("tasks soak, bake and wait for gates as restarts do, and a second run does nothing", async () => {
  const { sim, done, run } = rollout();
  const gates = gateOf(sim, [100, 200]);
  expect((await run({ gates })).state).toBe("complete");
  expect(done).toEqual(["apply a at 1", expect.stringMatching(/apply b at 20[0-2]/)]);
  expect(await run({ gates })).toMatchObject({ state: "complete", idle: true });
});

test("a task that fails after a kill is undone by the next run, which halts until resume", async () => {
  const { sim, done, broken, run } = rollout();
  const client = sim.connect();
  after(sim, 60, () => client.kill());
  await run({}, client);
  broken.add("a");
  expect(outcomes(await run())).toEqual({ a: "failed: task-failed", b: "planned" });
  expect(await run()).toMatchObject({ state: "halted", idle: true });
  expect(done.map((line) => line.split(" at ")[0])).toEqual(["apply a", "undo a"]);
  broken.clear();
  await sim.clock.until(sim.operate(requestResume));
  expect(outcomes(await run())).toEqual({ a: "restarted", b: "restarted" });
});

test("a task is undone only once the next has finished writing", async () => {
  const { sim, done, broken, run } = rollout(new Simulation(), 100_000);
  after(sim, 150, () => {
    broken.add("a");
    sim.addObject({ apiVersion: "v1", kind: "Namespace", metadata: { name: "any-change" } });
  });
  expect((await run({ soak: "0s", bake: "0s" })).state).toBe("halted");
  expect(done.map((line) => line.split(" at ")[0])).toEqual(["apply a", "apply b", "undo a"]);
});

test("planning leaves the cluster's lease free, and what it keeps outlasts its failure", async () => {
  const { sim, run } = rollout();
  const failing = async ({ record }) => {
    expect(sim.store.get("Lease", LEASE)).toBeUndefined();
    await record.keep({ tried: 1 });
    throw new Error("The trial says no.");
  };
  await expect(run({}, undefined, failing)).rejects.toThrow("The trial says no.");
  const report = await run({}, undefined, async ({ record }) => expect(record.view.notes).toEqual({ tried: 1 }));
  expect(report.state).toBe("complete");
});
