/** The order of a live run: take up what was left, plan, run stage after stage with their bakes, and record the end. */
import { argument } from "../model/argument-names.ts";
import { CannotStartError, isApiError, messageOf } from "../model/errors.ts";
import type { Stop } from "../model/reasons.ts";
import type { RunEnd } from "../model/report.ts";
import { plural } from "../model/wording.ts";
import { bakesOf, settle, type Bake } from "./bake.ts";
import type { Work } from "./change.ts";
import type { Session } from "./live/context.ts";
import { bakeAfter, finalBake } from "./pace.ts";
import type { Decision } from "./record/decision.ts";
import { haltForFailures } from "./record/failures.ts";
import { LeaseLostError } from "./record/lease.ts";
import { takenBy } from "./record/transitions.ts";
import { Scheduler, type Stage } from "./scheduler.ts";

type Result = RunEnd & ReturnType<Work["end"]>;

/** Resolves with a halt when something fails in mid-run, and rejects only when nothing could start. */
export async function runStages(session: Session, work: Work, decision: Decision): Promise<Result> {
  const { record, pace, stops } = session;
  let underway = Object.keys(record.view.inFlight).length > 0;
  try {
    await resume(session, work);
    underway = false;
    const stages = typeof decision === "object" ? decision : await plan(session, work);
    underway = true;
    const bake = bakesOf(session, work);
    const reached = "state" in stages ? stages : await runEach(session, work, stages, bake);
    const end = await finish(session, bake, reached);
    const outcomes = work.end();
    // A failure outranks a pause that was met first, and now has its rollback to tell of.
    const halt = stops.current?.state === "halted" ? stops.current : undefined;
    const { state, reason, detail } = haltForFailures(record.view, pace) ?? halt ?? end;
    record.setState({ state, reason, detail });
    // A resume that came in mid-run was meant for a pause, and must not lift this halt.
    const wasHalted = typeof decision === "object" && decision.state === "halted";
    await record.saveAnswering(...(state === "halted" && !wasHalted ? ["resume"] : []));
    return { state, reason, detail, ...outcomes };
  } catch (error) {
    return await breakOff(session, work, { error, underway });
  }
}

async function resume(session: Session, work: Work): Promise<void> {
  const { record, pace, stops } = session;
  const halt = haltForFailures(record.view, pace);
  if (halt) stops.add(halt);
  session.gates.follow();
  await work.resume?.();
  await settle(session, work);
  if (stops.error) throw stops.error;
}

/** A rollback of something that an earlier part of the run changed may be under way when the plan is refused. */
async function plan(session: Session, work: Work): Promise<Iterable<Stage> | Stop> {
  try {
    return await work.plan();
  } catch (error) {
    await settle(session, work);
    throw error;
  }
}

async function runEach(session: Session, work: Work, stages: Iterable<Stage>, bake: Bake): Promise<Stop | RunEnd> {
  const { pace, stops, progress, record } = session;
  const scheduler = new Scheduler(session);
  const run = (stage: Stage): Promise<boolean> => {
    progress.enter(stage.name, stage.description ?? `Stage ${stage.name}: ${plural(stage.tasks.length, "workload")}.`);
    return scheduler.run(stage);
  };
  // A canary that proved nothing is followed by another stage of the same name.
  const reached = new Set<string | undefined>();
  let isCanary = true;
  for (const stage of stages) {
    const { name, tasks } = stage;
    const isApproved = name === pace.through || !reached.has(pace.through);
    reached.add(name);
    if (tasks.length > 0) {
      if (!isApproved) return stops.current ?? awaitingApproval(pace.through, name, isCanary);
      if (stops.current ?? !(await run(stage))) return stopOf(session);
    }
    if (!(await bake(name, bakeAfter(pace, name, { isCanary })))) return stopOf(session);
    if (takenBy(record.view, name) > 0) isCanary = false;
  }
  return { state: "complete" };
}

/** A pause that cut the work short may have been taken back since. */
function stopOf({ stops }: Session): Stop | RunEnd {
  return stops.current ?? { state: "paused", reason: "operator" };
}

function awaitingApproval(through: string | undefined, next: string, isUnproved: boolean): Stop {
  const unproved = isUnproved ? " No canary was done, so nothing is proved yet." : "";
  const detail = `It has done every stage through ${through}; change ${argument("through")} to approve ${next}.${unproved}`;
  return { state: "paused", reason: "through", detail };
}

/** A run that has halted bakes too: what it changed just before may be about to fail in the same way. */
async function finish(session: Session, bake: Bake, reached: Stop | RunEnd): Promise<Stop | RunEnd> {
  const { record, pace, stops } = session;
  const baked = await bake(undefined, finalBake(pace, record.lastChange()?.stage ?? ""));
  if (stops.error) throw stops.error;
  const claimsAllIsWell = reached.state === "complete" || reached.reason === "through";
  return baked || !claimsAllIsWell ? reached : stopOf(session);
}

/** The record stays as a killed run would leave it, so the next run goes on by itself. */
async function breakOff(
  session: Session,
  work: Work,
  { error, underway }: { error: unknown; underway: boolean },
): Promise<Result> {
  const { record } = session;
  const detail = messageOf(error);
  const outcomes = work.end();
  if (record.view.state === "running") record.setState({ state: "running", detail });
  if (!isApiError(error, 0)) await record.saveAnswering().catch(() => undefined);
  if (!underway) throw isApiError(error) ? new CannotStartError(detail, { cause: error }) : error;
  const reason = error instanceof LeaseLostError ? "lease-lost" : "cluster-error";
  return { state: "halted", reason, detail: `${detail} The next run goes on from here.`, ...outcomes };
}
