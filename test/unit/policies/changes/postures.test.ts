import { describe, expect, test } from "vitest";
import { rolloutSettings } from "../../../../sdk/model/security-policy/rollout.ts";
import { rollOut } from "../../../../sdk/policies/rollout/entry.ts";
import { listKey } from "../../../../sdk/policies/rollout/list-key.ts";
import { hasLoosened, releasePostures } from "../../../../sdk/policies/rollout/postures.ts";
import { AUDIT, BLOCKING, CAT, CURL, LS, policy, postures, running, scene } from "./scene.ts";

const BLOCK = { file: "block" };
const ANNOTATION = "kubearmor-file-posture";

function listed(program = LS) {
  const made = scene([running("a", LS), running("b", program), running("free", CAT)]);
  made.write(policy("list", "Allow", [LS], "a"), policy("list", "Allow", [LS], "b"));
  const annotationsOf = (name: string) => made.sim.get("Namespace", name).metadata.annotations ?? {};
  return { ...made, annotationsOf };
}

describe.each([
  ["two namespaces", { postures: postures({ a: BLOCK, b: BLOCK }) }],
  ["the default", { postures: postures({}, "block") }],
])("the posture block for %s", (_, wanted) => {
  test("is stopped by what a list leaves out", async () => {
    const { up, denied, blockedIn } = listed(CAT);
    expect(await up(wanted)).toMatchObject({
      outcome: "failed",
      message: expect.stringMatching(/b\/Deployment\/web[^]*\/bin\/cat/),
    });
    expect([denied(), blockedIn(CURL)]).toEqual([[], []]);
  });

  test("goes namespace by namespace, as its preview says, and is held while it pauses", async () => {
    const { up, preview, blockedIn } = listed();
    expect((await preview(wanted)).summary).toMatch(/restricts 2 workloads.*canary \(a;.*half \(b;/);
    const { held, said } = await up(wanted, { through: "canary" });
    expect([held.postures, blockedIn(CURL)]).toEqual([postures({}), ["a"]]);
    expect(said).toContain("by the receipts of");
    expect([(await up(wanted)).outcome, blockedIn(CURL)]).toEqual(["complete", ["a", "b"]]);
  });

  test("is reverted in every namespace if a stage denies something", async () => {
    const { up, blockedIn, annotationsOf } = listed(CAT);
    expect((await up(wanted, { trial: "0s" })).message).toMatch(
      /failed in stage half[^]*denied running \/bin\/cat[^]*is back/,
    );
    // An agent would go on giving new pods the posture of an annotation that was only removed.
    expect([blockedIn(CURL), annotationsOf("a")[ANNOTATION]]).toEqual([[], "audit"]);
  });
});

test("a stage of postures does not pass on receipts that lack the list", async () => {
  const { sim, up } = listed();
  sim.agents.seesPostures = false;
  expect((await up({ postures: postures({ a: BLOCK }) }, { trial: "0s" })).message).toContain(
    "a receipt for its rules",
  );
});

test("a posture that no list is under, or that loosens, costs no time", async () => {
  const { sim, up, blockedIn } = listed();
  sim.namespace("a", BLOCKING);
  const { outcome, minutes } = await up({ postures: postures({ free: BLOCK, a: { file: "audit" } }) });
  expect([outcome, minutes < 0.1, blockedIn(CURL)]).toEqual(["complete", true, []]);
});

test("removing the entry that kept a namespace from the default is tried, and the entry held", async () => {
  const { up, writePostures, blockedIn } = listed();
  writePostures(postures({ b: { file: "audit" } }, "block"));
  const wanted = { postures: postures({}, "block") };
  const { held } = await up(wanted, { through: "trial" });
  expect([held.postures, blockedIn(CURL)]).toEqual([postures({ b: { file: "audit" } }, "block"), ["a"]]);
  expect([(await up(wanted)).outcome, blockedIn(CURL)]).toEqual(["complete", ["a", "b"]]);
});

test("an entry that gives way to a stricter default goes on blocking while that is tried", async () => {
  const { up, writePostures, blockedIn } = listed();
  writePostures(postures({ a: BLOCK }));
  await up({ postures: postures({}, "block") }, { through: "trial" });
  expect(blockedIn(CURL)).toEqual(["a"]);
});

test("a namespace's own annotation outranks the default, and is left alone", async () => {
  const { sim, up, annotationsOf } = listed(CAT);
  sim.namespace("b", { annotations: { [ANNOTATION]: "audit" } });
  expect((await up({ postures: postures({}, "block") })).outcome).toBe("complete");
  expect(annotationsOf("b")).toEqual({ [ANNOTATION]: "audit" });
});

test("what the stages annotated follows the default back to audit, and goes with the install", async () => {
  const { sim, up, blockedIn, annotationsOf } = listed();
  await up({ postures: postures({}, "block") });
  await up({ postures: postures({}) });
  expect([blockedIn(CURL), annotationsOf("a")[ANNOTATION]]).toEqual([[], "audit"]);
  await sim.clock.until(releasePostures(sim.connect(), AUDIT));
  expect(annotationsOf("a")).toEqual({});
});

test("a hit only holds the postures in an update that is about to widen a list", async () => {
  const { up, write, blockedIn } = listed(CAT);
  const wider = policy("list", "Allow", [LS, CAT], "b");
  const wanted = { postures: postures({ b: BLOCK }), declaredLists: [listKey(wider)] };
  expect([(await up(wanted)).outcome, blockedIn(CURL)]).toEqual(["lists-change", []]);
  write(wider);
  expect([(await up(wanted)).outcome, blockedIn(CURL)]).toEqual(["complete", ["b"]]);
});

describe("what changes during a trial is tried too:", () => {
  test("a posture, under a policy that has a list", async () => {
    const { sim, up, at, denied } = scene([running("a", CAT)]);
    at(28, () => sim.namespace("a", BLOCKING));
    const wanted = { policies: [policy("guard", "Block", [CURL]), policy("list", "Allow", [LS])] };
    expect(await up(wanted)).toMatchObject({ outcome: "failed", message: expect.stringContaining("would") });
    expect(denied()).toEqual([]);
  });

  test("a list, under a posture", async () => {
    const { up, at, write, denied } = listed();
    at(28, () => write(policy("list", "Allow", [LS], "free")));
    const { outcome, message } = await up({ postures: postures({}, "block") });
    expect([outcome, message, denied()]).toEqual(["failed", expect.stringContaining("free/Deployment/web"), []]);
  });
});

test("a posture waits for another rollout that has a list in its stages", async () => {
  const { up, blockedIn } = scene([running("a", LS), running("b", LS)]);
  const set = { policies: [policy("guard", "Block", [CURL]), policy("list", "Allow", [LS])] };
  const wanted = { name: "postures", postures: postures({ a: BLOCK }) };
  await up(set, { through: "canary" });
  expect([(await up(wanted)).outcome, blockedIn(CAT)]).toEqual(["lists-change", []]);
  await up(set);
  expect([(await up(wanted)).outcome, blockedIn(CAT)]).toEqual(["complete", ["a"]]);
});

test("a list that comes before Pulumi has deleted an entry is tried under the posture that follows", async () => {
  const { sim, up, writePostures } = scene([running("a", CAT)]);
  writePostures(postures({ a: { file: "audit" } }, "block"));
  const request = { policies: [], postures: postures({}, "block"), earlierPostures: { a: { file: "audit" } } };
  const run = { cluster: sim.connect(), clock: sim.clock, http: sim.http, name: "postures" };
  await sim.clock.until(rollOut(run, { ...request, rollout: rolloutSettings.parse({}) } as any));
  expect((await up({ policies: [policy("list", "Allow", [LS], "a")] })).outcome).toBe("failed");
});

test("a refresh notices a posture that somebody has turned to audit, so that it is tried before it is put back", async () => {
  const { sim, writePostures } = listed();
  const written = postures({ a: BLOCK }, "block");
  const hasDrifted = () => sim.clock.until(hasLoosened(sim.connect(), written));
  writePostures(written);
  sim.namespace("free", { annotations: { [ANNOTATION]: "audit" } });
  expect(await hasDrifted()).toBe(false);
  sim.edit("ConfigMap", "kubearmor/kubearmor-config", { data: { defaultFilePosture: "audit" } });
  expect(await hasDrifted()).toBe(true);
  writePostures(written);
  sim.namespace("a", { annotations: { [ANNOTATION]: "audit" } });
  expect(await hasDrifted()).toBe(true);
});
