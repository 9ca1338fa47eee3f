/** Takes up the workloads that earlier parts of a run left in flight or under watch. Their phases follow from their pods. */
import { milliseconds, SECOND } from "../../model/duration.ts";
import { matchesWorkload, parseWorkloadKey } from "../../model/glob.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { plural } from "../../model/wording.ts";
import { finalBake } from "../../engine/pace.ts";
import { isLive, isReady, restartCount } from "../../fleet/pod.ts";
import { allWorkloads, findWorkload, type Workload } from "../../fleet/workload.ts";
import { readyTransition, type PodHistory } from "../../fleet/health/pod-history.ts";
import type { LiveRun } from "../context.ts";
import { Ramp } from "../../engine/live/ramp.ts";
import type { Ending, Entry } from "../record.ts";
import { Editor } from "./editor.ts";
import { claimAll } from "./machine/rollout.ts";
import { initialState, uidOf, untouched, type State } from "./machine/state.ts";
import { fail } from "./machine/transition.ts";
import type { Pace } from "./observer.ts";
import { reportOf, type Restarts } from "./restarts.ts";
import { stampOf, templateDigest } from "./template.ts";

const NO_LIMITS = { workloads: Infinity, pods: Infinity, podsPerNode: Infinity };

export async function resumeRestarts(run: LiveRun, restarts: Restarts): Promise<void> {
  const { fleet, record, cluster, progress } = run;
  const inFlight = Object.entries(record.view.inFlight);
  if (inFlight.length > 0)
    progress.say(`Settling ${plural(inFlight.length, "workload")} that an unfinished run left in flight.`);
  for (const [key, entry] of inFlight.filter(([, { uid }]) => !findWorkload(fleet, uid))) {
    await new Editor(cluster, { ...parseWorkloadKey(key), uid: entry.uid }).restore(entry.fields);
    record.setInFlight(key, undefined);
  }
  for (const [key, entry] of inFlight) {
    const workload = findWorkload(fleet, entry.uid);
    if (!workload) continue;
    void restarts.start({ run, pace: paceOf(run, entry.stage) }, stateInFlight(run, workload, entry)).then((state) => {
      const report = reportOf(state);
      if (report) restarts.setResult(key, report);
    });
  }
  for (const [workload, ending] of stillWatched(
    run,
    inFlight.map(([key]) => key),
  )) {
    void restarts.start({ run, pace: paceOf(run, ending.stage) }, stateWatching(run, workload, ending));
  }
}

function paceOf({ policy }: LiveRun, name: string): Pace {
  const soak = milliseconds(policy.stages?.find((stage) => stage.name === name)?.soak ?? policy.soak);
  return { name, soak, bake: finalBake(policy, name), ramp: new Ramp(NO_LIMITS, 0) };
}

function stateInFlight({ clock }: LiveRun, workload: Workload, entry: Entry): State {
  const now = clock.now();
  const changed = { firstAt: now, lastAt: now };
  const state = { ...initialState(workload, entry, now), recorded: true, resumed: true, changed };
  if (entry.harm) return fail(state, entry.harm, now).state;
  return state.phase === "evicting" ? state : { ...claimAll(state, workload), held: true };
}

/** A workload that has since been redeployed or excluded is no longer this run's to roll back. */
function stillWatched({ fleet, record, policy }: LiveRun, inFlight: string[]): [Workload, Ending][] {
  const last = new Map(record.endings.map((ending) => [ending.workload, ending]));
  if (last.size === 0) return [];
  return allWorkloads(fleet).flatMap((workload) => {
    const ending = last.get(workload.key);
    const template = ending?.watch?.template;
    if (!ending || template === undefined || inFlight.includes(workload.key)) return [];
    const isOurs =
      templateDigest(workload.template, policy).startsWith(template) && !matchesWorkload(policy.exclude, workload);
    return isOurs ? [[workload, ending]] : [];
  });
}

function stateWatching({ injector, policy, record }: LiveRun, workload: Workload, ending: Ending): State {
  const { stage, method, pods: count, span: [startedAt, endedAt] = [0, 0] } = ending;
  const pods = workload.pods.filter((pod) => isLive(pod) && injector.standing(pod) === "current");
  const ours = new Set(pods.map(uidOf));
  const entry = {
    uid: workload.uid,
    stage,
    method,
    startedAt,
    pods: count,
    replicas: workload.replicas,
    oldPods: workload.allPods.map(uidOf).filter((uid) => !ours.has(uid)),
    template: templateDigest(workload.template, policy),
    stamp: method === "evict" ? undefined : stampOf(workload.controller),
    fields: [],
  };
  const at = record.timeOf(endedAt);
  return {
    ...untouched(workload, entry),
    phase: "watching",
    histories: historiesSince(at, pods, {
      serverTime: Date.parse(record.view.startedAt) + endedAt * SECOND,
      restarts: ending.watch?.restarts ?? Infinity,
    }),
    changed: { firstAt: record.timeOf(startedAt), lastAt: at },
    outcome: { outcome: "planned" },
  };
}

/** The pods as they were at `since`. More restarts than there were then tell of a crash that nobody was there to see. */
function historiesSince(
  since: number,
  pods: Workload["pods"],
  then: { serverTime: number; restarts: number },
): Map<string, PodHistory> {
  const crashed = pods.reduce((sum, pod) => sum + restartCount(pod), 0) > then.restarts;
  // A turn ends only once its pods are Ready. Creation times are in whole seconds, and so is the run's start.
  const wasReady = ({ metadata }: Pod): boolean =>
    Date.parse(metadata.creationTimestamp ?? "") < then.serverTime - SECOND;
  return new Map(
    pods
      .filter((pod) => isReady(pod) || restartCount(pod) > 0 || wasReady(pod))
      .map((pod) => {
        const ready = { since, transition: readyTransition(pod), restarts: crashed ? 0 : restartCount(pod) };
        return [uidOf(pod), { firstSeenAt: since, ready }];
      }),
  );
}
