/** The promises, as checks of the simulation's own record. */

import { expect } from "vitest";
import { STAMP_ANNOTATION } from "../../../sdk/model/names.ts";
import { isInjected, isServing, START } from "../../simulation/index.ts";
import { OPT_OUT } from "../../simulation/webhook.ts";
import { POD_TIMEOUT_MS } from "./scenarios.ts";

/** The longest watch lag, and a few requests: the run cannot know of anything sooner. */
const REACTION_MS = 3000;
/** How often an open gate is read. */
const GATE_MS = 5000;

export const undisturbed = (workloads) => workloads.filter(({ change }) => !change);

/** A soaking pod is not counted on, so only one that crashes after its workload's soak can take anything down. */
const crashesLate = ({ harm }) => harm?.fate.crashAt > 1 || Boolean(harm?.only && harm.fate.crashAt);

/** Whether something other than the run had a hand in a loss among these workloads, and the run could not have known. */
function isExcused({ sim: { witness } }, { at, cause }, among) {
  const reach = cause === "evict" || cause === "delete" ? REACTION_MS : Infinity;
  const isRecent = (time) => time <= at && at - time < reach;
  return among.some(
    (workload) =>
      (workload.change && isRecent(START + workload.change.at)) ||
      (crashesLate(workload) && witness.relapses.some((each) => each.workload === workload.key && isRecent(each.at))),
  );
}

/** No budget goes below its minimum, and no workload to zero Ready pods without consent. */
export function expectNoHarm(world) {
  const { sim, workloads } = world;
  const under = (budget) => workloads.filter(({ key, group }) => key === budget || `apps/${group}` === budget);
  const breaches = sim.witness.breaches.filter((breach) => !isExcused(world, breach, under(breach.budget)));
  expect(breaches, "steps that broke a budget").toEqual([]);
  const outages = sim.witness.outages.filter((outage) => {
    const workload = workloads.find(({ key }) => key === outage.workload);
    return !workload.allowDowntime && !isExcused(world, outage, [workload]);
  });
  expect(outages, "outages").toEqual([]);
  expect(
    sim.witness.removals.filter(({ cause }) => cause === "preemption"),
    "preemptions",
  ).toEqual([]);
}

/** It lets two hours pass, in which what is called restarted must stay well. */
export function expectRestartedToBeTrue({ sim, workloads, scenario }, reports) {
  sim.clock.advance(2 * 3_600_000);
  const last = reports.at(-1);
  // A pause cuts the watch short, and the run then claims nothing.
  if (!last || (last.state !== "complete" && scenario.paused)) return;
  for (const { name, key, replicas, shape } of undisturbed(workloads)) {
    const { outcome } = last.workloads.find((workload) => workload.name === name) ?? {};
    const pods = sim.pods(key);
    // What an earlier part of the run restarted is current.
    if (outcome !== "restarted" && (outcome !== "current" || pods.length === 0)) continue;
    expect(pods.length, `pods of ${key}`).toBe(shape.kind === "DaemonSet" ? sim.store.all("Node").length : replicas);
    expect(pods.every(isInjected), `${key} is injected`).toBe(true);
    expect(pods.every(isServing) && !sim.witness.crashes.has(key), `${key} is still well`).toBe(true);
  }
}

export function expectFailuresToStopTheFleet({ sim: { witness }, workloads, policy }, reports) {
  const knownToHaveFailed = undisturbed(workloads)
    .filter(
      ({ harm, key }) =>
        harm && (witness.crashes.has(key) || (!harm.only && !harm.fate.crashAt && witness.injected.has(key))),
    )
    .map(({ key }) => witness.crashes.get(key) ?? witness.injected.get(key) + POD_TIMEOUT_MS)
    .sort((a, b) => a - b);
  const lastStraw = knownToHaveFailed[policy.maxFailures];
  if (lastStraw === undefined) return;
  expect(reports.map(({ state }) => state)).not.toContain("complete");
  const late = [...witness.starts].filter(([, at]) => at > lastStraw + REACTION_MS);
  expect(late, "starts after the halt").toEqual([]);
}

export function expectOnlyWhatWasPlanned({ sim: { witness } }, plan) {
  const planned = plan.workloads.filter(({ outcome }) => outcome === "planned").map(({ name }) => `apps/${name}`);
  expect(planned, "the plan").toEqual(expect.arrayContaining([...witness.starts.keys()]));
}

/** A surge that a closed gate has had undone is rolled back too. */
export function expectNoPodReplacedTwice({ sim, workloads, scenario }) {
  if (scenario.gateClosed?.forMs === Infinity) return;
  const failed = sim.store
    .all("Event")
    .filter(({ reason }) => reason === "RestartFailed")
    .map((event) => event.involvedObject.name);
  const sound = undisturbed(workloads)
    .filter(({ name }) => !failed.includes(name))
    .map(({ key }) => key);
  const again = sim.witness.removals.filter(({ wasNew, workload }) => wasNew && sound.includes(workload));
  expect(again, "pods that the run made, and replaced").toEqual([]);
}

/** A failed workload's pod may be down for good, and a Recreate takes all of its pods at once whatever the limit. */
export function expectLimitsKept({ sim: { witness }, workloads, policy, scenario }) {
  const { workloads: most, rampTo = 0, pods } = policy.concurrency;
  const sound = undisturbed(workloads).filter(({ harm }) => !harm);
  const peak = (counted) => witness.peak((key) => counted.some((workload) => workload.key === key));
  if (scenario.webhookDiesAtMs !== undefined) return;
  expect(peak(sound).workloads).toBeLessThanOrEqual(Math.max(most, rampTo));
  const oversized = ({ shape, stopFirst, replicas }) =>
    (stopFirst || shape.spec.strategy?.type === "Recreate") && replicas > pods;
  expect(peak(sound.filter((workload) => !oversized(workload))).pods).toBeLessThanOrEqual(pods);
}

export function expectGatesAndWindowsKept({ sim: { witness }, scenario: { gateClosed, windowMinutes } }) {
  const startedIn = (from, until) => [...witness.starts].filter(([, at]) => at > START + from && at < START + until);
  if (windowMinutes)
    expect(startedIn(windowMinutes * 60_000 + REACTION_MS, 1_800_000), "starts outside the windows").toEqual([]);
  if (!gateClosed) return;
  const [from, until] = [gateClosed.at + GATE_MS, gateClosed.at + gateClosed.forMs];
  expect(startedIn(from, until), "starts behind a closed gate").toEqual([]);
  const evicted = witness.removals.filter(
    ({ cause, wasNew, at }) => cause === "evict" && !wasNew && at > START + from && at < START + until,
  );
  expect(evicted, "evictions behind a closed gate").toEqual([]);
}

/** Each workload's spec, less the stamp and the opt-out, which are all that a run may leave. */
export function specsOf({ sim, workloads }) {
  const skipped = [STAMP_ANNOTATION, OPT_OUT.label];
  const without = (key, value) => {
    const isLeftOver = key === "annotations" && Object.keys(value).every((name) => skipped.includes(name));
    return skipped.includes(key) || isLeftOver ? undefined : value;
  };
  return undisturbed(workloads).map(({ shape, key }) =>
    JSON.parse(JSON.stringify(sim.get(shape.kind, key).spec, without)),
  );
}
