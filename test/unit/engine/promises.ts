/** The promises, as checks of the simulation's own record. Each excuse is for what a run could not know or prevent. */

import { expect } from "vitest";
import { STAMP_ANNOTATION } from "../../../sdk/model/names.ts";
import { isInjected, isServing, START } from "../../simulation/index.ts";
import { isLive, isUnreachable, workloadOf } from "../../simulation/pods.ts";
import { OPT_OUT } from "../../simulation/webhook.ts";
import { keyOf } from "./kinds.ts";
import type { Claim, History } from "./pipeline.ts";
import { isAccident } from "./scenarios.ts";
import { hasReceipts, POD_TIMEOUT_MS, type World } from "./world.ts";

/** The longest watch lag, and a few requests: the run cannot know of anything sooner. */
export const REACTION_MS = 3000;
/** How often an open gate is read. */
const GATE_MS = 5000;
const HOUR = 3_600_000;

const isByTheProduct = ({ cause }) => cause === "evict" || cause === "delete";
const isByTheChange = ({ cause }) => cause === "crash" || cause === "change";
const createdAt = (pod) => Date.parse(pod.metadata.creationTimestamp) + 1000;
const placedAt = (pod) => Date.parse(pod.status.startTime) + 1000;
const of = (key: string) => (incident) => incident.workload === key;

/** When something other than the change took a workload's pods or their readiness. */
function accidentsOf({ sim: { witness }, landed }: History, key: string) {
  const incidents = [...witness.removals, ...witness.relapses, ...witness.failedStarts].filter(
    ({ cause }) => cause === "accident" || cause === "dependency" || cause === "preemption",
  );
  return [...incidents.filter(of(key)), ...landed.filter(({ hit }) => hit.includes(key))].map(({ at }) => at);
}

/** Neither edited by its owner nor hit by an accident. */
const undisturbed = (history: History) =>
  history.workloads.filter(({ edit, key }) => !edit && accidentsOf(history, key).length === 0);

/** The workloads that the product has called failed, in a report or, before a kill, in an Event. */
export function failedWorkloads({ sim, reports }: History) {
  const events = sim.store.all("Event").filter(({ reason }) => reason === "RestartFailed");
  const reported = reports.flatMap(({ workloads }) => workloads).filter(({ outcome }) => outcome === "failed");
  return [...events.map(({ involvedObject }) => involvedObject), ...reported].map(keyOf);
}

// No step takes a budget below its minimum or a workload to zero, takes a pod that cannot come back, or loses data.

/** A soaking pod is not counted on, so only one that fails after its workload's soak can take anything down. */
const failsLate = ({ harm }) => harm?.afterSoaks > 1 || Boolean(harm?.only && harm.afterSoaks);

/** Whether something other than the run had a hand in a loss among these workloads, and the run could not have known. */
function isExcused(history: History, loss, among) {
  const reach = isByTheProduct(loss) ? REACTION_MS : Infinity;
  const isRecent = (time) => time <= loss.at && loss.at - time < reach;
  const relapses = ({ key }) => history.sim.witness.relapses.filter(of(key)).map(({ at }) => at);
  return among.some(
    (workload) =>
      (workload.edit && isRecent(START + workload.edit.at)) ||
      accidentsOf(history, workload.key).some(isRecent) ||
      (failsLate(workload) && relapses(workload).some(isRecent)),
  );
}

