/** Allow lists add up, so what one of them blocks depends on the others. */
import { describe, expect, test } from "vitest";
import { encode } from "../../../../sdk/kubearmor/suspensions.ts";
import { holdSuspensions } from "../../../../sdk/policies/suspension/hold.ts";
import { BLOCKING, CAT, CURL, LS, NO_START, policy, running, scene } from "./scene.ts";

const [FIRST, SECOND] = [policy("first", "Allow", [LS]), policy("second", "Allow", [CAT])];

function twoLists(program: string) {
  const made = scene([running("a", program), running("b", LS)]);
  made.sim.namespace("a", BLOCKING).namespace("b", BLOCKING);
  made.write(FIRST, SECOND);
  return made;
}

describe("deleting one of two lists", () => {
  const wanted = { policies: [FIRST], removed: [SECOND] };

  test("is stopped by what only that list allowed", async () => {
    const { up, denied, blockedIn } = twoLists(CAT);
    expect(await up(wanted)).toMatchObject({ outcome: "failed", message: expect.stringContaining(CAT) });
    expect([denied(), blockedIn(CAT)]).toEqual([[], []]);
  });

  test("goes by stages, and the list is held until the last", async () => {
    const { up, blockedIn } = twoLists(LS);
    const paused = await up(wanted, { through: "canary" });
    expect([paused.outcome, paused.held.removed, blockedIn(CAT)]).toEqual(["through", [SECOND], ["a"]]);
    expect([(await up(wanted)).outcome, blockedIn(CAT)]).toEqual(["complete", ["a", "b"]]);
  });

  test("is reverted if a stage denies something", async () => {
    const { up, blockedIn } = twoLists(CAT);
    expect((await up(wanted, { trial: "0s" })).message).toMatch(/was denied running \/bin\/cat[^]*is back/);
    expect(blockedIn(CAT)).toEqual([]);
  });
});

test("two lists that lose the same rule in one update are tried together", async () => {
  const { up, write, denied } = twoLists(CURL);
  write(policy("first", "Allow", [LS, CURL]), policy("second", "Allow", [CAT, CURL]));
  expect(await up({ policies: [FIRST, SECOND] })).toMatchObject({
    outcome: "failed",
    message: expect.stringContaining(CURL),
  });
  expect(denied()).toEqual([]);
});

test("of two new lists, the first to be written denies nothing that the second allows", async () => {
  const { sim, up, denied, blockedIn } = scene([running("a", LS), running("a", CAT, "api")]);
  sim.namespace("a", BLOCKING);
  sim.patchHeldUpMs = (kind) => (kind === "KubeArmorClusterPolicy" ? 15_000 : 0);
  expect((await up({ policies: [FIRST, SECOND] }, { trial: "0s" })).outcome).toBe("complete");
  expect([denied(), blockedIn(CURL)]).toEqual([[], ["a"]]);
});

describe("between Pulumi's writes, nothing is denied that is allowed before and after:", () => {
  const both = policy("first", "Allow", [LS, CAT]);
  const guard = policy("guard", "Block", [CURL]);
  const elsewhere = {
    ...both,
    spec: { ...both.spec, selector: { matchExpressions: [{ key: "namespace", operator: "In", values: ["b"] }] } },
  };

  test.each([
    ["a rule moves to another list", [both], { policies: [FIRST, SECOND] }],
    [
      "another list takes over a namespace",
      [both, policy("base", "Allow", [LS])],
      { policies: [elsewhere, policy("own", "Allow", [LS, CAT], "a")] },
    ],
    ["all of a pod's lists are deleted", [FIRST, SECOND], { removed: [SECOND, FIRST] }],
    ["they are deleted beside a new Block", [FIRST, SECOND], { policies: [guard], removed: [SECOND, FIRST] }],
    [
      "one is deleted, and the other only audits",
      [FIRST, SECOND],
      { policies: [policy("second", "Audit", [CAT])], removed: [FIRST] },
    ],
    [
      "all of them only audit",
      [FIRST, SECOND],
      { policies: [policy("second", "Audit", [CAT]), policy("first", "Audit", [LS])] },
    ],
  ])("%s", async (_, before, wanted) => {
    const { sim, up, write, denied } = scene([running("a", CAT)]);
    sim.namespace("a", BLOCKING);
    write(...before);
    const after = "policies" in wanted && wanted.policies.includes(guard) ? [] : [{ state: "paused" as const }];
    expect([(await up({ ...wanted, slowly: true }, { after })).outcome, denied()]).toEqual(["complete", []]);
    expect(sim.store.all("KubeArmorClusterPolicy").filter(({ metadata }) => metadata.labels)).toEqual([]);
  });
});

