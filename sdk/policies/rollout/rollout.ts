/** The plan of a rollout: a trial, and then stages. When it has passed, copies of the policies are in force everywhere. */
import type { Session } from "../../engine/live/context.ts";
import type { StepPlan } from "../../engine/steps.ts";
import { hasAnotherCause } from "../../fleet/health/symptoms.ts";
import { AGENT_DEFAULTS, readAgentConfig } from "../../kubearmor/agent-config.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { milliseconds } from "../../model/duration.ts";
import type { Stop } from "../../model/reasons.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { listSome } from "../../model/wording.ts";
import { Evidence } from "../in-force/evidence.ts";
import { tryOut } from "../trial/try-out.ts";
import { type PolicyChange, Restrictions } from "./change.ts";
import { NewDenials } from "./denials.ts";
import { type Enforcement, StageStep } from "./enforcement.ts";
import { AT_ONCE, stagesFor } from "./forecast.ts";
import { idOf } from "./names.ts";
import { notesOf } from "./notes.ts";
import { readChanges, removeStages, removeTrial } from "./objects.ts";
import type { PlannedStage } from "./stages.ts";

/** Its message goes into the record, so the long `account` is kept apart. */
export class TrialFailure extends Error {
  override readonly name = "TrialFailure";
  readonly account: string;

  constructor(account: string) {
    super("The trial was not clean.");
    this.account = account;
  }
}

export interface RolloutSubject {
  changes: PolicyChange[];
  stored: PolicyObject[];
  rollout: Rollout;
  openFeeds: OpenFeeds;
}

export async function planRollout(session: Session, subject: RolloutSubject): Promise<StepPlan | Stop> {
  const { cluster, fleet, name, pace, record } = session;
  const config = (await readAgentConfig(cluster)) ?? AGENT_DEFAULTS;
  const restrictions = new Restrictions(subject.changes, subject.stored, fleet, config);
  let stages = notesOf(session)?.stages;
  if (!stages) {
    // An earlier run may have been killed, with another version of the policy.
    await removeTrial(cluster, idOf(name));
    await removeStages(cluster, idOf(name));
    const outcome = await tryOut(session, subject, restrictions);
    if (outcome.state === "failed") throw new TrialFailure(outcome.message);
    if (outcome.state === "paused") return outcome.stop;
    stages = stagesFor(restrictions.affected(), subject.rollout);
    if (stages.length === 0) session.progress.say(AT_ONCE);
    record.update({ notes: { ...(record.view.notes as object | undefined), stages } });
    await record.save();
  }
  const { accept, probe } = subject.rollout;
  const evidence = new Evidence(restrictions.nodes, config, () => session.serverNow());
  const setting = { session, restrictions, evidence, accept, timeout: milliseconds(probe.timeout) };
  const changes = await readChanges(cluster, idOf(name), subject.changes);
  const denials = new NewDenials(setting, subject.openFeeds);
  const enforcement: Enforcement = { ...setting, changes, denials, renewals: new Map() };
  const planned = stages;
  return {
    // A stage with no namespace is listed too, since `through` may name it.
    stages: (pace.stages ?? []).map(({ name }) => {
      const stage = planned.find((each) => each.name === name);
      if (!stage) return { name, steps: [] };
      const description = `Stage ${name}: enforcing in ${listSome(stage.namespaces)}.`;
      return { name, description, steps: [new StageStep(enforcement, planned, stage)] };
    }),
    timeout: setting.timeout,
    undoesAll: true,
    excuses: hasAnotherCause,
  };
}
