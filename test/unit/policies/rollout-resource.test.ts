// When Pulumi runs a rollout again, and under which name. The cluster is the simulation.
import { expect, test, vi } from "vitest";
import { rollout } from "../../../components/lifecycle/rollout/rollout.ts";
import { auditingForm } from "../../../sdk/model/security-policy/auditing.ts";
import { Simulation } from "../../simulation/index.ts";
import { NO_APT, podPolicy } from "./fixtures.ts";

const current = vi.hoisted(() => ({ sim: undefined as any, rollOut: vi.fn() }));
vi.mock("../../../sdk/cluster/index.ts", () => ({ connect: async () => current.sim.connect() }));
vi.mock("../../../sdk/policies/rollout/entry.ts", () => ({ rollOutPolicies: current.rollOut }));

const POLICY = podPolicy(NO_APT, "shop", "no-apt");
const INPUTS: any = { kind: "policy", run: "policy/shop/no-apt", policies: [POLICY], rollout: {}, connection: {} };
const PASSED = { ...INPUTS, passedAt: "noon" };
const PAUSED = { state: "paused", report: { reason: "through" }, message: "It is paused." };
const context: any = { log: { info() {}, warn() {} } };

const named = (name: string) => ({ ...POLICY, metadata: { ...POLICY.metadata, name } });

function inCluster<Result>(policies: object[], work: () => Promise<Result>): Promise<Result> {
  const sim = (current.sim = new Simulation());
  for (const policy of policies) sim.addObject({ apiVersion: "security.kubearmor.com/v1", ...structuredClone(policy) });
  return sim.clock.until(work());
}

test.each([
  ["gone", [], {}, true],
  ["changed", [auditingForm(POLICY)], {}, true],
  ["as it was", [POLICY], {}, undefined],
  ["under the name that Pulumi derived", [named("no-apt-0a1b2c3d")], {}, undefined],
  ["in its suspended form", [auditingForm(POLICY)], { suspended: ["shop/no-apt"] }, undefined],
  ["back", [POLICY], { drifted: true }, undefined],
])("a refresh that finds the policy %s", async (_, stored, state, drifted) => {
  expect(await inCluster(stored, () => rollout.read({ ...PASSED, ...state }, context))).toEqual({ drifted });
});

test.each([
  ["nothing has changed", {}, {}, "none"],
  ["the policy is gone, and no refresh has told Pulumi", {}, {}, "none"],
  ["Pulumi has derived a name", {}, { storedName: "no-apt-0a1b2c3d", soonConfined: true }, "none"],
  ["its deletion is done", { removed: [named("old")] }, {}, "none"],
  ["a deletion is still to be done", { removed: [named("old")] }, { removed: [named("old")] }, "update"],
  ["the last update passed, and ended before it wrote the policy", {}, { isUnwritten: true }, "update"],
  ["a refresh found drift", { drifted: true }, {}, "update"],
  ["it paused", { passedAt: undefined, pausedFor: "through" }, {}, "update"],
  ["a suspension has ended", { suspended: ["shop/no-apt"] }, {}, "update"],
])("whether it runs when %s", async (title, state, inputs, change) => {
  const diff = () => rollout.diff({ ...PASSED, ...state }, { ...INPUTS, ...inputs }, context);
  expect(await inCluster(title.includes("gone") ? [] : [POLICY], diff)).toBe(change);
});

test("a rollout that paused before the policy had a name goes on under its stand-in, and the next has the real one", async () => {
  const later = { ...INPUTS, storedName: "no-apt-0a1b2c3d" };
  current.rollOut.mockReset().mockResolvedValueOnce(PAUSED).mockResolvedValue({ state: "complete" });
  const paused = await rollout.create(INPUTS, context);
  const passed = await rollout.update({ ...INPUTS, ...paused }, later, context);
  await rollout.update({ ...later, ...passed }, later, context);
  const names = current.rollOut.mock.calls.map(([, { policies }]) => policies[0].metadata.name);
  expect(names).toEqual(["no-apt", "no-apt", "no-apt-0a1b2c3d"]);
});

test("a pause fails the update if Pulumi would delete the policy of the old name, which a set can keep", async () => {
  current.rollOut.mockReset().mockResolvedValue(PAUSED);
  const renamed = { ...INPUTS, policies: [named("other")] };
  await expect(rollout.update(PASSED, renamed, context)).rejects.toThrow(/paused\.\nThe update stops here/);
  expect(await rollout.update(PASSED, { ...renamed, kind: "set" }, context)).toMatchObject({ pausedFor: "through" });
});
