/** The judge of a workload's health, with what a policy's rollout excuses. */

import { describe, expect, test } from "vitest";
import { startWatch, takeBaseline } from "../../../sdk/fleet/health/baseline.ts";
import { judge } from "../../../sdk/fleet/health/judge.ts";
import { hasAnotherCause } from "../../../sdk/fleet/health/symptoms.ts";

const NOW = Date.parse("2026-01-01T12:00:00Z");
const TIMEOUT = 600_000;

const READY = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
const UNREADY = { conditions: [{ type: "Ready", status: "False" }] };
const restarted = (reason, restartCount = 1) => ({
  containerStatuses: [{ name: "app", restartCount, lastState: { terminated: { reason, exitCode: 1 } } }],
});
const LOOPING = { ...UNREADY, ...restarted("Error", 5) };

const pod = (name, status = {}, { metadata = {}, spec = {} } = {}) => {
  const creationTimestamp = new Date(NOW + (name.startsWith("new") ? 0 : -60_000)).toISOString();
  return {
    metadata: { name, uid: name, namespace: "shop", creationTimestamp, ...metadata },
    spec: { nodeName: `node-${name}`, containers: [{ name: "app" }], ...spec },
    status: { ...READY, ...status },
  };
};

/** `look` gives the verdict on these pods, as its health and its reason. */
function watching(first, { kind = "Deployment", allowsBlips = false, ...rest } = {}) {
  const workloadOf = (allPods, replicas = first.length): any => ({
    ...{ key: "shop/web", namespace: "shop", kind, apiVersion: "apps/v1", replicaSets: [], controller: {} },
    template: { spec: { containers: [{ name: "app" }] } },
    pods: allPods.filter(
      ({ metadata, status }) => !metadata.deletionTimestamp && !/Failed|Succeeded/.test(status.phase),
    ),
    ...{ allPods, replicas, ...rest },
  });
  const baseline = takeBaseline(workloadOf(first), NOW);
  let now = NOW;
  let blips: string[] = [];
  let watch = startWatch(baseline, first, { now, serverNow: now });
  const look = (pods, { after = 1000, replicas = undefined, down = [] as string[] } = {}) => {
    now += after;
    const isNodeUp = (name) => !down.includes(name);
    const nodeState = (name) => (isNodeUp(name) ? "steady" : "leaving");
    const conditions = { now, serverNow: now, podTimeout: TIMEOUT, nodeState, isNodeUp, excuses: hasAnotherCause };
    const judgement = judge(watch, workloadOf(pods, replicas), { ...conditions, allowsBlips } as any);
    const verdict: any = judgement.verdict;
    [watch, blips] = [judgement.watch, judgement.blips.map(({ metadata }) => metadata.name)];
    return [verdict.health, verdict.reason ?? verdict.harm?.reason].filter(Boolean).join(": ");
  };
  /** Another process, which has only the baseline. */
  const recall = (pods) => {
    watch = startWatch(JSON.parse(JSON.stringify(baseline)), pods, { now, serverNow: now });
    return look(pods);
  };
  return { look, recall, blips: () => blips };
}

const [a, b] = [pod("a"), pod("b")];

test("a pod that has been starting for longer does not hide another's blip", () => {
  const { look, blips } = watching([a, b], { allowsBlips: true });
  const starting = pod("new", UNREADY);
  expect([look([a, b, starting]), blips()]).toEqual(["unknown: starting", []]);
  expect([look([pod("a", UNREADY), b, starting]), blips()]).toEqual(["unknown: starting", ["a"]]);
  expect([look([a, b, starting]), blips()]).toEqual(["unknown: starting", []]);
});