export function expectNoHarmBySteps(history: History) {
  const { sim, workloads, kind, landed } = history;
  const { breaches, outages, removals, writes, lapses } = sim.witness;
  if (!kind.replacesPods) {
    // Without a trial, only enforcing a policy shows what it breaks. Its steps must do nothing else to a workload.
    const toWorkloads = writes.filter((write) => !/^(KubeArmor.*Policy|ConfigMap|Lease|Event)$/.test(write.kind));
    expect(toWorkloads, "writes of a rollout to workloads").toEqual([]);
    return expect(lapses, "pods under neither the old rules nor the new").toEqual([]);
  }
  const workloadBy = (wanted: string) => workloads.find(({ key }) => key === wanted);
  const under = (budget) => workloads.filter(({ key, group }) => key === budget || `${group}/${group}` === budget);
  const broken = breaches.filter((breach) => !isExcused(history, breach, under(breach.budget)));
  expect(broken, "steps that broke a budget").toEqual([]);
  const down = outages.filter(
    (outage) =>
      !workloadBy(outage.workload).allowDowntime && !isExcused(history, outage, [workloadBy(outage.workload)]),
  );
  expect(down, "outages").toEqual([]);

  // The pods of a lost node preempt whatever a run does.
  const lostAt = landed.find(({ fault }) => fault.what === "a lost node")?.at ?? Infinity;
  const displacedAt = Math.min(lostAt, landed.find(({ fault }) => fault.what === "vanishing pods")?.at ?? Infinity);
  const preempted = removals.filter(({ cause, at }) => cause === "preemption" && at < displacedAt);
  expect(preempted, "preemptions").toEqual([]);

  const vanished = landed.find(({ fault }) => fault.what === "vanishing pods");
  const isBarred = ({ workload, at }) =>
    vanished?.hit.includes(workload) && at > vanished.at + REACTION_MS && at < vanished.at + vanished.fault.forMs;
  const taken = removals.filter((each) => isByTheProduct(each) && each.wasServing && !each.wasInjected);
  const wasShort = ({ workload, at }) =>
    sim.witness.levels(workload, at - REACTION_MS, at - 1).every(({ serving, wanted }) => serving < wanted);
  expect(taken.filter(isBarred).filter(wasShort), "pods taken that could not come back").toEqual([]);
  const withData = [...sim.witness.starts.keys()].filter((key) => workloadBy(key).keepsData);
  expect(withData, "workloads whose data was lost").toEqual([]);
}

// A change is complete, and a stage has passed, only if it is in force and all that it touched is as well as before.

export function expectClaimsToBeTrue(history: History) {
  const failed = failedWorkloads(history);
  for (const claim of history.claims) {
    const touched = history.workloads.filter(({ key }) => claim.touched.includes(key) && !failed.includes(key));
    // A restart lets go of a workload whose pods have become those of its owner's rollout.
    const isLetGo = ({ edit }) => history.kind.replacesPods && edit?.what === "redeploy" && START + edit.at < claim.at;
    for (const workload of touched.filter((each) => !isLetGo(each))) {
      const subject = `${workload.key}, at "${claim.what}" after ${claim.at - START} ms`;
      // No rule reaches a pod that the webhook missed.
      const isReached = (pod) => history.kind.replacesPods || isInjected(pod);
      const pods = claim.pods.filter((pod) => isLive(pod) && workloadOf(pod) === workload.key && isReached(pod));
      if (!isLeftAsSick(history, claim, workload, pods)) expectAsWellAsBefore(history, claim, workload, subject);
      expectAgentsUp(history, claim, pods, subject);
      if (!history.kind.replacesPods) {
        expectBaked(history, claim, pods, subject);
        expectNewPodsToStart(history, claim, workload, subject);
      }
    }
  }
}

/** An accident hit only pods that the restart had not replaced, it has all of its pods, and the report calls it unhealthy. */
function isLeftAsSick(history: History, { at }: Claim, { key }, pods: any[]) {
  const { kind, sim, reports } = history;
  const isReported = reports.some(({ workloads }) =>
    workloads.some((each) => keyOf(each) === key && each.reason === "unhealthy"),
  );
  const isFull = sim.witness.levels(key, at, at).every(({ wanted }) => pods.length >= wanted);
  const wasHit = accidentsOf(history, key).length > 0;
  return kind.replacesPods && wasHit && isReported && isFull && pods.filter(isInjected).every(isServing);
}

function expectAsWellAsBefore({ sim: { witness } }: History, { at, nodes }: Claim, workload, subject: string) {
  const { key, shape, edit, startMs, stopMs } = workload;
  const startedAt = witness.starts.get(key)!;
  // A pod in a crash loop is Ready now and then, and is not well for that.
  const shaky = new Set(witness.relapses.filter((each) => of(key)(each) && each.at < startedAt).map(({ pod }) => pod));
  const before = witness.levels(key, startedAt - REACTION_MS, startedAt - 1).map(({ serving }) => serving - shaky.size);
  const wanted = witness.levels(key, startedAt - REACTION_MS, at).map((level) => level.wanted);
  // A DaemonSet can have no pod on a node that is down.
  const spared = shape.kind === "DaemonSet" ? nodes.filter(isUnreachable).length : 0;
  // Once a bake has ended, the run does not wait for each further pod of an owner's rollout.
  const oneTurn = edit?.what === "redeploy" ? stopMs + startMs : 0;
  const lately = witness.levels(key, at - REACTION_MS - oneTurn, at).map(({ serving }) => serving);
  expect(Math.max(...lately), `Ready pods of ${subject}`).toBeGreaterThanOrEqual(
    Math.min(...before, ...wanted) - spared,
  );
}

