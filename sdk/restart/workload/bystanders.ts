/** Harm that shows in pods which the run did not make, and the restart that it points at. */
import { isReady } from "../../fleet/pod.ts";
import { workloadUidOf, type Workload } from "../../fleet/workload.ts";
import { quotedArgument } from "../../model/argument-names.ts";
import { formatDuration, milliseconds } from "../../model/duration.ts";
import { listSome } from "../../model/wording.ts";
import type { LiveRun } from "../context.ts";
import { Preemptions } from "../preemptions.ts";
import { Sickness, type SickWorkload } from "../sickness.ts";
import type { Driver } from "./driver.ts";
import { activityOf, isOld, uidOf, type Failure, type State } from "./machine/state.ts";
import type { Restarts } from "./restarts.ts";

/** Goes on until the run ends. While it is in doubt about a workload, no step is taken. */
export function watchBystanders(run: LiveRun, restarts: Restarts, isInScope: (workload: Workload) => boolean): void {
  const sickness = new Sickness(
    run,
    (workload) => workload.kind !== "Job" && isInScope(workload),
    (pod) => restarts.driverOf(workloadUidOf(run.fleet, pod))?.state.histories.has(uidOf(pod)) === true,
  );
  const preemptions = new Preemptions(run);
  // The restarts that came before a spell cannot change once it has begun, so they are found once.
  const known = new Map<string, { since: number; drivers: Driver[] }>();
  const suspectsIn = ({ workload, since }: SickWorkload): Driver[] => {
    const last = known.get(workload.uid);
    const drivers = last?.since === since ? last.drivers : suspects(run, restarts, workload, since);
    known.set(workload.uid, { since, drivers });
    return drivers.filter(({ state }) => !broughtNoPod(state));
  };

  run.gates.closeWhile(() => {
    const doubted = sickness.sick().find((each) => !each.flapping && isOpenToSuspicion(suspectsIn(each)[0]));
    return doubted && `${doubted.workload.key} was well when the run began, and is not now`;
  });
  let wereSick = new Set<string>();
  void run.waiters
    .until((wait) => {
      const sick = sickness.sick();
      const areSick = new Set(sick.map(({ workload }) => workload.uid));
      for (const uid of wereSick.difference(areSick)) sickness.retakeBaseline(uid);
      wereSick = areSick;
      for (const each of sick) wait.until(blame(each, suspectsIn(each), { sickness, now: wait.now }));
      wait.until(sickness.nextChange());
      haltOnPreemption(run, restarts, preemptions);
    })
    .catch((error: Error) => run.stops.fail(error));
  restarts.onFailure((state, failure) => passBlame(run, restarts, state, failure));
}

const lastChange = ({ changed, lastReadyAt }: State): number => Math.max(changed?.lastAt ?? -Infinity, lastReadyAt);

/** A scale-down can take the first new pod away and leave the workload whole, and then no pod is on its way. */
function isAway(state: State): boolean {
  const { pods, replicas } = state.workload;
  return activityOf(state) === "awaiting-first-pod" && (pods.length < replicas || !pods.every(isReady));
}

/** As when a killed run had only noted its turn, or its owner scaled it to zero. It must not shield the next suspect. */
function broughtNoPod(state: State): boolean {
  return state.phase === "done" && !state.entry.harm && state.histories.size === 0;
}

function isOpenToSuspicion(driver: Driver | undefined): driver is Driver {
  return driver !== undefined && driver.state.phase !== "done" && !driver.state.entry.harm;
}

/** The restarts that came shortly before `since`, likeliest first: its own, those that it names, its neighbours, the latest. */
function suspects({ policy }: LiveRun, restarts: Restarts, victim: Workload, since: number): Driver[] {
  const template = JSON.stringify(victim.template?.spec.containers ?? []);
  const words = new Set(template.split(/[^a-z0-9-]+/));
  const nearness = ({ workload }: State): number =>
    workload.uid === victim.uid
      ? 4
      : 2 * Number(words.has(workload.name)) + Number(workload.namespace === victim.namespace);
  const isRecent = ({ state }: Driver): boolean =>
    (state.changed?.firstAt ?? Infinity) <= since && since - lastChange(state) < milliseconds(policy.podTimeout);
  const lastBefore = (state: State): number =>
    lastChange(state) <= since ? lastChange(state) : (state.changed?.firstAt ?? 0);
  return [...restarts.drivers()]
    .filter(isRecent)
    .sort((a, b) => nearness(b.state) - nearness(a.state) || lastBefore(b.state) - lastBefore(a.state));
}

/** Fails the likeliest suspect once the sickness has persisted. Returns when to look again. */
function blame(
  sick: SickWorkload,
  [first, ...others]: Driver[],
  { sickness, now }: { sickness: Sickness; now: number },
): number {
  // Nothing of the run's came before it, or what did has failed already.
  if (!isOpenToSuspicion(first) || first.state.reported) return Infinity;
  sickness.noteOnset(sick);
  // A workload that may be down is expected to be missed until its pod is back.
  if (isAway(first.state) && first.state.workload.uid !== sick.workload.uid) return Infinity;
  const persistsAt = Math.max(sick.since, first.state.lastReadyAt) + sick.threshold;
  if (!sick.recurs && !(sick.isDown && now >= persistsAt)) return persistsAt;
  const how = sick.recurs ? "again and again" : `for ${formatDuration(now - sick.since)}`;
  first.suspect(
    dependentFailure(
      first,
      `${sick.workload.key} was well when the run began, but its pod ${sick.pod.metadata.name} has been failing ${how}`,
      others,
    ),
  );
  sickness.dismiss(sick.workload.uid);
  return Infinity;
}

function dependentFailure({ state }: Driver, symptom: string, others: Driver[]): Parameters<Driver["suspect"]>[0] {
  const also =
    others.length > 0
      ? ` Also replaced shortly before: ${listSome(others.map((each) => each.state.workload.key))}.`
      : "";
  const detail = `${symptom}, since the pods of ${state.workload.key} were replaced, which is therefore the suspect.${also}`;
  return { reason: "dependent-failed", detail, blamed: true };
}

/** A workload that relapsed after its turn, and did no better without injection, may depend on one that came after it. */
function passBlame(run: LiveRun, restarts: Restarts, { workload, changed }: State, failure: Failure): void {
  if (!failure.blameless || !changed) return;
  const [first, ...others] = suspects(run, restarts, workload, failure.failedAt).filter(
    ({ state }) => state.workload.uid !== workload.uid && (state.changed?.firstAt ?? 0) > changed.lastAt,
  );
  if (isOpenToSuspicion(first))
    first.suspect(dependentFailure(first, `${workload.key} has been failing, with injection and without`, others));
}

/** The plan rules preemption out, so one that happens shows that the plan cannot be trusted. */
function haltOnPreemption({ stops, record }: LiveRun, restarts: Restarts, preemptions: Preemptions): void {
  if (!preemptions.any() || stops.current?.state === "halted") return;
  for (const { state } of restarts.active()) {
    const pods = state.workload.pods.filter((pod) => !isOld(state, pod) && !isReady(pod));
    const victim = pods.map((pod) => preemptions.victimOf(pod)).find((each) => each !== undefined);
    if (victim === undefined) continue;
    const detail = `A new pod of ${state.workload.key} preempted ${victim}. Make room on the nodes, or add the workload to ${quotedArgument("exclude")}.`;
    stops.add({ state: "halted", reason: "preempted", detail });
    // No failure in the record would tell the next run of this, should this one be killed.
    record.setState({ state: "halted", reason: "preempted", detail });
    void record.save().catch(() => undefined);
    return;
  }
}
