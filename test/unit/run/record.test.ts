/** The run record, between this release and others. */

import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { chooseRun } from "../../../sdk/cli/choose-run.ts";
import { restartPolicy } from "../../../sdk/model/policy.ts";
import { decide } from "../../../sdk/run/record/decision.ts";
import { findRuns } from "../../../sdk/run/record/store.ts";
import { requestPause } from "../../../sdk/run/requests.ts";
import { Simulation } from "../../simulation/index.ts";
import { CRASHES, fleetOf, ONE_BY_ONE, outcomes } from "./fleets.ts";

const fixture = (path) => JSON.parse(readFileSync(new URL(`../../fixtures/${path}`, import.meta.url), "utf8"));

/** The schema with which release 0.1.0 opens a record, exported from its build by `z.toJSONSchema`. */
const firstReader = z.fromJSONSchema(fixture("readers/0.1.0-record.schema.json"));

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

test("release 0.1.0 can open every version of the record that a run with the newer arguments writes", async () => {
  const sim = fleetOf(2, (name) => ({ replicas: 1, ...(name === "w02" && CRASHES) }));
  const written = [];
  sim.store.listen("ConfigMap", ({ data }) => written.push(JSON.parse(data.record)));
  await sim.run({ ...NEW_KEYS, maxFailures: 1 });
  expect(written.some(({ inFlight }) => Object.keys(inFlight).length > 0)).toBe(true);
  expect(written.flatMap((record) => firstReader.safeParse(record).error?.issues ?? [])).toEqual([]);
  const last = written.at(-1);
  expect(firstReader.safeParse({ ...last, policy: last.wholePolicy }).success).toBe(false);
  expect(await sim.run({ ...NEW_KEYS, maxFailures: 1 })).toMatchObject({ idle: true });
});

test("an injector of a kind that release 0.1.0 lacks is kept from it whole, as it refuses an empty one", async () => {
  const sim = fleetOf(1);
  await sim.run({ injector: { webhook: "kubearmor" } });
  const { policy, wholePolicy } = JSON.parse(records(sim)[0].data.record);
  expect([policy.injector, wholePolicy.injector]).toEqual([undefined, { webhook: "kubearmor" }]);
});

test("the records of release 0.1.0 start no run and keep their halt under today's defaults", async () => {
  const sim = new Simulation();
  const stored = fixture("releases/0.1.0/records.json");
  for (const record of stored) sim.addObject(record);
  const found = await sim.clock.until(findRuns(sim.connect()));
  const policies = stored.map(({ data }) => restartPolicy.parse(JSON.parse(data.record).policy));
  expect(found.map((run, index) => decide(run.open(), policies[index]))).toMatchObject([
    { state: "complete" },
    { state: "halted", reason: "workload-failed" },
  ]);
});

test.each([
  ["an unknown key", (policy) => ({ ...policy, later: true })],
  ["unknown keys further in", (policy) => ({ ...policy, until: { ...policy.until, later: 1 } })],
  ["an unknown key in one of two forms", (policy) => ({ ...policy, preflight: { later: 1 } })],
  ["a value of a new kind", (policy) => ({ ...policy, soak: { least: "1s" } })],
])("a recorded policy with %s neither starts a run nor stops one", async (_, change) => {
  const sim = fleetOf(1);
  await sim.run();
  rewrite(sim, (record) => ({ ...record, later: 1, wholePolicy: change(record.wholePolicy) }));
  expect(await sim.run()).toMatchObject({ state: "complete", idle: true });
});

test("a halt holds even if the recorded policy is lost", async () => {
  const sim = fleetOf(2, () => CRASHES);
  await sim.run();
  rewrite(sim, (record) => ({ ...record, policy: undefined, wholePolicy: "lost" }));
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
    expect((await choose("good")).open().record.name).toBe("dev/good");
    const bad = await choose("bad");
    expect(() => bad.open()).toThrow(refusal);
    await sim.clock.until(requestPause(sim.connect(), bad));
    expect(records(sim).map(({ data }) => data.pause)).toEqual(["true", undefined]);
  });
});

test.each(["constructor", "__proto__", "toString"])("a stage named %s takes its share once", async (name) => {
  const sim = fleetOf(4);
  const policy = { ...ONE_BY_ONE, stages: [{ name, percent: 50 }, { name: "rest" }], through: name };
  await sim.run(policy);
  const { record } = await sim.clock.until(sim.operate(async (_, stored) => stored));
  expect(Object.entries(record.takenByStage)).toEqual([[name, 2]]);
  const report = await sim.run({ ...policy, through: undefined });
  expect(Object.values(outcomes(report)).sort()).toEqual(["current", "current", "restarted", "restarted"]);
});
