/** A whole run: it takes its lease, opens its record, watches the cluster, and goes through its stages. */
import { isRoutine, type Fleet } from "../../fleet/fleet.ts";
import { trackNodes } from "../../fleet/node-states.ts";
import { isTerminating } from "../../fleet/pod.ts";
import { watchFleet } from "../../fleet/snapshot.ts";
import { topUidOf } from "../../fleet/workload.ts";
import { argument } from "../../model/argument-names.ts";
import { RESOURCES, type ObjectRef } from "../../model/cluster.ts";
import { SECOND } from "../../model/duration.ts";
import { CannotStartError, messageOf } from "../../model/errors.ts";
import type { ConfigMap } from "../../model/kubernetes.ts";
import type { Stop } from "../../model/reasons.ts";
import type { Report } from "../../model/report.ts";
import { ownCommand } from "../../model/wording.ts";
import type { Change, Work } from "../change.ts";
import { decide, isDue, nextRecord, type Decision } from "../record/decision.ts";
import { Lease } from "../record/lease.ts";
import type { RunRecord, StoredRun } from "../record/record.ts";
import { readRun, recordRef, requestsOf } from "../record/store.ts";
import { RecordWriter } from "../record/writer.ts";
import { buildReport } from "../report.ts";
import { runStages } from "../stages.ts";
import type { PacedRun, Run, Session } from "./context.ts";
import { Gates } from "./gates.ts";
import { ProgressReporter } from "./progress.ts";
import { Stops } from "./stops.ts";
import { nodeSubject, stoppingSubject, THE_RUN, Waiters } from "./waiters.ts";

export interface Launch<R extends RunRecord> {
  change: Change<R>;
  lease: ObjectRef;
  /** The report of a run that turns out not to be due, or is stopped while it waits for the lease. */
  unstarted(stop?: Stop): Promise<Report>;
  /** `earlier` is the record as the last run left it. */
  work(session: Session<R>, earlier?: R): Work;
}

type Parts = Pick<Session, "waiters" | "stops" | "progress">;

/** Resolves with a halted report when something fails in mid-run, and rejects only when nothing could start. */
export async function runChange<R extends RunRecord>(caller: Run, launch: Launch<R>): Promise<Report> {
  const { change } = launch;
  const run = { ...caller, pace: change.pace };
  const { cluster, clock, name, pace } = run;
  const waiters = new Waiters(clock);
  const parts = { waiters, stops: new Stops(run, waiters), progress: new ProgressReporter(run.onProgress) };
  const cleanUp = [() => waiters.fail(new Error("The run has ended."))];
  let lease: Lease | undefined;
  let work: Work | undefined;
  try {
    const howToStop = `Ctrl-C may not reach it; to stop it safely, run ${ownCommand(name, "pause")}.`;
    parts.progress.say(`Starting run ${name}. ${howToStop}`);
    lease = await takeLease({ ...run, ...parts }, launch.lease);
    if (!lease) return await launch.unstarted(parts.stops.current);
    // Whoever held the lease may have done this very run.
    const stored = await readRun(cluster, recordRef(name, pace.recordNamespace), change.format);
    const decision = decide(stored, change);
    if (!isDue(stored, decision)) return await launch.unstarted();
    const fenced = { ...run, ...parts, cluster: lease.fence() };
    const session = await startWatches(fenced, { stored, decision, change }, cleanUp);
    work = launch.work(session, stored?.record);
    const { workloads, ...head } = await runStages(session, work, decision);
    return buildReport(head, change.stageNames, workloads, session.record.view.failed);
  } finally {
    for (const step of cleanUp) step();
    await work?.release?.();
    await lease?.release();
  }
}

/** Undefined if the run is stopped while it waits. Losing the lease later fails every waiter. */
export async function takeLease(run: Run & Parts, ref: ObjectRef): Promise<Lease | undefined> {
  const { progress, stops, waiters } = run;
  const lease = new Lease(run, ref, waiters.fail);
  let announced: string | undefined;
  const held = await lease.acquire((holder) => {
    if (holder !== announced) progress.say(`Waiting for the cluster's lease, which is held by ${holder}.`);
    announced = holder;
    return stops.current === undefined;
  });
  return held ? lease : undefined;
}

async function startWatches<R extends RunRecord>(
  run: PacedRun & Parts,
  { stored, decision, change }: { stored?: StoredRun<R>; decision: Decision; change: Change<R> },
  cleanUp: (() => void)[],
): Promise<Session<R>> {
  const { cluster, clock, name, pace, waiters, stops } = run;
  const ref = recordRef(name, pace.recordNamespace);
  const serverTime = await cluster.serverTime();
  const serverOffset = serverTime - clock.now();
  // Creation times are in whole seconds. From the next one on, every pod is surely younger than the run.
  const next = nextRecord(stored, decision, { name, change, now: new Date(serverTime + SECOND).toISOString() });
  const record = new RecordWriter(run, {
    ...pastOf(stored, decision),
    ref,
    record: next,
    exists: Boolean(stored),
    serverTime,
  });
  cleanUp.push(() => record.close());
  const fleet = await watchFleet(cluster, cleanUp, waiters.fail);
  wakeOnChanges(fleet, waiters);

  if (typeof decision === "string") await answerRequests(record, stored);
  const set = (configMap: ConfigMap): void => stops.setPausedByHand(requestsOf(configMap).pause);
  const query = { namespace: ref.namespace, fieldSelector: `metadata.name=${ref.name}` };
  cleanUp.push(await cluster.watch(RESOURCES.ConfigMap, query, { set, delete: () => undefined, fail: waiters.fail }));
  return {
    ...run,
    fleet,
    record,
    gates: new Gates(run),
    serverNow: () => clock.now() + serverOffset,
    nodeState: trackNodes(fleet, clock),
  };
}

/** Whoever lifts a halt accepts the workloads as they are by then, so the baselines are taken anew. */
function pastOf<R extends RunRecord>(
  stored: StoredRun<R> | undefined,
  decision: Decision,
): Pick<StoredRun<R>, "history" | "baselines"> {
  if (!stored || decision === "begin") return { history: { ended: [], samples: [] } };
  const isLifted =
    decision === "go-on" && stored.record.state === "halted" && stored.record.reason === "workload-failed";
  return { history: stored.history, baselines: isLifted ? undefined : stored.baselines };
}

function wakeOnChanges(fleet: Fleet, waiters: Waiters): void {
  fleet.subscribe((kind, object, previous) => {
    const uid = topUidOf(fleet, kind, object);
    if (kind === "Node") waiters.wake(THE_RUN, nodeSubject(object.metadata.name));
    else if (kind === "Pod" && previous && isTerminating(previous)) waiters.wake(stoppingSubject(uid));
    else if (isRoutine(kind, object, previous)) waiters.wakeSoon(uid);
    else waiters.wake(kind === "Namespace" ? THE_RUN : uid);
  });
}

async function answerRequests(record: RecordWriter, stored: StoredRun | undefined): Promise<void> {
  const { pause, resume, retry } = stored?.requests ?? {};
  const answered = Object.entries({ pause, resume, retry: retry?.length }).filter(([, asked]) => asked);
  await record.saveAnswering(...answered.map(([key]) => key)).catch((error: unknown) => {
    throw new CannotStartError(
      `The run record cannot be stored; check ${argument("recordNamespace")}. ${messageOf(error)}`,
    );
  });
}