describe("a rollout that is paused", () => {
  const wanted = { policies: [policy("guard", "Block", [CURL])] };
  const twoNamespaces = () => scene([running("a", LS), running("b", LS)]);

  test("holds a new policy in its auditing form, and goes on past that form", async () => {
    const { up, blockedIn } = twoNamespaces();
    const { held } = await up(wanted, { through: "canary" });
    expect([held.policies[0].spec.action, blockedIn(CURL)]).toEqual(["Audit", ["a"]]);
    expect([(await up(wanted)).outcome, blockedIn(CURL)]).toEqual(["complete", ["a", "b"]]);
  });

  test("goes on after a refresh has given the old policy its selector back", async () => {
    const { up, write, blockedIn } = twoNamespaces();
    const old = policy("guard", "Block", [CAT]);
    write(old);
    await up(wanted, { through: "canary" });
    write(old);
    expect([(await up(wanted)).outcome, blockedIn(CAT)]).toEqual(["complete", []]);
  });

  test("after its trial enforces nothing, and does not try again", async () => {
    const { up, blockedIn } = twoNamespaces();
    expect([(await up(wanted, { through: "trial", trial: "2m" })).outcome, blockedIn(CURL)]).toEqual(["through", []]);
    const { outcome, minutes } = await up(wanted, { trial: "2m" });
    expect([outcome, minutes < 2]).toEqual(["complete", true]);
  });
});

test("separate policies are tried side by side, and take turns only for their stages", async () => {
  const { sim, start } = scene([running("a", LS)]);
  const both = [CAT, CURL].map((path, at) =>
    start({ name: `p${at}`, policies: [policy(`p${at}`, "Block", [path])] }, { trial: "2m", bake: "10s" }),
  );
  const ends = await sim.clock.until(Promise.all(both));
  expect(ends.map(({ outcome, minutes }) => [outcome, minutes > 2 && minutes < 3.5])).toEqual(
    Array(2).fill(["complete", true]),
  );
});

describe("nothing waits, not even for an earlier wave, and nothing is written", () => {
  const wanted = { policies: [policy("guard", "Block", [CURL], "a")] };

  test.each<[string, () => ReturnType<typeof scene>, RegExp]>([
    ["where no workload is selected", () => scene([running("b", LS)]), /nothing to try/],
    ["where there are no agents", () => scene([running("a", LS)], { injector: "sidecar" }), /a\/Deployment\/web/],
    [
      "for a pod that is unprotected, which is named",
      () => scene([running("a", LS)], { confined: false }),
      /not wait for a\/Deployment\/web/,
    ],
  ])("%s", async (_, make, told) => {
    const { sim, up } = make();
    const { outcome, minutes, said } = await up(wanted, { after: [{ state: "paused" }] });
    expect([outcome, minutes < 0.1, said]).toEqual(["complete", true, expect.stringMatching(told)]);
    expect(sim.witness.writes.filter(({ verb }: any) => verb !== "delete")).toEqual([]);
  });

  test("but a pod whose agent is merely down holds the change", async () => {
    const { sim, up, blockedIn } = scene([running("a", LS)]);
    const revive = sim.install().silenceAgents();
    expect((await up(wanted, { podTimeout: "1m" })).outcome).toBe("unheard");
    revive();
    sim.clock.advance(60_000);
    expect(blockedIn(CURL)).toEqual([]);
  });
});

