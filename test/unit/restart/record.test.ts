/** The run record, between this release and others. */

import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { chooseRun } from "../../../sdk/cli/choose-run.ts";
import { restartPolicy } from "../../../sdk/model/policy.ts";
import { decide } from "../../../sdk/engine/record/decision.ts";
import { decodeRecord } from "../../../sdk/engine/record/encoding.ts";
import { findRuns } from "../../../sdk/engine/record/store.ts";
import { restartChange } from "../../../sdk/restart/change.ts";
import { RESTART_FORMAT } from "../../../sdk/restart/record.ts";
import { requestPause } from "../../../sdk/engine/requests.ts";
import { Simulation } from "../../simulation/index.ts";
import { CRASHES, fleetOf, ONE_BY_ONE, outcomes } from "./fleets.ts";

const fixture = (path) => JSON.parse(readFileSync(new URL(`../../fixtures/${path}`, import.meta.url), "utf8"));

const records = (sim) => sim.store.all("ConfigMap");
const rewrite = (sim, change) => {
  const [{ metadata, data }] = records(sim);
  const record = JSON.stringify(change(JSON.parse(data.record)));
  sim.edit("ConfigMap", `${metadata.namespace}/${metadata.name}`, { data: { record } });
};

const NEW_KEYS = {
  bake: "1m",
  stopFirst: ["apps/w02"],
  dropContainers: ["old-proxy"],
  logTail: 5,
  concurrency: { workloads: 1, rampTo: 4 },
  stages: [{ name: "all", bake: "2m", concurrency: { rampTo: 2 } }],
};

test("the policy is stored once and whole, so that the same arguments start no second run", async () => {
  const sim = fleetOf(2, (name) => ({ replicas: 1, ...(name === "w02" && CRASHES) }));
  const policy = { ...NEW_KEYS, maxFailures: 1 };
  await sim.run(policy);
  const record = JSON.parse(records(sim)[0].data.record);
  expect(record.policy).toEqual(sim.policy(policy));
  expect(record).not.toHaveProperty("wholePolicy");
  expect(await sim.run(policy)).toMatchObject({ idle: true });
});

test.each(["0.1.0", "0.2.0"])(
  "the records of release %s open whole, start no run and keep their halt under today's defaults",
  async (release) => {
    const sim = new Simulation();
    const stored = fixture(`releases/${release}/records.json`);
    for (const record of stored) sim.addObject(record);
    const runs = (await sim.clock.until(findRuns(sim.connect()))).map((run) => run.open(RESTART_FORMAT));
    const written = stored.map(({ data }) => JSON.parse(data.record));
    const policies = written.map(({ policy, wholePolicy }) => wholePolicy ?? policy);
    expect(runs.map(({ record }) => record)).toMatchObject(
      written.map(({ wholePolicy, recent, ...record }, index) => ({ ...record, policy: policies[index] })),
    );
    expect(runs.map((run, index) => decide(run, restartChange(restartPolicy.parse(policies[index]))))).toMatchObject([
      { state: "complete" },
      { state: "halted", reason: "workload-failed" },
    ]);
  },
);

test("what release 0.2.0 left in flight opens with the harm and the fields that it stored apart", () => {
  const [{ data }] = fixture("releases/0.2.0/records.json");
  const harm = { reason: "dependent-failed", detail: "", blamed: true };
  const fields = [{ field: "strategy.type", before: "RollingUpdate", during: "Recreate", owners: [] }];
  const entry = { uid: "1", stage: "all", method: "recreate", startedAt: 0, pods: 1, replicas: 1, oldPods: [] };
  const reduced = { ...entry, template: "", fields: [], harm: { ...harm, reason: "not-ready" } };
  const inFlight = { web: { ...reduced, whole: { harm, fields } } };
  expect(decodeRecord({ ...JSON.parse(data.record), inFlight }, RESTART_FORMAT).data?.inFlight).toEqual({
    web: { ...reduced, harm, fields },
  });
});

test.each([
  ["an unknown key", (policy) => ({ ...policy, later: true })],
  ["unknown keys further in", (policy) => ({ ...policy, until: { ...policy.until, later: 1 } })],
  ["an unknown key in one of two forms", (policy) => ({ ...policy, preflight: { later: 1 } })],
  ["a value of a new kind", (policy) => ({ ...policy, soak: { least: "1s" } })],
])("a recorded policy with %s neither starts a run nor stops one", async (_, change) => {
  const sim = fleetOf(1);
  await sim.run();
  rewrite(sim, (record) => ({ ...record, later: 1, policy: change(record.policy) }));
  expect(await sim.run()).toMatchObject({ state: "complete", idle: true });
});

test("a halt holds even if the recorded policy is lost", async () => {
  const sim = fleetOf(2, () => CRASHES);
  await sim.run();
  rewrite(sim, (record) => ({ ...record, policy: "lost" }));
  expect(await sim.run()).toMatchObject({ state: "halted", idle: true });
});

describe.each([
  ["corrupt", () => ({ name: "dev/bad" })],
  ["newer release", (record) => ({ ...record, version: 2 })],
])("a record that is refused (%s)", (refusal, spoil) => {
  test("can still be paused, and keeps no other run from being found or run", async () => {
    const sim = fleetOf(1);
    await sim.run({}, { name: "dev/bad" });
    rewrite(sim, spoil);
    expect((await sim.run({}, { name: "dev/good" })).state).toBe("complete");
    const choose = (name) => sim.clock.until(chooseRun(sim.connect(), { run: name }));
    expect((await choose("good")).open(RESTART_FORMAT).record.name).toBe("dev/good");
    const bad = await choose("bad");
    expect(() => bad.open(RESTART_FORMAT)).toThrow(refusal);
    await sim.clock.until(requestPause(sim.connect(), bad));
    expect(records(sim).map(({ data }) => data.pause)).toEqual(["true", undefined]);
  });
});

test.each(["constructor", "__proto__", "toString"])("a stage named %s takes its share once", async (name) => {
  const sim = fleetOf(4);
  const policy = { ...ONE_BY_ONE, stages: [{ name, percent: 50 }, { name: "rest" }], through: name };
  await sim.run(policy);
  const { record } = await sim.clock.until(sim.operate(async (_, run) => run.open(RESTART_FORMAT)));
  expect(Object.entries(record.takenByStage)).toEqual([[name, 2]]);
  const report = await sim.run({ ...policy, through: undefined });
  expect(Object.values(outcomes(report)).sort()).toEqual(["current", "current", "restarted", "restarted"]);
});
