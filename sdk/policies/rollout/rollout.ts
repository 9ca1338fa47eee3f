/** The plan of a rollout: a trial, and then stages. When it has passed, copies of the policies are in force everywhere. */
import type { Session } from "../../engine/live/context.ts";
import type { StepPlan } from "../../engine/steps.ts";
import { hasAnotherCause } from "../../fleet/health/symptoms.ts";
import { AGENT_DEFAULTS, readAgentConfig } from "../../kubearmor/agent-config.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { milliseconds } from "../../model/duration.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { listSome, plural } from "../../model/wording.ts";
import { Evidence } from "../in-force/evidence.ts";
import type { Findings } from "../trial/findings.ts";
import { Trial } from "../trial/trial.ts";
import { type PolicyChange, Restrictions } from "./change.ts";
import { NewDenials } from "./denials.ts";
import { type Enforcement, StageStep } from "./enforcement.ts";
import { AT_ONCE, stagesFor } from "./forecast.ts";
import { idOf } from "./names.ts";
import { notesOf } from "./notes.ts";
import { readChanges, removeStages, removeTrial } from "./objects.ts";
import type { PlannedStage } from "./stages.ts";

/** Its message goes into the record, so what was heard is kept apart. */
export class TrialFailure extends Error {
  override readonly name = "TrialFailure";
  readonly findings: Findings;

  constructor(findings: Findings) {
    super("The trial was not clean.");
    this.findings = findings;
  }
}

export interface RolloutSubject {
  changes: PolicyChange[];
  stored: PolicyObject[];
  rollout: Rollout;
  openFeeds: OpenFeeds;
}

export async function planRollout(session: Session, subject: RolloutSubject): Promise<StepPlan> {
  const { cluster, fleet, name, pace, record } = session;
  const config = (await readAgentConfig(cluster)) ?? AGENT_DEFAULTS;
  const restrictions = new Restrictions(subject.changes, subject.stored, fleet, config);
  let stages = notesOf(session)?.stages;
  if (!stages) {
    // An earlier run may have been killed, with another version of the policy.
    await removeTrial(cluster, idOf(name));
    await removeStages(cluster, idOf(name));
    stages = await tryOut(session, subject, restrictions);
    record.update({ notes: { stages } });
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

async function tryOut(session: Session, subject: RolloutSubject, restrictions: Restrictions): Promise<PlannedStage[]> {
  const { cluster, clock, fleet, name, progress, stops } = session;
  const { changes, rollout, openFeeds } = subject;
  const say = (message: string): void => progress.say(message);
  const affected = restrictions.affected();
  const idle = restrictions.idle();
  if (idle.length > 0) say(`Not tried, for want of a running pod: ${listSome(idle, 10)}.`);
  if (affected.length === 0) say(AT_ONCE);
  if (affected.length > 0 && milliseconds(rollout.trial) > 0) {
    const checkStop = (): void => {
      if (stops.current) throw new Error(`The trial was stopped, and will start again. ${stops.current.detail}`);
    };
    const trial = new Trial({
      cluster,
      clock,
      fleet,
      id: idOf(name),
      changes,
      reach: restrictions,
      rollout,
      openFeeds,
      say,
      checkStop,
    });
    const findings = await trial.run(affected);
    if (findings.verdict !== "clean") throw new TrialFailure(findings);
    const { accepted } = findings.summary;
    say(`The trial is clean${accepted > 0 ? `, apart from ${plural(accepted, "event")} that it accepts` : ""}.`);
  }
  return stagesFor(restrictions.affected(), rollout);
}
