/** The work of a run that replaces pods: lift exemptions, preflight, and make a task of each planned workload. */
import type { Work } from "../engine/change.ts";
import { Ramp } from "../engine/live/ramp.ts";
import { finalBake, sharesRamp } from "../engine/pace.ts";
import type { Stage } from "../engine/scheduler.ts";
import { allWorkloads } from "../fleet/workload.ts";
import { mapFew } from "../model/async.ts";
import { sleep } from "../model/clock.ts";
import { SECOND } from "../model/duration.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import type { LiveRun } from "./context.ts";
import type { Injector } from "./injectors/injector.ts";
import { awaitAdmission } from "./observe/admission.ts";
import { situationOf, checkPlan, type CheckedPlan } from "./observe/checked-plan.ts";
import { isInScope } from "./plan/assess.ts";
import { makePlan, stepsOf } from "./plan/plan.ts";
import { approvedStages, takeSafest, type Limits, type PlannedStage } from "./plan/stages.ts";
import { removeLeftoverJobs } from "./preflight/job.ts";
import { awaitInjector, preflight } from "./preflight/preflight.ts";
import { watchBystanders } from "./workload/bystanders.ts";
import { Restarts } from "./workload/restarts.ts";
import { resumeRestarts } from "./workload/resume.ts";
import { RestartTask } from "./workload/task.ts";

export class RestartWork implements Work {
  readonly #run: LiveRun;
  readonly #earlierInjector: Injector;
  readonly #restarts: Restarts;
  #checked?: CheckedPlan;
  #ramp?: Ramp<Limits>;
  #plannedAt = -Infinity;

  /** What an earlier part of the run changed is judged by what that part asked for: by `earlierInjector`. */
  constructor(run: LiveRun, earlierInjector: Injector) {
    this.#run = run;
    this.#earlierInjector = earlierInjector;
    this.#restarts = new Restarts(run);
  }

  async resume(): Promise<void> {
    const { clock, policy, record } = this.#run;
    // Creation times are in whole seconds, so only from `since` on is every new pod surely younger than the run.
    if (!policy.until) await sleep(clock, Math.min(SECOND, Date.parse(record.view.since) - this.#run.serverNow()));
    await removeLeftoverJobs(this.#run);
    await resumeRestarts({ ...this.#run, injector: this.#earlierInjector }, this.#restarts);
  }

  async plan(): Promise<Iterable<Stage>> {
    const run = this.#run;
    const checked = (this.#checked = await this.#check());
    run.progress.expect(checked.plan.timeline, checked.plan.estimatedSeconds);
    for (const warning of checked.plan.warnings) run.progress.say(warning);
    this.#plannedAt = run.clock.now();
    run.gates.closeWhile(() => run.injector.trouble(), "injector-unhealthy");
    watchBystanders(run, this.#restarts, (workload) => isInScope(checked.situation, workload));
    return this.#stages(checked);
  }

  unsettled(): string | undefined {
    return this.#restarts.unsettled();
  }

  isWatching(): boolean {
    return this.#restarts.isWatching();
  }

  readAfresh(): Promise<string | undefined> {
    return this.#restarts.readAfresh();
  }

  unconfirmed(at: number): string | undefined {
    return this.#restarts.unconfirmed(at);
  }

  end(): ReturnType<Work["end"]> {
    const { workloads } = this.#checked?.plan ?? makePlan(situationOf(this.#run, this.#run.record.view));
    for (const [key, result] of this.#restarts.end()) workloads.set(key, result);
    return { workloads, notes: this.#checked?.notes };
  }

  *#stages(checked: CheckedPlan): Generator<Stage> {
    const { policy, record } = this.#run;
    const { stages } = checked.plan;
    for (const stage of stages) {
      yield this.#stageOf(stage, checked);
      // A canary that was skipped, or failed within maxFailures, has proved nothing, so the next safest takes its place.
      while (!policy.stages && stage.name === "canary" && !record.view.takenByStage.canary) {
        const steps = takeSafest(approvedStages(policy, stages).filter((each) => each !== stage));
        if (steps.length === 0) break;
        yield this.#stageOf({ ...stage, steps }, checked);
      }
    }
  }

  #stageOf({ name, soak, limits, steps }: PlannedStage, { situation }: CheckedPlan): Stage {
    const run = this.#run;
    const restarts = this.#restarts;
    const bake = finalBake(run.policy, name);
    const isShared = sharesRamp(run.policy, name);
    const ramp = new Ramp(limits, bake, isShared ? this.#ramp : undefined);
    if (isShared) this.#ramp = ramp;
    restarts.onFailure(({ workload }) => ramp.remove(workload.key));
    const context = {
      run,
      restarts,
      situation: { ...situation, waitsForQuota: true, plannedAt: this.#plannedAt },
      pace: { name, soak, bake, ramp },
    };
    const tasks = steps.map((step) => new RestartTask(context, step));
    return {
      name,
      ramp,
      tasks,
      hasRoom: (current: Limits) => restarts.hasRoom(current),
      waitsFor: () => restarts.unsettled(),
    };
  }

  async #check(): Promise<CheckedPlan> {
    const run = this.#run;
    const { policy, stops, record } = run;
    if (!stops.current) await awaitInjector(run);
    if (!stops.current) await this.#liftExemptions();
    const situation = situationOf(run, record.view);
    const plan = makePlan(situation);
    const steps = stepsOf({ ...plan, stages: approvedStages(policy, plan.stages) });
    run.progress.expect(plan.timeline);
    if (stops.current || steps.length === 0) return { situation, plan, notes: [], injectsNothing: false };
    return policy.preflight ? preflight(run, steps) : checkPlan(run, record.view);
  }

  /** An opt-out in a template comes off later, with that workload's stamp. */
  async #liftExemptions(): Promise<void> {
    const { injector, record, fleet } = this.#run;
    const { exemption } = injector;
    if (exemption?.by === "template") return;
    const keys = new Set(exemption ? record.view.retrying : []);
    // Side by side, so that they go to the webhook in one write.
    await Promise.all([...keys].map(async (key) => exemption?.set(parseWorkloadKey(key), false)));
    const lifted = keys.size > 0 ? allWorkloads(fleet).filter(({ key }) => keys.has(key)) : [];
    await mapFew(lifted, (workload) => awaitAdmission(this.#run, workload, "injected"));
    if (record.view.retrying.length > 0) record.update({ retrying: [] });
  }
}
