// The decisions that the Pulumi resource takes by itself. The engine behind it is a mock here; test/e2e/pulumi has both.
import * as pulumi from "@pulumi/pulumi";
import { beforeEach, describe, expect, test, vi } from "vitest";
import { PartialFailure, RENDER_ONLY } from "../../../components/lifecycle/host/lifecycle.ts";
import { restart } from "../../../components/lifecycle/restart/restart.ts";
import { countOutcomes } from "../../../sdk/model/report.ts";

const sdk = vi.hoisted(() => ({
  planRestart: vi.fn(),
  runRestart: vi.fn(),
  inspectRestart: vi.fn(),
  forgetRestart: vi.fn(),
}));
vi.mock("../../../sdk/index.ts", () => sdk);

const UNKNOWN: any = pulumi.runtime.unknownValue;
const log = { info: vi.fn(), warn: vi.fn(), status: vi.fn() };
const context = { urn: "urn:pulumi:dev::shop::Restart::mesh", log, signal: new AbortController().signal };
const said = (level) => log[level].mock.calls.flat().join("\n");

const workload = (name, outcome, more = {}) => ({ namespace: "shop", kind: "Deployment", name, outcome, ...more });
const reportOf = (state, workloads, more = {}) => ({ state, counts: countOutcomes(workloads), workloads, ...more });
const inputsOf = (policy = {}, more = {}): any => ({
  name: "shop/dev/mesh",
  policy: { triggers: [1], ...policy },
  connection: { kubeconfig: "old" },
  ...more,
});
const finished = reportOf("complete", [workload("cart", "restarted")]);
const stateOf = (more = {}): any => ({ ...inputsOf(), report: finished, clusterUid: "here", drifted: 0, ...more });

beforeEach(() => {
  vi.resetAllMocks();
  sdk.inspectRestart.mockResolvedValue({ clusterUid: "here", due: false, state: "complete" });
});

describe("check", () => {
  const check = (inputs, previous?) => restart.check(inputs, previous, context);

  test("names a misspelt or wrong field even while other values are unknown", () => {
    expect(() => check(inputsOf({ triggers: [UNKNOWN], soke: UNKNOWN, maxFailures: "1" }))).toThrow(
      /maxFailures: .*number[^]*soke: no such field/,
    );
  });

  test("lets an unknown stand for any type", () => {
    const inputs = inputsOf({ maxFailures: UNKNOWN, stages: [UNKNOWN], through: "later" }, { connection: UNKNOWN });
    expect(check(inputs)).toEqual(inputs);
  });

  test("keeps the run's name through a rename", () => {
    expect(check(inputsOf({}, { name: "shop/prod/mesh" }), inputsOf()).name).toBe("shop/dev/mesh");
  });

  test("refuses a second resource that would share the record", () => {
    check(inputsOf());
    expect(() => restart.check(inputsOf(), undefined, { ...context, urn: "other" })).toThrow(/already belongs to urn/);
  });
});

describe("preview", () => {
  test.each([
    [{ connection: UNKNOWN }, {}, "the kubeconfig is not known"],
    [{}, { until: { container: UNKNOWN }, soak: UNKNOWN }, "will know until and soak"],
    [{}, { triggers: UNKNOWN }, "will know triggers"],
  ])("says why there is no plan: %j %j", async (more, policy, cause) => {
    await restart.preview!(inputsOf(policy, more), context);
    expect(said("warn")).toContain(cause);
    expect(sdk.planRestart).not.toHaveBeenCalled();
  });

  test("warns, and does not fail, when the cluster cannot be read", async () => {
    sdk.planRestart.mockRejectedValue(new Error("Cannot list pods (HTTP 403)."));
    await restart.preview!(inputsOf(), context);
    expect(said("warn")).toMatch(/cannot be forecast: Cannot list pods/);
  });

  test("plans for an unknown trigger as if it changes", async () => {
    sdk.planRestart.mockResolvedValue(reportOf("planned", [workload("cart", "planned", { stage: "canary" })]));
    await restart.preview!(inputsOf({ triggers: [UNKNOWN] }), context);
    expect(said("info")).toMatch(/shop\/Deployment\/cart[^]*assumes that it changes/);
  });
});

describe("diff", () => {
  const onDrift = inputsOf({ onDrift: "restart" });

  test.each([
    ["nothing changed", stateOf(), inputsOf(), {}, "none"],
    ["the record says that a run is due", stateOf(), inputsOf(), { due: true }, "update"],
    ["the record ended otherwise than the output says", stateOf(), inputsOf(), { state: "paused" }, "update"],
    ["there are new credentials to store", stateOf(), inputsOf({}, { connection: {} }), {}, "update"],
    ["there is drift, to warn of", stateOf({ drifted: 1 }), inputsOf(), {}, "none"],
    ["there is drift, to restart", stateOf({ ...onDrift, drifted: 1 }), onDrift, {}, "update"],
    ["the record moves", stateOf(), inputsOf({ recordNamespace: "ops" }), {}, "replace"],
    ["the default is spelt out", stateOf(), inputsOf({ recordNamespace: "kube-system" }), {}, "update"],
  ])("when %s", async (_, state, inputs, record, change) => {
    sdk.inspectRestart.mockResolvedValue({ clusterUid: "here", due: false, state: "complete", ...record });
    expect(await restart.diff(state, inputs, context)).toBe(change);
  });
});

