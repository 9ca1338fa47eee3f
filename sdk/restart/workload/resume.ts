/** Takes up the workloads that earlier parts of a run left in flight or under watch. */
import { Ramp } from "../../engine/live/ramp.ts";
import { finalBake } from "../../engine/pace.ts";
import { startWatch } from "../../fleet/health/baseline.ts";
import { isLive } from "../../fleet/pod.ts";
import { allWorkloads, findWorkload, type Workload } from "../../fleet/workload.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import { matchesWorkload, parseWorkloadKey } from "../../model/glob.ts";
import { plural } from "../../model/wording.ts";
import type { LiveRun } from "../context.ts";
import type { Ending, Entry } from "../record.ts";
import { Editor } from "./editor.ts";
import { claimAll } from "./machine/rollout.ts";
import { initialState, uidOf, untouched, type State } from "./machine/state.ts";
import { fail } from "./machine/transition.ts";
import type { StagePace } from "./observer.ts";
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

function paceOf({ policy }: LiveRun, name: string): StagePace {
  const soak = milliseconds(policy.stages?.find((stage) => stage.name === name)?.soak ?? policy.soak);
  return { name, soak, bake: finalBake(policy, name), ramp: new Ramp(NO_LIMITS, 0) };
}

function stateInFlight({ clock, record }: LiveRun, workload: Workload, entry: Entry): State {
  const now = clock.now();
  const changed = { firstAt: Math.min(now, record.timeOf(entry.startedAt)), lastAt: now };
  const state = { ...initialState(workload, entry, now), recorded: true, resumed: true, changed };
  if (entry.harm) return fail(state, entry.harm, now).state;
  return state.phase === "evicting" ? state : { ...claimAll(state, workload), held: true };
}

/** A workload that has since been redeployed or excluded is no longer this run's to roll back. */
function stillWatched({ fleet, record, policy }: LiveRun, inFlight: string[]): [Workload, Ending][] {
  const last = new Map(record.endings.map((ending) => [ending.workload, ending]));
  if (last.size === 0) return [];
  const present = allWorkloads(fleet);
  const keys = new Set(present.map(({ key }) => key));
  const podless = [...last.values()].flatMap(({ workload: key, watch }): Workload[] => {
    const nothing = { replicas: 0, replicaSets: [], pods: [], allPods: [] };
    return watch?.owner && !keys.has(key) ? [{ key, ...parseWorkloadKey(key), ...watch.owner, ...nothing }] : [];
  });
  return [...present, ...podless].flatMap((workload) => {
    const ending = last.get(workload.key);
    const template = ending?.watch?.template;
    if (!ending || template === undefined || inFlight.includes(workload.key)) return [];
    const isOurs =
      templateDigest(workload.template, policy).startsWith(template) && !matchesWorkload(policy.exclude, workload);
    return isOurs ? [[workload, ending]] : [];
  });
}

function stateWatching(run: LiveRun, workload: Workload, ending: Ending): State {
  const { injector, policy, record } = run;
  const { stage, method, pods: count, span: [startedAt, endedAt] = [0, 0] } = ending;
  const pods = workload.pods.filter((pod) => isLive(pod) && injector.statusOf(pod) === "current");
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
  // Releases up to 0.2.0 stored no count of Ready pods. Each pod that the turn replaced was one.
  const { ready = count, restarts = Infinity } = ending.watch ?? {};
  const baseline = { at: Date.parse(record.view.startedAt) + endedAt * SECOND, ready, restarts };
  return {
    ...untouched(workload, entry),
    ...startWatch(baseline, pods, { now: at, serverNow: run.serverNow() }),
    phase: "watching",
    changed: { firstAt: record.timeOf(startedAt), lastAt: at },
    outcome: { outcome: "planned" },
  };
}
