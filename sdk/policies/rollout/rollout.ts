/** A trial, then stages, as a run of the engine. When it has passed, copies of the policies are in force everywhere. */
import { z } from "zod";
import { milliseconds } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { listSome, plural } from "../../model/wording.ts";
import type { Session } from "../../engine/live/context.ts";
import type { Task, TaskStage } from "../../engine/tasks.ts";
import { AGENT_DEFAULTS, readAgentConfig } from "../../kubearmor/agent-config.ts";
import type { Denials } from "../../kubearmor/feeds/denials.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import type { Findings } from "../trial/findings.ts";
import { Trial } from "../trial/trial.ts";
import { type Change, Reach } from "./change.ts";
import { AT_ONCE, stagesFor } from "./forecast.ts";
import { HarmWatch, unwellAmong } from "./harm.ts";
import { idOf } from "./names.ts";
import { enforce, removeStages, removeTrial } from "./objects.ts";
import type { PlannedStage } from "./stages.ts";

/** In the run record, from when the trial has passed. A trial that was killed starts again, as it heard nothing meanwhile. */
const progressSchema = z.object({
  stages: z.array(
    z.object({ name: z.string(), namespaces: z.array(z.string()), unwell: z.array(z.string()).optional() }),
  ),
});

type StageProgress = z.output<typeof progressSchema>["stages"][number];

/** More than this would not fit into the record. The rest count as well, and so can revert a stage. */
const MOST_UNWELL = 1000;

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
  changes: Change[];
  stored: PolicyObject[];
  rollout: Rollout;
  openFeeds: OpenFeeds;
  denials: Denials;
  /** After a revert there is nothing left to watch, so the run need not wait out a bake. */
  onReverted: () => void;
}

export async function planRollout(session: Session, subject: RolloutSubject): Promise<TaskStage[]> {
  const { cluster, fleet, name, record } = session;
  const config = (await readAgentConfig(cluster)) ?? AGENT_DEFAULTS;
  const reach = new Reach(subject.changes, subject.stored, fleet, config);
  let stages = progressSchema.safeParse(record.view.notes).data?.stages;
  if (!stages) {
    // An earlier run may have been killed, with another version of the policy.
    await removeTrial(cluster, idOf(name));
    await removeStages(cluster, idOf(name));
    stages = await tryOut(session, subject, reach);
    await record.keep({ stages });
  }
  return new Enforcement(session, subject, reach, stages).taskStages();
}

async function tryOut(session: Session, subject: RolloutSubject, reach: Reach): Promise<PlannedStage[]> {
  const { cluster, clock, fleet, name, progress, stops } = session;
  const { changes, rollout, openFeeds } = subject;
  const say = (message: string): void => progress.say(message);
  const affected = reach.affected();
  const idle = reach.idle();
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
      reach,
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
  return stagesFor(reach.affected(), rollout);
}

class Enforcement {
  readonly #session: Session;
  readonly #subject: RolloutSubject;
  readonly #reach: Reach;
  readonly #stages: StageProgress[];

  constructor(session: Session, subject: RolloutSubject, reach: Reach, stages: StageProgress[]) {
    this.#session = session;
    this.#subject = subject;
    this.#reach = reach;
    this.#stages = stages;
  }

  taskStages(): TaskStage[] {
    return this.#stages.map((stage, index) => ({
      name: stage.name,
      description: `Stage ${stage.name}: enforcing in ${listSome(stage.namespaces)}.`,
      tasks: [this.#task(stage, index)],
    }));
  }

  #task(stage: StageProgress, index: number): Task {
    const { cluster, fleet, name, progress, record } = this.#session;
    const { changes, denials, onReverted } = this.#subject;
    const earlier = this.#stages.slice(0, index).flatMap(({ namespaces }) => namespaces);
    // The last stage also takes the namespaces that had no pods when the stages were made.
    const isLast = index === this.#stages.length - 1;
    const covers = (namespace = ""): boolean =>
      isLast ? !earlier.includes(namespace) : stage.namespaces.includes(namespace);
    const isWatched = (pod: Pod): boolean => covers(pod.metadata.namespace) && this.#reach.ofPod(pod).length > 0;
    let watch = stage.unwell && new HarmWatch(fleet, isWatched, stage.unwell);
    return {
      key: `rollout/Stage/${stage.name}`,
      apply: async () => {
        const affected = this.#reach.affected().filter(({ workload }) => covers(workload.namespace));
        for (const { pod } of affected.flatMap(({ pods }) => pods)) denials.follow(pod);
        stage.unwell ??= unwellAmong(affected).slice(0, MOST_UNWELL);
        watch ??= new HarmWatch(fleet, isWatched, stage.unwell);
        await record.keep({ stages: this.#stages });
        for (const change of changes) {
          await enforce(cluster, idOf(name), change, isLast ? undefined : [...earlier, ...stage.namespaces]);
        }
      },
      failure: () => watch?.first?.detail,
      async undo() {
        await removeStages(cluster, idOf(name));
        const quotation = watch?.first && denials.quote(watch.first.podUid);
        if (quotation) progress.say(quotation);
        onReverted();
        return "What was in force before is back, in every namespace.";
      },
    };
  }
}
