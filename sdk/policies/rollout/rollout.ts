/** The plan of a rollout: a trial, and then stages. When it has passed, copies of the policies are in force everywhere. */
import type { Session } from "../../engine/live/context.ts";
import type { StepPlan } from "../../engine/steps.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import type { Stop } from "../../model/reasons.ts";
import { dryRun } from "../learn/dry-run.ts";
import { type TrialOutcome, tryOut } from "../trial/try-out.ts";
import type { Restrictions } from "./change.ts";
import { NODE_KINDS } from "./kinds.ts";
import { idOf } from "./names.ts";
import { NodeTrial } from "./nodes/trial.ts";
import { addNotes, hasBegunTrial, notesOf } from "./notes.ts";
import { removeCopies, removeStages, removeTrial } from "./objects.ts";
import type { RolloutRequest } from "./request.ts";
import { awaitedList, readScope, type Scope } from "./scope.ts";
import { stagesFor } from "./stages.ts";
import { planSteps } from "./steps.ts";
import { AT_ONCE, restrictionsOf, type Survey, surveyChange, unprotectedNote } from "./survey.ts";

/** Its message goes into the record, so the long `account` is kept apart. */
export class TrialFailure extends Error {
  override readonly name = "TrialFailure";
  readonly account: string;

  constructor(account: string) {
    super("The trial was not clean.");
    this.account = account;
  }
}

export interface RolloutSubject extends Omit<RolloutRequest, "say"> {
  scope: Scope;
  openFeeds: OpenFeeds;
}

const RESTRICTS_MORE: Stop = {
  state: "paused",
  reason: "restricts-more",
  detail: "A posture or an Allow list has changed since the trial, so the next run tries what is new.",
};

export async function planRollout(session: Session, subject: RolloutSubject): Promise<StepPlan | Stop> {
  const { cluster, fleet, record, stops } = session;
  const survey = await surveyChange(cluster, fleet, subject.scope, subject);
  // Nothing may stand in the way of a revert that was cut short.
  if (Object.keys(record.view.failed).length === 0) {
    const awaited = awaitedList(subject.scope);
    if (awaited) return awaited;
    if (survey.refusal !== undefined) throw new TrialFailure(survey.refusal);
    const isTried = notesOf(session) !== undefined && !restrictsMore(session, survey.restrictions);
    const stop = isTried ? undefined : await passTrial(session, subject, survey);
    if (stop) return stop;
  }
  const lookAround = async (): Promise<void> => {
    const scope = await readScope(cluster, subject);
    const stop =
      scope && (awaitedList(scope) ?? (restrictsMore(session, restrictionsOf(scope, fleet)) && RESTRICTS_MORE));
    if (stop) stops.add(stop);
  };
  return planSteps(session, subject, survey, lookAround);
}

/** What an Allow list blocks depends on the posture and on the other lists, which others may change at any time. */
function restrictsMore(session: Session, restrictions: Restrictions): boolean {
  const tried = notesOf(session)?.tried;
  return tried !== undefined && !new Set(restrictions.confinements()).isSubsetOf(new Set(tried));
}

async function passTrial(session: Session, subject: RolloutSubject, survey: Survey): Promise<Stop | undefined> {
  const { cluster, name, progress, record } = session;
  const earlier = notesOf(session);
  if (!earlier) {
    // An earlier run may have been killed, with another version of the policy.
    await removeTrial(cluster, idOf(name));
    await removeCopies(cluster, idOf(name), "trial", NODE_KINDS);
    await removeStages(cluster, idOf(name));
  }
  const note = unprotectedNote(survey);
  if (note) progress.say(note);
  const tried = [...new Set([...(earlier?.tried ?? []), ...survey.restrictions.confinements()])];
  const outcomes = await tryAll(session, subject, survey);
  const failures = outcomes.flatMap((outcome) => (outcome.state === "failed" ? outcome.message : []));
  if (failures.length > 0) throw new TrialFailure(failures.join("\n"));
  const paused = outcomes.find((outcome) => outcome.state === "paused");
  if (paused) return paused.stop;
  const stages = earlier?.stages.length ? earlier.stages : stagesFor(survey, subject.rollout);
  if (stages.length === 0) progress.say(AT_ONCE);
  addNotes(session, { stages, tried });
  await record.save();
  return undefined;
}

/** Pods and nodes are tried side by side. Once one trial has failed, the other stops. */
async function tryAll(session: Session, subject: RolloutSubject, survey: Survey): Promise<TrialOutcome[]> {
  const { scope, rollout, openFeeds } = subject;
  if (survey.lists.length > 0) return [await dryRun(session, subject)];
  // A hit, or time that is owed, outlasts the last pod.
  const triesPods = survey.triesPods || (scope.hasAgents && hasBegunTrial(session));
  const trials = [
    triesPods && tryOut(session, { ...subject, changes: scope.changes }, survey.restrictions),
    survey.nodes.changes.length > 0 && new NodeTrial(session, survey.nodes, rollout).run(openFeeds),
  ].filter((trial) => trial !== false);
  const stopOthers = (): void =>
    session.stops.add({ state: "paused", reason: "interrupted", detail: "A trial failed." });
  await Promise.all(trials.map((trial) => trial.then(({ state }) => state === "failed" && stopOthers(), stopOthers)));
  return Promise.all(trials);
}
