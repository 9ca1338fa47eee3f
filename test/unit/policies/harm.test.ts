import { expect, test } from "vitest";
import { slimPod } from "../../../sdk/fleet/slim.ts";
import { HarmWatch } from "../../../sdk/policies/rollout/harm.ts";
import { fleetOf } from "./fixtures.ts";

const UNREADY = { conditions: [{ type: "Ready", status: "False" }] };
const restarted = (reason: string) => ({
  containerStatuses: [{ name: "app", restartCount: 1, lastState: { terminated: { reason, exitCode: 1 } } }],
});

function scene() {
  const fleet = fleetOf({ "shop/web": {} });
  const pod = fleet.get("Pod", "shop/web")!;
  const change = (status: object, metadata = {}) =>
    fleet.set(
      "Pod",
      slimPod({ ...pod, metadata: { ...pod.metadata, ...metadata }, status: { ...pod.status, ...status } }),
    );
  const watch = (unwell: string[] = []) =>
    new HarmWatch(fleet, ({ metadata }) => metadata.namespace === "shop", unwell);
  return { fleet, change, watch };
}

test.each([
  ["a restart", restarted("Error"), {}, "crashed"],
  ["lost readiness", UNREADY, {}, "is no longer Ready"],
  ["the crash of a new pod", { ...UNREADY, ...restarted("Error") }, { uid: "new" }, "crashed"],
  ["a new pod that is starting", UNREADY, { uid: "new" }, undefined],
  ["running out of memory", { ...UNREADY, ...restarted("OOMKilled") }, {}, undefined],
  ["a pod that is being deleted", UNREADY, { deletionTimestamp: "now" }, undefined],
  ["a job that is done", { ...UNREADY, phase: "Succeeded" }, {}, undefined],
  ["an eviction", { ...UNREADY, phase: "Failed", reason: "Evicted" }, {}, undefined],
])("%s is judged for what it is", (_, status, metadata, symptom) => {
  const { change, watch } = scene();
  const harm = watch();
  change(status, metadata);
  expect(harm.first?.detail).toBe(symptom && `Pod web of shop/Pod/web ${symptom}.`);
});

test("a pod that broke while nobody watched is found, unless its workload was unwell before", () => {
  const { change, watch } = scene();
  change({ ...UNREADY, ...restarted("Error") });
  expect([watch().first?.podUid, watch(["shop/Pod/web"]).first]).toEqual(["shop/web", undefined]);
});

test.each([
  ["is only starting is no harm", "10:00:00", undefined],
  ["lost its readiness meanwhile is", "10:05:00", "shop/web"],
])("when a rollout goes on, a pod that %s", (_, unreadySince, harmed) => {
  const { change, watch } = scene();
  change({
    conditions: [{ type: "Ready", status: "False", lastTransitionTime: `2026-01-01T${unreadySince}Z` }],
    startTime: "2026-01-01T10:00:00Z",
  });
  expect(watch().first?.podUid).toBe(harmed);
});

test("having run out of memory once does not excuse a later loss of readiness", () => {
  const { change, watch } = scene();
  change(restarted("OOMKilled"));
  const harm = watch();
  change({ ...UNREADY, ...restarted("OOMKilled") });
  expect(harm.first?.detail).toMatch(/no longer Ready/);
});

test("a node that goes down is not the policy's doing", () => {
  const { fleet, change, watch } = scene();
  const harm = watch();
  fleet.set("Node", { ...fleet.node("bpf")!, status: UNREADY });
  change(UNREADY);
  expect(harm.first).toBeUndefined();
});