function expectAgentsUp({ sim: { witness } }: History, { at }: Claim, pods: any[], subject: string) {
  const nodes = pods
    .filter((pod) => isServing(pod) && createdAt(pod) < at - REACTION_MS)
    .map(({ spec }) => spec.nodeName);
  const silent = witness.silences.filter(
    ({ node, from, until }) => nodes.includes(node) && from < at - REACTION_MS && until > at,
  );
  expect(silent, `silent agents of ${subject}`).toEqual([]);
}

/** Each pod that was there had the rules for a whole bake. */
function expectBaked(history: History, { at }: Claim, pods: any[], subject: string) {
  const { bakeMs, runs } = history;
  const { witness } = history.sim;
  // Without receipts, an agent that fails as the rules are written, and is back between runs, seems to have had them.
  const slippedBy = (pod) =>
    !hasReceipts(history) &&
    witness.silences.some(
      ({ node, from, until }) =>
        node === pod.spec.nodeName &&
        Math.abs(from - witness.starts.get(workloadOf(pod))!) < REACTION_MS &&
        runs.some((run) => run.until > from && run.until < until),
    );
  for (const pod of pods.filter((each) => isServing(each) && !slippedBy(each))) {
    const enforcedAt = witness.enforcedAt(pod);
    if (placedAt(pod) > Math.min(enforcedAt, at) - REACTION_MS) continue;
    expect(at - enforcedAt, `time in force for ${subject}`).toBeGreaterThan(bakeMs - REACTION_MS);
  }
}

/** No pod that came in a bake is kept from starting. Nobody can tell that of a template that was never seen to work. */
function expectNewPodsToStart(
  { sim: { witness }, bakeMs }: History,
  { at, pods }: Claim,
  { key, edit },
  subject: string,
) {
  const startedAt = witness.starts.get(key)!;
  const wasRollingOut = edit?.what === "redeploy" && START + edit.at < startedAt;
  if (wasRollingOut || witness.levels(key, startedAt).some(({ serving }) => serving === 0)) return;
  const bakeEnd = Math.max(...witness.starts.values().filter((startedAt) => startedAt < at)) + bakeMs;
  const waiting = pods
    .filter(
      (pod) => isLive(pod) && !isServing(pod) && workloadOf(pod) === key && createdAt(pod) > startedAt + REACTION_MS,
    )
    .map(({ metadata }) => metadata.name);
  const stuck = witness.failedStarts.filter(
    (start) => isByTheChange(start) && start.at < bakeEnd - REACTION_MS && waiting.includes(start.pod),
  );
  expect(stuck, `pods that cannot start, of ${subject}`).toEqual([]);
}

/** Two hours on, what is called complete or restarted is still whole, under the change, and well. */
export function expectSuccessToLast(history: History) {
  const { sim, kind, landed, runs, scenario } = history;
  const last = runs.at(-1)!.report;
  // A pause cuts the watch short, and the run then claims nothing.
  const wasCutShort = landed.some(({ fault }) => fault.what === "a pause" || fault.what === "maxDuration");
  if (!last || (last.state !== "complete" && wasCutShort)) return;
  const isClaimed = (key: string) => {
    if (!kind.replacesPods) return last.state === "complete" && sim.witness.starts.has(key);
    const { outcome } = last.workloads.find((workload) => keyOf(workload) === key) ?? {};
    // What an earlier part of the run restarted is current.
    return outcome === "restarted" || (outcome === "current" && sim.pods(key).length > 0);
  };
  for (const { key, replicas, shape } of undisturbed(history).filter(({ key }) => isClaimed(key))) {
    const pods = sim.pods(key);
    expect(pods.length, `pods of ${key}`).toBe(shape.kind === "DaemonSet" ? scenario.nodes : replicas);
    expect(
      pods.every((pod) => kind.holds(sim, pod)),
      `${key} is under the change`,
    ).toBe(true);
    expect(pods.every(isServing) && !sim.witness.relapses.some(of(key)), `${key} is still well`).toBe(true);
  }
}

