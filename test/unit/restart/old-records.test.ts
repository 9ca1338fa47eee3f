/**
 * Runs that earlier releases left finished, paused and halted go on under this one. Each release's own engine wrote
 * these fixtures, on its own simulation: a fixture has the run's arguments, its record, and what it left in the cluster.
 */
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { HOUR } from "../../../sdk/model/duration.ts";
import { requestResume } from "../../../sdk/engine/requests.ts";
import { requestRetry } from "../../../sdk/restart/retry.ts";
import { isInjected, Simulation } from "../../simulation/index.ts";
import { after, expectRolledBack, outcomes, touched } from "./fleets.ts";

const fixture = (path: string) =>
  JSON.parse(readFileSync(new URL(`../../fixtures/releases/${path}`, import.meta.url), "utf8"));

const operate = <T>(sim: Simulation, act: (cluster, stored) => Promise<T>) => sim.clock.until(sim.operate(act));
const statusOf = async (sim: Simulation) => (await sim.clock.until(sim.status())).report;

describe.each(["0.1.0", "0.2.0"])("a restart that release %s left", (release) => {
  /** The cluster an hour later. Of w1 to w4, the first two were restarted; where one failed, it was w3. */
  function leftAs(state: string) {
    const { policy, confined, workloads, webhook, record } = fixture(`${release}/restarts.json`)[state];
    const { before = [], since = [] } = Object.groupBy<string, any>(workloads, ({ metadata }) =>
      confined.includes(metadata.name) ? "since" : "before",
    );
    const sim = new Simulation().deploy("apps", before).install().deploy("apps", since);
    const [registered] = sim.get(webhook.kind, webhook.metadata.name).webhooks;
    const { matchConditions } = webhook.webhooks[0];
    sim.edit(webhook.kind, webhook.metadata.name, { ...webhook, webhooks: [{ ...registered, matchConditions }] });
    sim.addObject(record);
    sim.clock.advance(HOUR);
    return { sim, policy };
  }

  test("finished stays so, and retry restarts only the workload that it rolled back", async () => {
    const { sim, policy } = leftAs("finished");
    expect(await statusOf(sim)).toMatchObject({ state: "complete", counts: { restarted: 3, failed: 1 } });
    expect(await sim.run(policy)).toMatchObject({ state: "complete", idle: true });
    expect(sim.witness.writes).toEqual([]);

    expect(await operate(sim, (...found) => requestRetry(...found, "apps/*"))).toEqual(["apps/Deployment/w3"]);
    expect((await sim.run(policy)).state).toBe("complete");
    expect(touched(sim)).toEqual(["w3"]);
    expect(sim.pods("apps/w3").map(isInjected)).toEqual([true, true]);
  });

  test("paused waits for its approval, and then does only the rest", async () => {
    const { sim, policy } = leftAs("paused");
    expect(await statusOf(sim)).toMatchObject({ state: "paused", counts: { restarted: 2, planned: 2 } });
    expect(await sim.run(policy)).toMatchObject({ state: "paused", reason: "through", idle: true });

    const report = await sim.run({ ...policy, through: "rest" });
    expect(report.state).toBe("complete");
    expect(report.workloads.flatMap(({ outcome, stage }) => (outcome === "restarted" ? stage : []))).toEqual([
      "rest",
      "rest",
    ]);
    expect(touched(sim)).toEqual(["w3", "w4"]);
  });

  test("halted holds until it is resumed, and then goes on without the workload that failed", async () => {
    const { sim, policy } = leftAs("halted");
    const halted = { state: "halted", reason: "workload-failed", counts: { failed: 1 } };
    expect(await statusOf(sim)).toMatchObject(halted);
    expect(await sim.run(policy)).toMatchObject({ ...halted, idle: true });

    await operate(sim, requestResume);
    const report = await sim.run(policy);
    expect(report.state).toBe("complete");
    expect(outcomes(report)).toMatchObject({ w3: "skipped: rolled-back", w4: "restarted" });
    expect(touched(sim)).toEqual(["w4"]);
  });

  // Release 0.1.0 did not record what a later part needs to go on watching.
  if (release === "0.1.0") return;

  test("paused still answers for a workload that has lost its readiness since", async () => {
    const { sim, policy } = leftAs("paused");
    sim.setReady(sim.pods("apps/w1")[0], false);
    expect((await sim.run({ ...policy, through: "rest" })).state).toBe("halted");
    expect(touched(sim)).toEqual(["w1"]);
    expectRolledBack(sim, "w1");
  });
});

describe("a policy's rollout that release 0.2.0 left", () => {
  /** It turns /bin/sh from audited to blocked in alpha, beta and gamma, one stage each. Where one failed, it was beta. */
  function leftAs(state: string) {
    const { request, objects } = fixture("0.2.0/rollouts.json")[state];
    const namespaces = ["alpha", "beta", "gamma"];
    const sim = new Simulation({ confined: true }).add(...namespaces.map((namespace) => ({ namespace, name: "web" })));
    for (const object of objects) sim.install().addObject(object);
    sim.clock.advance(HOUR);
    const blocked = () => namespaces.filter((each) => sim.agents.blocks(sim.pods(`${each}/web`)[0], "/bin/sh"));
    const rollOut = () => sim.rollOut(request.policies[0], request.rollout, { name: request.name });
    return { sim, rollOut, blocked };
  }

  test("finished, but not yet cleaned up, passes without doing a stage again", async () => {
    const { sim, rollOut, blocked } = leftAs("finished");
    expect((await statusOf(sim)).state).toBe("complete");
    expect(await rollOut()).toMatchObject({ state: "complete", idle: true });
    expect([sim.witness.writes, blocked()]).toEqual([[], ["alpha", "beta", "gamma"]]);
  });

  test("paused holds until it is resumed, and then goes on without lifting its first stage", async () => {
    const { sim, rollOut, blocked } = leftAs("paused");
    expect(await statusOf(sim)).toMatchObject({ state: "paused", reason: "operator" });
    expect(await rollOut()).toMatchObject({ state: "paused", reason: "operator" });
    expect(blocked()).toEqual(["alpha"]);

    const deleted: string[] = [];
    sim.store.listen("KubeArmorClusterPolicy", (now, before) => now ?? deleted.push(before.metadata.name));
    await operate(sim, requestResume);
    expect((await rollOut()).state).toBe("complete");
    expect([deleted, blocked()]).toEqual([[], ["alpha", "beta", "gamma"]]);
  });

  test("paused answers for its first stage when it goes on", async () => {
    const { sim, rollOut, blocked } = leftAs("paused");
    await operate(sim, requestResume);
    after(sim, 30, () => sim.sicken("alpha/web"));
    expect((await rollOut()).state).toBe("halted");
    sim.clock.advance(HOUR);
    expect(blocked()).toEqual([]);
  });

  test("halted stays reverted until it is resumed, and then starts again", async () => {
    const { sim, rollOut, blocked } = leftAs("halted");
    const halted = { state: "halted", counts: { failed: 1 } };
    expect(await statusOf(sim)).toMatchObject(halted);
    expect(await rollOut()).toMatchObject(halted);
    expect(blocked()).toEqual([]);

    await operate(sim, requestResume);
    expect((await rollOut()).state).toBe("complete");
    expect(blocked()).toEqual(["alpha", "beta", "gamma"]);
  });
});