test("what a pod's spec runs stops the update and its preview, even without a trial", async () => {
  const containers = [{ name: "app", image: "app", lifecycle: { preStop: { exec: { command: [CURL] } } } }];
  const { sim, up, preview } = scene([{ name: "web", replicas: 0, podSpec: { containers } }]);
  const wanted = { policies: [policy("guard", "Block", [CURL])] };
  const { outcome, message } = await up(wanted, { trial: "0s" });
  expect([outcome, message, sim.witness.writes]).toEqual(["failed", expect.stringContaining("lifecycle.preStop"), []]);
  expect(await preview(wanted, { trial: "0s" })).toEqual({ refusal: message });
});

test("what the spec of a pod says holds nothing up if no policy can block it", async () => {
  const podSpec = { containers: [{ name: "app", image: "app", command: [CURL] }] };
  const podMetadata = { annotations: { "kubearmor-policy": "audited" } };
  const { up } = scene([
    { name: "web", podSpec, podMetadata },
    { name: "idle", replicas: 0, podSpec, podMetadata },
  ]);
  expect(await up({ policies: [policy("guard", "Block", [CURL])] }, { after: [{ state: "paused" }] })).toMatchObject({
    outcome: "complete",
    said: expect.stringContaining("not wait for apps/Deployment/web"),
  });
});

test("the preview says that a new list is held until its workloads have been heard to start", async () => {
  const { sim, preview } = scene([running("a", LS)]);
  sim.namespace("a", BLOCKING);
  const summary = async (given: object) => (await preview({ policies: [FIRST], needsStart: true }, given)).summary;
  expect(await summary({})).toMatch(/held until a trial has heard a\/Deployment\/web start/);
  expect(await summary({ trial: "0s" })).not.toContain("held");
  expect(await summary({ accept: [NO_START] })).not.toContain("start");
});

describe("a suspension", () => {
  const wanted = { policies: [policy("guard", "Block", [CURL]), policy("other", "Block", [CAT])] };
  const record = { policy: "guard", by: "operator", at: "now", originals: [], reliesOn: [] };

  function suspending() {
    const made = scene([running("a", LS), running("b", LS)]);
    const { sim } = made;
    return {
      ...made,
      suspend: () => sim.addObject({ apiVersion: "v1", kind: "ConfigMap", ...encode(record) }),
      resume: () =>
        sim.store
          .all("ConfigMap")
          .filter(({ data }) => data?.by)
          .forEach((each) => sim.store.delete(each)),
    };
  }

  test("keeps its policy out of every stage", async () => {
    const { up, suspend, blockedIn } = suspending();
    suspend();
    await up(wanted, { through: "canary" });
    expect([blockedIn(CURL), blockedIn(CAT)]).toEqual([[], ["a"]]);
  });

  test("in a bake takes the stages back, and after resume they all begin again", async () => {
    const { up, at, suspend, resume, blockedIn } = suspending();
    at(10, suspend);
    const { outcome, message } = await up(wanted, { trial: "0s" });
    expect([outcome, message, blockedIn(CURL)]).toEqual(["suspended", expect.stringContaining("by operator"), []]);
    resume();
    const again = await up(wanted, { trial: "0s" });
    expect([again.outcome, again.minutes > 1, blockedIn(CURL)]).toEqual(["complete", true, ["a", "b"]]);
  });

  test("that came and went during a pause voids the bake that it fell in", async () => {
    const { sim, up, resume, suspend } = suspending();
    await up(wanted, { trial: "0s", maxDuration: "10s" });
    suspend();
    await sim.clock.until(holdSuspensions(sim.connect(), [record]));
    sim.clock.advance(600_000);
    resume();
    const { outcome, said } = await up(wanted, { trial: "0s" });
    expect([outcome, said]).toEqual(["complete", expect.stringMatching(/suspended while it baked[^]*Stage canary/)]);
  });
});