// A failure past maxFailures stops the change whenever it shows, under whichever run, and what did the harm is undone.

/** The first time from `at` on at which a run was there for long enough to look. */
export function firstLook({ runs }: History, at: number) {
  const run = runs.find(({ from, until, report }) => !report?.idle && Math.max(from, at) + REACTION_MS < until);
  return run ? Math.max(run.from, at) : Infinity;
}

/** When the change's harm to a workload was there to be seen. */
function harmShowsAt(history: History, workload, isUndisturbed: boolean) {
  const { witness } = history.sim;
  const { key, harm, edit } = workload;
  const relapsedAt = witness.relapses.filter(isByTheChange).find(of(key))?.at;
  if (isUndisturbed) {
    const neverStarts = history.kind.replacesPods && harm?.fate && !harm.only;
    return relapsedAt ?? (neverStarts ? (witness.injected.get(key) ?? Infinity) + POD_TIMEOUT_MS : Infinity);
  }
  // An edit or an accident can take the harmed pod away before any run has seen it, or make it look sick already.
  const seenAt = firstLook(history, relapsedAt ?? Infinity) + REACTION_MS;
  const disturbances = [...accidentsOf(history, key), ...(edit ? [START + edit.at] : [])];
  return seenAt < Math.min(...disturbances) ? relapsedAt! : Infinity;
}

/** When a bystander that was well fell sick, by a change to a workload that stayed as the change had left it. */
function bystanderShowsAt(history: History, { key, provider, edit, dependency }) {
  const { witness } = history.sim;
  // Nothing ties a bystander's trouble to a change but its timing, so a spell that passes for a whole soak proves nothing.
  if (dependency?.symptom === "crashes" && dependency.afterSoaks > 0.5) return Infinity;
  const first = witness.relapses.find(of(key));
  // A rollout answers only for the workloads that its rules have reached.
  if (!history.kind.replacesPods && (witness.starts.get(key) ?? Infinity) > (first?.at ?? 0)) return Infinity;
  const isClear = !edit && provider && undisturbed(history).includes(provider) && first?.cause === "dependency";
  const hadAccident = history.landed.some(({ hit }) => hit.includes(key));
  return isClear && !hadAccident && firstLook(history, first.at) < Infinity ? first.at : Infinity;
}

export function expectFailuresToStopTheChange(history: History) {
  const { sim, workloads, kind, scenario, reports } = history;
  const { maxFailures } = kind.tolerance(scenario);
  const sound = undisturbed(history);
  const times = workloads.map((workload) => harmShowsAt(history, workload, sound.includes(workload)));
  // Several bystanders may count as one failure, which is that of their suspect.
  const bystanders = maxFailures === 0 ? workloads.map((workload) => bystanderShowsAt(history, workload)) : [];
  const lastStraw = [...times, ...bystanders].sort((a, b) => a - b)[maxFailures] ?? Infinity;
  if (lastStraw === Infinity) return;
  expect(
    reports.map(({ state }) => state),
    "states after a failure",
  ).not.toContain("complete");
  const late = [...sim.witness.starts].filter(([, at]) => at > lastStraw + REACTION_MS);
  expect(late, "starts after the halt").toEqual([]);
}

/** Two hours on, no harm that a run had the time to see goes on. */
export function expectHarmUndone(history: History) {
  const { sim, workloads, kind, scenario, runs } = history;
  if (!kind.tolerance(scenario).rollback || !runs.at(-1)!.report) return;
  const sound = undisturbed(history);
  const harmed = workloads.filter(
    (each) => firstLook(history, harmShowsAt(history, each, sound.includes(each))) < Infinity,
  );
  if (!kind.replacesPods && harmed.length > 0) {
    const held = sim.store.all("Pod").filter((pod) => sim.witness.isUnderNewRules(pod));
    expect(held.map(workloadOf), "workloads left under a policy that did harm").toEqual([]);
  }
  // An agent that stays down cannot unload a rule.
  const silent = kind.replacesPods ? [] : sim.witness.silences.filter(({ until }) => until === Infinity);
  const isOutOfReach = ({ key }) =>
    sim
      .pods(key)
      .some(({ spec }) => sim.agents.isStalled(spec.nodeName) || silent.some(({ node }) => node === spec.nodeName));
  for (const { key, replicas, shape } of harmed.filter((each) => sound.includes(each) && !isOutOfReach(each))) {
    const isRecent = ({ at }) => at > sim.clock.now() - HOUR;
    const pods = sim.pods(key);
    // After the loss of a node, a Deployment's extra pod may find no room.
    const isWhole = pods.every(isServing) || (shape.kind === "Deployment" && pods.filter(isServing).length >= replicas);
    const isWell = isWhole && !sim.witness.relapses.filter(of(key)).some(isRecent);
    expect(isWell || cannotBeUndone(history, key), `the harm to ${key} is undone`).toBe(true);
  }
}

