/** The promises, as checks of the simulation's own record. */

import { expect } from "vitest";
import { STAMP_ANNOTATION } from "../../../sdk/model/names.ts";
import { isInjected, isServing } from "../../simulation/index.ts";
import { OPT_OUT } from "../../simulation/webhook.ts";
import { POD_TIMEOUT_MS } from "./scenarios.ts";

/** The longest watch lag, and a few requests: the run cannot know of anything sooner. */
const REACTION_MS = 3000;

export function expectNoHarm({ sim: { witness }, workloads }) {
  expect(
    witness.breaches.filter(({ cause }) => cause !== "crash"),
    "steps that broke a budget",
  ).toEqual([]);
  const mayGoDown = workloads.filter(({ allowDowntime }) => allowDowntime).map(({ key }) => key);
  expect(
    witness.outages.filter(({ workload }) => !mayGoDown.includes(workload)),
    "outages",
  ).toEqual([]);
}

/** A soaking pod is not counted on, so only one that crashes after its workload's soak can take a budget down. */
export function expectSoaksToBeSafe({ sim: { witness }, workloads }) {
  const mayCrashLater = workloads.filter(({ harm }) => harm?.onlyOn && harm.fate.crashAt);
  if (mayCrashLater.length === 0) expect(witness.breaches, "crashes that broke a budget").toEqual([]);
}

export function expectRestartedToBeTrue({ sim, workloads }, report) {
  for (const { name, key, harm, replicas, shape } of workloads) {
    const { outcome } = report.workloads.find((workload) => workload.name === name) ?? {};
    const pods = sim.pods(key);
    // What an earlier, killed run restarted is current.
    if (outcome !== "restarted" && (outcome !== "current" || pods.length === 0)) continue;
    expect(pods.length, `pods of ${key}`).toBe(shape.kind === "DaemonSet" ? sim.store.all("Node").length : replicas);
    expect(pods.every(isInjected), `${key} is injected`).toBe(true);
    // Only the first pod soaks, so one on a bad node may crash when the workload is long done.
    const wasReady = (pod) => sim.witness.arrivals.some((arrival) => arrival.pod === pod.metadata.name);
    expect(pods.every(harm?.fate.crashAt ? wasReady : isServing), `${key} is Ready`).toBe(true);
    expect(harm && !harm.onlyOn, `${key} was bound to fail`).toBeFalsy();
  }
}

export function expectFailuresToStopTheFleet({ sim: { witness }, workloads, policy }, report) {
  const knownToHaveFailed = workloads
    .filter(({ harm, key }) => harm && !harm.onlyOn && witness.injected.has(key))
    .map(({ key }) => witness.crashes.get(key) ?? witness.injected.get(key) + POD_TIMEOUT_MS)
    .sort((a, b) => a - b);
  const lastStraw = knownToHaveFailed[policy.maxFailures];
  if (lastStraw === undefined) return;
  expect(report.state).toBe("halted");
  expect(
    [...witness.starts].filter(([, at]) => at > lastStraw + REACTION_MS),
    "starts after the halt",
  ).toEqual([]);
}

/** A failed workload's pod may be down for good, and a Recreate takes all of its pods at once whatever the limit. */
export function expectLimitsKept({ sim: { witness }, workloads, policy }) {
  const sound = workloads.filter(({ harm }) => !harm);
  const peak = (counted) => witness.peak((key) => counted.some((workload) => workload.key === key));
  expect(peak(sound).workloads).toBeLessThanOrEqual(policy.concurrency.workloads);
  const oversized = ({ shape, replicas }) =>
    shape.spec.strategy?.type === "Recreate" && replicas > policy.concurrency.pods;
  expect(peak(sound.filter((workload) => !oversized(workload))).pods).toBeLessThanOrEqual(policy.concurrency.pods);
}

export function expectNoPodReplacedTwice({ sim: { witness } }, report) {
  const failed = report.workloads.filter(({ outcome }) => outcome === "failed").map(({ name }) => `apps/${name}`);
  const again = witness.removals.filter(({ wasNew, workload }) => wasNew && !failed.includes(workload));
  expect(again, "pods that the run made, and replaced").toEqual([]);
}

/** Each workload's spec, less the stamp and the opt-out, which are all that a run may leave. */
export function specsOf({ sim, workloads }) {
  const skipped = [STAMP_ANNOTATION, OPT_OUT.label];
  const without = (key, value) => {
    const isLeftOver = key === "annotations" && Object.keys(value).every((name) => skipped.includes(name));
    return skipped.includes(key) || isLeftOver ? undefined : value;
  };
  return workloads.map(({ shape, key }) => JSON.parse(JSON.stringify(sim.get(shape.kind, key).spec, without)));
}
