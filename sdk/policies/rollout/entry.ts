import { networkHttp } from "../../cluster/http.ts";
import { withCluster } from "../../cluster/index.ts";
import type { Run } from "../../engine/live/context.ts";
import { COMMON_FORMAT } from "../../engine/record/record.ts";
import { readRun, recordRef } from "../../engine/record/store.ts";
import { buildReport } from "../../engine/report.ts";
import { runSteps } from "../../engine/steps.ts";
import { readFleet } from "../../fleet/snapshot.ts";
import { feedsOf, type OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { systemClock } from "../../model/clock.ts";
import type { Connection } from "../../model/cluster.ts";
import { milliseconds, MINUTE } from "../../model/duration.ts";
import { type Pace, paceSchema } from "../../model/pace.ts";
import type { Report } from "../../model/report.ts";
import { type Rollout, stagesOf } from "../../model/security-policy/rollout.ts";
import { cleanUpRollout, isUnfinished } from "./cleanup.ts";
import { handovers, keepByCopies, mayHandOver, widenRemoved } from "./handover.ts";
import { heldForLists, readHeld } from "./held.ts";
import { idOf } from "./names.ts";
import { trialNotesIn } from "./notes.ts";
import { unfinishedMessage } from "./outcome.ts";
import { loosenPostures, settlePostures, tightenRemoved } from "./postures.ts";
import type { RolloutOutcome, RolloutRequest } from "./request.ts";
import { planRollout, type RolloutSubject, TrialFailure } from "./rollout.ts";
import { awaitedList, readScope, type Scope } from "./scope.ts";
import { AT_ONCE, isAtOnce, restrictionsOf, type Survey, surveyChange, unprotectedNote } from "./survey.ts";
import { SUSPENDED } from "./suspensions.ts";

export type { Held, RolloutOutcome, RolloutRequest } from "./request.ts";

type Request = Omit<RolloutRequest, "name" | "say"> & { openFeeds: OpenFeeds };

/**
 * It never writes the policies' own rules. It rejects on a hit, harm, a halt or bad input, with all that a person needs
 * to go on.
 */
export function rollOutPolicies(connection: Connection, request: RolloutRequest): Promise<RolloutOutcome> {
  const { name, signal, say } = request;
  return withCluster(connection, (cluster) => {
    const onProgress = ({ message }: { message?: string }): void => void (message !== undefined && say(message));
    const run = { cluster, clock: systemClock, http: networkHttp(), name, signal, onProgress };
    return rollOut(run, { ...request, openFeeds: feedsOf(cluster, connection) });
  });
}

/** The same on any cluster and clock. */
export async function rollOut(run: Run, request: Request): Promise<RolloutOutcome> {
  const { cluster, name } = run;
  if (request.postures) await loosenPostures(cluster, request.postures);
  const report = await runRollout(run, request).catch((error: unknown) => unlessListsChange(run, request, error));
  if (!report || report.state === "complete") {
    await prepareWrites(run, request);
    return { state: "complete", report };
  }
  const message = unfinishedMessage(name, report);
  if (report.state !== "paused") throw new Error(message);
  return {
    state: report.reason === "after" ? "waiting" : "paused",
    report,
    message,
    held: await readHeld(cluster, request),
  };
}

/** Whatever Pulumi writes next, and in whatever order, must block no more than has passed. */
async function prepareWrites({ cluster, name }: Run, request: Request): Promise<void> {
  const { policies, removed = [], postures, earlierPostures } = request;
  if (postures) {
    await tightenRemoved(cluster, idOf(name), postures, earlierPostures);
    await settlePostures(cluster, postures);
  }
  const scope = policies.length + removed.length > 1 ? await readScope(cluster, { ...request, name }) : undefined;
  if (!scope || !mayHandOver(scope.changes)) return;
  const kept = handovers(scope.changes, restrictionsOf(scope, await readFleet(cluster)));
  await widenRemoved(cluster, kept);
  // Without a record, no cleanup would follow.
  if (await isUnfinished(cluster, name, request.rollout.recordNamespace)) await keepByCopies(cluster, idOf(name), kept);
}

async function unlessListsChange({ cluster }: Run, { declaredLists }: Request, error: unknown): Promise<Report> {
  const isHit = error instanceof Error && error.cause instanceof TrialFailure;
  const detail = isHit && (await heldForLists(cluster, declaredLists, error.message));
  if (!detail) throw error;
  return buildReport({ state: "paused", reason: "lists-change", detail }, [], new Map(), {});
}

/** It gives no report if nothing needs a rollout, and rejects if the trial fails. */
export async function runRollout(run: Run, request: Request): Promise<Report | undefined> {
  const { cluster, name } = run;
  const { recordNamespace, maxDuration } = request.rollout;
  await forgetIfResumed(run, recordNamespace);
  const scope = await readScope(cluster, { ...request, name });
  if (!scope) return undefined;
  const subject = { ...request, name, scope };
  if (!(await isUnfinished(cluster, name, recordNamespace))) {
    const stop = awaitedList(scope);
    if (stop) return buildReport(stop, [], new Map(), {});
    const survey = await surveyChange(cluster, await readFleet(cluster), scope, subject);
    if (survey.refusal !== undefined) throw new Error(survey.refusal, { cause: new TrialFailure(survey.refusal) });
    if (isAtOnce(survey)) return passAtOnce(run, subject, survey);
  }
  const report = await runOnce(run, subject);
  if (report.reason === "restricts-more" && maxDuration === undefined) return runRollout(run, request);
  const suspension = report.workloads.find(({ reason, rolledBack }) => reason === SUSPENDED && rolledBack);
  if (!suspension) return report;
  const isResumed = (await readScope(cluster, subject))?.policies.length === scope.policies.length;
  if (!isResumed) return { ...report, state: "paused", reason: SUSPENDED, detail: suspension.detail };
  await cleanUpRollout(cluster, name, recordNamespace);
  return runRollout(run, request);
}

/** Such a change waits for nothing. It has a run only if it needs copies, which the record's cleanup removes. */
async function passAtOnce(run: Run, subject: RolloutSubject, survey: Survey): Promise<Report | undefined> {
  if (handovers(subject.scope.changes, survey.restrictions).some(({ isRemoved }) => !isRemoved)) {
    const rollout = { ...subject.rollout, after: undefined, through: undefined, windows: [], gates: [] };
    return runOnce(run, { ...subject, rollout });
  }
  run.onProgress?.({ message: unprotectedNote(survey) ?? AT_ONCE, done: 0, total: 0 });
  return undefined;
}

async function runOnce(run: Run, subject: RolloutSubject): Promise<Report> {
  const { id, scope, removed, postures, rollout } = subject;
  const { trial, accept, stages } = rollout;
  try {
    return await runSteps(run, {
      kind: "tasks",
      triggers: [
        { policies: scope.policies, removed: removed?.length ? removed : undefined, postures, trial, accept, stages },
      ],
      id,
      pace: paceOf(rollout, scope),
      // A run that was complete vouches for the change only while its copies are there.
      hasMore: !scope.hasStages,
      lastingNotes: trialNotesIn,
      plan: (session) => planRollout(session, subject),
    });
  } catch (error) {
    throw error instanceof TrialFailure ? new Error(error.account, { cause: error }) : error;
  }
}

/** What each stage has is decided after the trial. Every stage bakes. */
function paceOf(rollout: Rollout, { nodeChanges }: Scope): Pace {
  const stages = stagesOf(rollout).map(({ name, bake = rollout.bake }) => {
    // Kubernetes takes up to 50 seconds to miss a node, so the next one waits for that.
    const soak = milliseconds(bake) < MINUTE ? bake : "1m";
    return { name, bake, ...(nodeChanges.length > 0 && { soak }) };
  });
  return paceSchema.parse({ ...rollout, stages, soak: "0s" });
}

/** A revert has undone every stage, so to resume is to start again. A resume that came before the halt was for a pause. */
async function forgetIfResumed({ cluster, name }: Run, recordNamespace: string): Promise<void> {
  const { record, requests } = (await readRun(cluster, recordRef(name, recordNamespace), COMMON_FORMAT)) ?? {};
  if (record?.state === "halted" && requests?.resume && Object.keys(record.failed).length > 0) {
    await cleanUpRollout(cluster, name, recordNamespace);
  }
}