/** Some rollbacks would themselves break a budget or cause an outage. The report must then say that harm is left. */
function cannotBeUndone({ reports }: History, key: string) {
  const workload = reports.at(-1)!.workloads.find((each) => keyOf(each) === key);
  return workload?.outcome === "failed" && !workload.rolledBack;
}

// A run does what its preview listed, and no more.

export function expectOnlyWhatWasPlanned({ sim, kind, runs, workloads, landed }: History, planned: string[]) {
  const firstStart = Math.min(...sim.witness.starts.values());
  // A policy reaches whatever pods there are when it is written.
  const plannedAt = kind.replacesPods ? START + 1000 : Math.max(...sim.witness.starts.values());
  // What changes before a run has planned, or between two runs, is in the next preview.
  const isSameCluster =
    runs.length === 1 &&
    workloads.every(({ edit }) => !edit || START + edit.at > plannedAt) &&
    landed.every(({ at }) => at > firstStart);
  if (isSameCluster) expect(planned, "the plan").toEqual(expect.arrayContaining([...sim.witness.starts.keys()]));
}

/** Nothing fails, nobody edits a workload, and no gate or lack of room can hold the run for good. */
export const isPlain = ({ workloads, landed, scenario: { webhookDiesAtMs, gateClosed, spareCpu } }: History) =>
  workloads.every(({ harm, edit, dependency }) => !harm && !edit && !dependency) &&
  landed.every(({ fault }) => !isAccident(fault)) &&
  webhookDiesAtMs === undefined &&
  spareCpu === undefined &&
  gateClosed?.forMs !== Infinity;

export function expectAllThatWasPlanned(
  { sim, kind, workloads, reports, runs }: History,
  { planned, report: plan }: any,
) {
  expect(reports.at(-1)!.state).toBe("complete");
  const holds = workloads.map(({ key }) => [key, sim.pods(key).map((pod) => kind.holds(sim, pod))]);
  expect(holds, "pods under the change").toEqual(
    workloads.map(({ key }) => [key, sim.pods(key).map(() => planned.includes(key))]),
  );
  // A killed run gives no report of what it did.
  if (!plan || runs.some(({ wasKilled }) => wasKilled)) return;
  const methods = (all, outcome) =>
    all
      .flatMap((report) => report.workloads)
      .filter((workload) => workload.outcome === outcome)
      .map(({ name, method }) => `${name} by ${method}`);
  expect(methods(reports, "restarted").sort()).toEqual(methods([plan], "planned").sort());
}

// The next run goes on from what it finds: it forgets no halt, and replaces no pod that the change made.

export async function expectHaltToStand(history: History) {
  const { sim, kind, runs } = history;
  const { report, through } = runs.at(-1)!;
  if (report?.state !== "halted") return;
  const started = [...sim.witness.starts];
  const again = await kind.run(history, { through }, {});
  expect(again, "the run after a halt").toMatchObject({ state: "halted", reason: report.reason });
  expect([...sim.witness.starts], "starts of the run after a halt").toEqual(started);
}

