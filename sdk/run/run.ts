/** A whole run: decide whether one is due, take the lease, and leave the record saying how it ended. */
import { injectorFor } from "../injectors/index.ts";
import { sleep } from "../model/clock.ts";
import { RESOURCES } from "../model/cluster.ts";
import { SECOND } from "../model/duration.ts";
import { CannotStartError, messageOf } from "../model/errors.ts";
import type { ConfigMap } from "../model/kubernetes.ts";
import type { Report } from "../model/report.ts";
import { ownCommand } from "../model/wording.ts";
import { topUidOf } from "../plan/workload.ts";
import { Brake } from "./live/brake.ts";
import type { LiveRun, Run } from "./live/context.ts";
import { Course } from "./course.ts";
import { decide, isDue, nextRecord, type Decision } from "./record/decision.ts";
import { forecast } from "./forecast.ts";
import { Journal } from "./record/journal.ts";
import { Lease } from "./record/lease.ts";
import { Ledger } from "./live/ledger.ts";
import { Narrator } from "./live/narrator.ts";
import { trackNewNodes } from "./live/node-ages.ts";
import { Pulse } from "./live/pulse.ts";
import { readRun, recordRef, requestsOf, type StoredRun } from "./record/store.ts";
import { watchFleet } from "./observe/snapshot.ts";

/** Resolves with a halted report when something fails in mid-run, and rejects only when it cannot start. */
export async function carryOut(run: Run): Promise<Report> {
  const { cluster, clock, name, policy } = run;
  const ref = recordRef(name, policy.recordNamespace);
  const before = await readRun(cluster, ref);
  let drifted = false;
  if (!isDue(before, decide(before, policy))) {
    const { report } = await forecast(run);
    if (report.idle) return report;
    drifted = true;
  }

  const narrator = new Narrator(run.onProgress);
  const pulse = new Pulse(clock);
  const brake = new Brake(run, pulse);
  const lease = new Lease(cluster, clock, name);
  const cleanUp = [() => pulse.fail(new Error("The run has ended."))];
  run.signal?.addEventListener("abort", pulse.poke);
  cleanUp.push(() => run.signal?.removeEventListener("abort", pulse.poke));
  lease.onLost = pulse.fail;
  let held = false;
  try {
    narrator.say(`Starting run ${name}. Ctrl-C may not reach it; to stop it safely, run ${ownCommand(name, "pause")}.`);
    held = await lease.acquire(announceOnce(narrator, brake));
    if (!held) return { ...(await forecast(run)).report, ...brake.stop };
    // Whoever held the lease may have done this very run.
    const stored = await readRun(cluster, ref);
    const decision = decide(stored, policy, { drifted });
    if (!isDue(stored, decision)) return (await forecast(run)).report;
    const parts = { ...run, cluster: lease.fence(), narrator, pulse, brake };
    return await new Course(await goLive(parts, { stored, decision }, cleanUp)).follow(decision);
  } finally {
    for (const step of cleanUp) step();
    if (held) await lease.release();
  }
}

function announceOnce(narrator: Narrator, brake: Brake): (holder: string) => boolean {
  let announced: string | undefined;
  return (holder) => {
    if (holder !== announced) narrator.say(`Waiting for the cluster's lease, which is held by ${holder}.`);
    announced = holder;
    return brake.stop === undefined;
  };
}

async function goLive(
  run: Run & Pick<LiveRun, "narrator" | "pulse" | "brake">,
  { stored, decision }: { stored?: StoredRun; decision: Decision },
  cleanUp: (() => void)[],
): Promise<LiveRun> {
  const { cluster, clock, name, policy, pulse, brake } = run;
  const ref = recordRef(name, policy.recordNamespace);
  const serverTime = await cluster.serverTime();
  // Creation times are in whole seconds. From the next one on, every pod is surely younger than the run.
  const record = nextRecord(stored, decision, { name, policy, startedAt: new Date(serverTime + SECOND).toISOString() });
  const nextSecond = sleep(clock, record.since !== stored?.record.since && !policy.until ? SECOND : 0);
  const fleet = await watchFleet(cluster, cleanUp, pulse.fail);
  fleet.subscribe((kind, object) => {
    const concernsAll = kind === "Node" || kind === "Namespace";
    pulse.tell(concernsAll ? undefined : topUidOf(fleet, kind, object));
  });

  const requests = stored?.requests ?? { pause: false, resume: false, retry: [] };
  const history = stored && decision !== "begin" ? stored.history : { ended: [], samples: [] };
  const journal = new Journal(cluster, clock, { ref, record, requests, history, exists: Boolean(stored), serverTime });
  cleanUp.push(() => journal.close());
  if (typeof decision === "string") {
    const answered = Object.entries({ ...requests, retry: requests.retry.length > 0 }).filter(([, asked]) => asked);
    await journal.saveAnswering(...answered.map(([key]) => key)).catch((error: unknown) => {
      throw new CannotStartError(`The run record cannot be stored; check recordNamespace. ${messageOf(error)}`);
    });
  }
  const onRecord = (configMap: ConfigMap): void => {
    const { pause } = requestsOf(configMap);
    if (pause === brake.pauseRequested) return;
    brake.pauseRequested = pause;
    pulse.tell();
  };
  const query = { namespace: ref.namespace, fieldSelector: `metadata.name=${ref.name}` };
  cleanUp.push(
    await cluster.watch(RESOURCES.ConfigMap, query, { set: onRecord, delete: () => undefined, fail: pulse.fail }),
  );
  await nextSecond;

  brake.injector = injectorFor(policy, { cluster, fleet, since: record.since });
  const earlier = stored?.record ?? record;
  const earlierInjector = injectorFor(earlier.policy, { cluster, fleet, since: earlier.since });
  const isNewNode = trackNewNodes(fleet, clock);
  return {
    ...run,
    fleet,
    injector: brake.injector,
    earlierInjector,
    ledger: new Ledger(fleet),
    journal,
    isNewNode,
  };
}