describe("another cluster behind the same kubeconfig", () => {
  beforeEach(() => void sdk.inspectRestart.mockResolvedValue({ clusterUid: "elsewhere", due: true }));

  test("is refused by diff, update and refresh", async () => {
    const refusal = /another cluster[^]*pulumi up --replace urn:pulumi:dev::shop::Restart::mesh/;
    await expect(restart.diff(stateOf(), inputsOf(), context)).rejects.toThrow(refusal);
    await expect(restart.update(stateOf(), inputsOf(), context)).rejects.toThrow(refusal);
    await expect(restart.read(stateOf(), context)).rejects.toThrow(refusal);
    expect(sdk.runRestart).not.toHaveBeenCalled();
  });

  test("is left untouched by delete", async () => {
    await restart.delete(stateOf(), context);
    expect(sdk.forgetRestart).not.toHaveBeenCalled();
    expect(said("warn")).toContain("left behind");
  });
});

describe("a run", () => {
  test("that does nothing keeps the last report", async () => {
    sdk.runRestart.mockResolvedValue(reportOf("complete", [workload("cart", "current")], { idle: true }));
    expect((await restart.update(stateOf(), inputsOf({ soak: "1s" }), context)).report).toEqual(finished);
  });

  test("stores 200 workloads of any fleet, failures and skips first, and counts all", async () => {
    const workloads = Array.from({ length: 5000 }, (_, index) => workload(`app-${index}`, "restarted"));
    workloads.push(workload("bare", "skipped"), workload("broken", "failed"));
    sdk.runRestart.mockResolvedValue(reportOf("halted", workloads));

    const failure = await restart.create(inputsOf(), context).catch((error) => error);

    expect(failure).toBeInstanceOf(PartialFailure);
    const { report } = failure.outputs;
    expect(report).toMatchObject({ truncated: true, counts: { restarted: 5000, skipped: 1, failed: 1 } });
    expect(report.workloads).toHaveLength(200);
    expect(report.workloads.slice(0, 3).map(({ name }) => name)).toEqual(["broken", "bare", "app-0"]);
  });

  test("that halts gives commands that a shell takes as they stand", async () => {
    sdk.runRestart.mockResolvedValue(reportOf("halted", [workload("cart", "failed", { rolledBack: true })]));
    await expect(restart.create(inputsOf({}, { name: "shop/dev/it's $HOME" }), context)).rejects.toThrow(
      String.raw`retry shop/Deployment/cart --run 'shop/dev/it'\''s $HOME'`,
    );
  });

  test("sends its figures at most every two seconds, and every milestone", async () => {
    vi.useFakeTimers();
    sdk.runRestart.mockImplementation(({ onProgress }) => {
      for (let done = 0; done < 500; done++) {
        onProgress({ done, total: 500, message: done % 250 === 0 ? `Milestone ${done}` : undefined });
        vi.advanceTimersByTime(10);
      }
      return Promise.resolve(finished);
    });
    await restart.create(inputsOf(), context);
    expect(vi.getTimerCount()).toBe(0);
    vi.useRealTimers();

    expect(log.status.mock.calls.flat()).toEqual(["0 of 500 done", "199 of 500 done", "399 of 500 done"]);
    expect(said("info")).toMatch(/^Milestone 0\nMilestone 250\nThe restart is complete/);
  });
});

test("a provider that only renders YAML reaches no cluster", async () => {
  const inputs = inputsOf({}, { connection: RENDER_ONLY });
  await restart.preview!(inputs, context);
  const state = { ...inputs, ...(await restart.create(inputs, context)) };
  expect(await restart.diff(state, inputs, context)).toBe("none");
  await restart.read(state, context);
  await restart.delete(state, context);

  expect(state.report.state).toBe("planned");
  for (const call of Object.values(sdk)) expect(call).not.toHaveBeenCalled();
});

test("a delete that cannot reach the cluster names the way out", async () => {
  sdk.inspectRestart.mockRejectedValue(new Error("Cannot reach the API server."));
  await expect(restart.delete(stateOf(), context)).rejects.toThrow(/Cannot reach[^]*pulumi state delete urn:/);
});

describe("after a halt", () => {
  const halted = reportOf("halted", [workload("cart", "failed")], { reason: "workload-failed" });

  test("whileHalted makes each later update fail, with the way out", async () => {
    sdk.inspectRestart.mockResolvedValue({ clusterUid: "here", due: false, state: "halted" });
    sdk.runRestart.mockResolvedValue({ ...halted, idle: true });
    const [lenient, strict] = [inputsOf(), inputsOf({ whileHalted: "fail" })];
    expect(await restart.diff(stateOf({ report: halted }), lenient, context)).toBe("none");
    const state = stateOf({ ...strict, report: halted });
    expect(await restart.diff(state, strict, context)).toBe("update");
    await expect(restart.update(state, strict, context)).rejects.toThrow(
      /still halted[^]*restarts nothing and fails[^]*resume/,
    );
  });
});

test("a preview supposes that a wave which the update runs will complete, and says so", async () => {
  sdk.planRestart.mockResolvedValue(reportOf("planned", [workload("cart", "planned")]));
  await restart.preview!(inputsOf({ after: [UNKNOWN, { state: "complete" }] }), context);
  expect(sdk.planRestart.mock.calls[0][0].after).toEqual([{ state: "complete" }]);
  expect(said("info")).toContain("assumes that it completes");
});