/** A surge that a closed gate has had undone is rolled back too. */
export function expectNoPodReplacedTwice(history: History) {
  const { sim, workloads, scenario, reports } = history;
  if (scenario.gateClosed?.forMs === Infinity) return;
  const failed = failedWorkloads(history);
  const sound = undisturbed(history);
  // Silent agents and sick bystanders close the run's own gates.
  const wasGated =
    reports.some(({ reason }) => reason === "gate-closed") ||
    sim.witness.silences.some(({ from, until }) => until - from > POD_TIMEOUT_MS);
  // A successor whose node is lost before it is Ready is tried once more.
  const isStranded = ({ node, wasServing }) => !wasServing && node && isUnreachable(sim.get("Node", node));
  const again = workloads
    .filter(({ key, edit }) => !edit && !failed.includes(key))
    .flatMap((workload) =>
      sim.witness.removals
        .filter((removal) => removal.wasNew && removal.workload === workload.key && removal.cause !== "preemption")
        // After an accident a controller makes, and removes, pods of its own accord.
        .filter(
          (removal) => (sound.includes(workload) && !wasGated) || (isByTheProduct(removal) && removal.wasInjected),
        ),
    );
  expect(
    again.filter((removal) => !isStranded(removal)),
    "pods that the run made, and replaced",
  ).toEqual([]);
}

/** Each workload's spec, less the stamp and the opt-out, which are all that a run may leave. */
export function specsOf({ sim, workloads }: World) {
  const skipped = [STAMP_ANNOTATION, OPT_OUT.label];
  const without = (key, value) => {
    const isLeftOver = key === "annotations" && Object.keys(value).every((name) => skipped.includes(name));
    return skipped.includes(key) || isLeftOver ? undefined : value;
  };
  return workloads
    .filter(({ edit }) => !edit)
    .map(({ shape, key }) => JSON.parse(JSON.stringify(sim.get(shape.kind, key).spec, without)));
}

/** A rollback that cannot finish keeps a workload's strategy held, and says so. */
export function expectSpecsRestored(history: History, specs) {
  const { sim, kind, scenario, reports } = history;
  const keepsFields = JSON.stringify([reports, sim.store.all("ConfigMap")]).includes("restores its strategy");
  if (kind.tolerance(scenario).rollback && !keepsFields) expect(specsOf(history), "specs").toEqual(specs);
}

// The pace is kept.

/** A failed workload's pod may be down for good, and a Recreate takes all of its pods at once whatever the limit. */
export function expectLimitsKept(history: History) {
  const { sim, scenario } = history;
  const { workloads: most, rampTo = 0, pods } = scenario.restart.concurrency;
  const failed = failedWorkloads(history);
  const isSuspect = ({ key }) =>
    failed.includes(key) && !isPlain(history) && undisturbed(history).length < history.workloads.length;
  const sound = undisturbed(history).filter((workload) => !workload.harm && !isSuspect(workload));
  const peak = (counted) => sim.witness.peak((key) => counted.some((workload) => workload.key === key));
  if (scenario.webhookDiesAtMs !== undefined) return;
  expect(peak(sound).workloads, "workloads in flight").toBeLessThanOrEqual(Math.max(most, rampTo));
  const oversized = ({ shape, stopFirst, replicas }) =>
    (stopFirst || shape.spec.strategy?.type === "Recreate") && replicas > pods;
  expect(peak(sound.filter((workload) => !oversized(workload))).pods, "pods in flight").toBeLessThanOrEqual(pods);
}

export function expectStopsKept(history: History) {
  const { sim, scenario, runs, landed } = history;
  const { gateClosed, windowMinutes } = scenario;
  const expectNone = (from: number, until: number, what: string) =>
    expect(
      [...sim.witness.starts].filter(([, at]) => at > from && at < until),
      what,
    ).toEqual([]);
  if (windowMinutes)
    expectNone(START + windowMinutes * 60_000 + REACTION_MS, START + 1_800_000, "starts outside the windows");
  for (const { from, until, maxDurationMs = Infinity } of runs) {
    expectNone(from + maxDurationMs + REACTION_MS, until, "starts past maxDuration");
  }
  // An approval lifts a pause too.
  const approvedAt = landed.find(({ fault }) => fault.what === "through")?.at ?? Infinity;
  for (const { fault, at } of landed.filter((each) => each.fault.what === "a pause")) {
    expectNone(at + REACTION_MS, Math.min(at + fault.forMs, approvedAt), "starts during a pause");
  }
  if (!gateClosed) return;
  const [from, until] = [START + gateClosed.at + GATE_MS, START + gateClosed.at + gateClosed.forMs];
  expectNone(from, until, "starts behind a closed gate");
  const evicted = sim.witness.removals.filter(
    ({ cause, wasNew, at }) => cause === "evict" && !wasNew && at > from && at < until,
  );
  expect(evicted, "evictions behind a closed gate").toEqual([]);
}
