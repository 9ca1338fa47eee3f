/** One workload from take-off to the books: its method, its rollback, its Events, and its place in the record. */
import { milliseconds } from "../../model/duration.ts";
import type { Stop } from "../../model/reasons.ts";
import type { WorkloadReport } from "../../model/report.ts";
import { listSome, plural } from "../../model/wording.ts";
import { isTerminating } from "../../plan/pod.ts";
import type { LiveRun } from "../live/context.ts";
import { recordEvent } from "./events.ts";
import { evictPods } from "./evict.ts";
import { Editor } from "./fields.ts";
import type { Ending, Flight } from "./flight.ts";
import type { Harm } from "../record/record.ts";
import { rollBack } from "./rollback.ts";
import { stampPods } from "./stamp.ts";

type Verdict = Pick<WorkloadReport, "outcome" | "reason" | "detail" | "rolledBack">;

/** The halt that the failures so far call for, counting those still being rolled back. */
export function haltForFailures({ journal: { record }, policy }: LiveRun): Stop | undefined {
  const rollingBack = Object.entries(record.inFlight).flatMap(([key, { harm }]) =>
    harm ? [[key, harm] as const] : [],
  );
  const failures = [...new Map<string, { detail: string }>([...rollingBack, ...Object.entries(record.failed)])];
  const [first] = failures;
  if (!first || failures.length <= policy.maxFailures) return undefined;
  const others = failures.length > 1 ? ` So did ${listSome(failures.slice(1).map(([key]) => key))}.` : "";
  return { state: "halted", reason: "workload-failed", detail: `${first[0]} failed. ${first[1].detail}${others}` };
}

/** Takes its first step before it first yields, so that whatever starts next sees the claim. */
export async function fly(flight: Flight): Promise<Verdict> {
  const { run, entry } = flight;
  const editor = new Editor(run.cluster, flight.workload);
  const method = (): Promise<Ending> => (entry.method === "evict" ? evictPods(flight) : stampPods(flight, editor));
  const ending: Ending = entry.harm ? { outcome: "failed", harm: entry.harm } : await method();
  const verdict: Verdict = ending.outcome === "failed" ? await fail(flight, editor, ending.harm) : ending;
  flight.away = [];
  run.pulse.poke();
  if (flight.recorded) close(flight, verdict);
  if (verdict.outcome === "restarted") {
    const message = `Replaced ${plural(entry.pods, "pod")} by ${entry.method} in stage ${entry.stage}`;
    await Promise.all([recordEvent(run, flight.workload, "Restarted", message), awaitDeparture(flight)]);
  }
  return verdict;
}

async function fail(flight: Flight, editor: Editor, harm: Harm): Promise<Verdict> {
  const { run, entry } = flight;
  const { record } = run.journal;
  const { key } = flight.workload;
  const isNews = !entry.harm;
  entry.harm = harm;
  const saved = flight.record();
  const halt = haltForFailures(run);
  if (halt) run.brake.engage(halt);
  run.narrator.say(`${key} failed. ${harm.detail}`);
  await saved;
  if (isNews) await recordEvent(run, flight.workload, "RestartFailed", harm.detail);

  const { rolledBack, held, detail: aftermath } = await rollBack(flight, editor, harm);
  if (rolledBack) {
    run.narrator.say(`${key} was rolled back. ${aftermath}`);
    await recordEvent(run, flight.workload, "RolledBack", aftermath);
  }
  const failure = { reason: harm.reason, detail: `${harm.detail} ${aftermath}`.trim(), rolledBack };
  record.failed[key] = { stage: entry.stage, method: entry.method, ...failure };
  if (held) record.rolledBack[key] = harm.reason;
  return { outcome: "failed", ...failure };
}

function close({ run: { journal }, entry, workload: { key } }: Flight, { outcome, reason, detail }: Verdict): void {
  const { record } = journal;
  const { stage, method, pods, startedAt } = entry;
  delete record.inFlight[key];
  if (outcome !== "planned") record.retrying = record.retrying.filter((each) => each !== key);
  if (outcome === "restarted") {
    const taken = new Map(Object.entries(record.takenByStage));
    record.takenByStage = Object.fromEntries(taken.set(stage, (taken.get(stage) ?? 0) + 1));
    record.failedBefore = record.failedBefore.filter((each) => each !== key);
    delete record.overwritten[key];
  }
  journal.noteEnding({
    workload: key,
    outcome,
    stage,
    method,
    pods,
    reason,
    detail,
    span: [startedAt, journal.elapsed()],
  });
}

/** The old pods are given time to go, but hold no slot meanwhile. */
async function awaitDeparture(flight: Flight): Promise<void> {
  const { clock, pulse, brake, policy } = flight.run;
  const deadline = clock.now() + milliseconds(policy.podTimeout);
  const lingering = await pulse.until(() => {
    const pods = flight.look()?.allPods.filter((pod) => flight.isOld(pod) && isTerminating(pod)) ?? [];
    const names = pods.map(({ metadata }) => metadata.name);
    flight.waitingFor = `pod ${flight.workload.namespace}/${names[0]} to terminate`;
    return pods.length === 0 || brake.stop || pulse.hasCome(deadline) ? names : undefined;
  });
  if (lingering.length > 0 && !brake.stop) {
    flight.notes.push(`Its old pod ${listSome(lingering)} was still terminating after ${policy.podTimeout}.`);
  }
}