test.each([
  ["nothing", [a], "well", "well"],
  ["a restart", [pod("a", restarted("Error"))], "harmed: crashed", "well"],
  ["lost readiness", [pod("a", UNREADY)], "harmed: lost-readiness", "harmed: lost-readiness"],
  ["a new pod that crashes", [a, pod("new", LOOPING)], "harmed: crashed", "harmed: crashed"],
  ["a new pod that is starting", [a, pod("new", UNREADY)], "unknown: starting", "harmed: not-ready"],
  ["a further pod with no node", [a, pod("new", UNREADY, { spec: { nodeName: undefined } })], "well", "well"],
  ["a pod that vanishes", [], "unknown: short", "harmed: pods-lost"],
  [
    "a pod that is being deleted",
    [pod("a", {}, { metadata: { deletionTimestamp: "now" } })],
    "unknown: short",
    "harmed: pods-lost",
  ],
  [
    "running out of memory",
    [pod("a", { ...UNREADY, ...restarted("OOMKilled") })],
    "unknown: recovering",
    "harmed: pods-lost",
  ],
  [
    "an eviction",
    [pod("a", { ...UNREADY, phase: "Failed", reason: "Evicted" })],
    "unknown: short",
    "harmed: pods-lost",
  ],
])("%s is judged at once, and again if it lasts", (_, pods, atOnce, later) => {
  const { look } = watching([a]);
  expect([look(pods), look(pods, { after: TIMEOUT })]).toEqual([atOnce, later]);
});

test("a workload is well once a successor is Ready, or it is scaled down", () => {
  const { look } = watching([a, b]);
  expect([look([a]), look([a, pod("new")]), look([a], { replicas: 1 })]).toEqual(["unknown: short", "well", "well"]);
});

test("a custom resource's size cannot be read, so a pod that it loses is missed", () => {
  const { look } = watching([a, b], { kind: "Cluster", controller: undefined });
  expect(look([a], { replicas: 1 })).toBe("unknown: short");
});

test("a slow rolling update is not harm while its pods keep turning Ready", () => {
  const { look } = watching([a, b, pod("c")]);
  const verdicts = ["new-1", "new-2", "new-3"].map((name) => look([a, pod(name)], { after: TIMEOUT - 1 }));
  expect(new Set(verdicts)).toEqual(new Set(["unknown: short"]));
});

test("a job may end, but not crash", () => {
  const job = () => watching([a], { kind: "Job", controller: undefined });
  expect(job().look([pod("a", UNREADY)])).toBe("well");
  expect(job().look([pod("a", { ...UNREADY, phase: "Succeeded" })])).toBe("well");
  expect(job().look([pod("a", LOOPING)])).toBe("harmed: crashed");
});

test("having run out of memory once does not excuse a later loss of readiness", () => {
  const { look } = watching([a]);
  const once = pod("a", restarted("OOMKilled"));
  expect([look([once]), look([once])].at(-1)).toBe("well");
  expect(look([pod("a", { ...UNREADY, ...restarted("OOMKilled") })])).toBe("harmed: lost-readiness");
});

describe("a pod on a node that is down", () => {
  test.each([a, pod("a", UNREADY)])("is neither harm nor Ready", (lost) => {
    expect(watching([a]).look([lost], { down: ["node-a"] })).toBe("unknown: short");
  });

  test("is not owed by a DaemonSet", () => {
    const { look } = watching([a, b], { kind: "DaemonSet" });
    expect(look([pod("a", UNREADY), b], { down: ["node-a"] })).toBe("well");
  });
});

describe("a workload with one pod failing already", () => {
  const failing = pod("b", LOOPING);

  test("is well while that pod, or its successor, goes on failing", () => {
    const { look } = watching([a, failing]);
    expect([look([a, failing]), look([a, pod("new", LOOPING)], { after: TIMEOUT })]).toEqual(["well", "well"]);
  });

  test("is harmed when another fails too", () => {
    expect(watching([a, failing]).look([pod("a", LOOPING), failing])).toBe("harmed: crashed");
  });
});

test.each([
  ["a pod that is failing", [a], [pod("a", LOOPING)], "harmed: crashed"],
  ["a crash that is over", [a], [pod("a", restarted("Error"))], "harmed: crashed"],
  ["a crash from before the baseline", [pod("a", restarted("Error"))], [pod("a", restarted("Error"))], "well"],
  ["a pod that lost its readiness", [a], [pod("a", UNREADY)], "harmed: lost-readiness"],
  ["a pod that is only starting", [a], [a, pod("new", UNREADY)], "unknown: starting"],
  ["a pod that is gone", [a, b], [a], "unknown: short"],
  ["a pod that was failing before", [pod("a", LOOPING)], [pod("a", LOOPING)], "well"],
  ["the last good pod failing", [a, pod("b", LOOPING)], [pod("a", LOOPING), pod("b", LOOPING)], "unknown: recovering"],
])("from a stored baseline, %s is judged for what it is", (_, before, now, verdict) => {
  expect(watching(before).recall(now)).toBe(verdict);
});
