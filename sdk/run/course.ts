import { formatDuration, milliseconds, SECOND } from "../model/duration.ts";
import { CannotStartError, isApiError, messageOf } from "../model/errors.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import type { Stop } from "../model/reasons.ts";
import type { Report } from "../model/report.ts";
import { plural } from "../model/wording.ts";
import { makePlan, stepsOf, type Plan } from "../plan/plan.ts";
import { takeSafest, type PlannedStage, type Step } from "../plan/stages.ts";
import { allWorkloads } from "../plan/workload.ts";
import { awaitAdmission } from "./observe/admission.ts";
import type { LiveRun } from "./live/context.ts";
import type { Decision, Hold } from "./record/decision.ts";
import { haltForFailures } from "./workload/landing.ts";
import { LeaseLostError } from "./record/lease.ts";
import { removeLeftoverJobs } from "./preflight/job.ts";
import { awaitInjector, preflight } from "./preflight/preflight.ts";
import { buildReport, durationOf } from "./report.ts";
import { Scheduler } from "./scheduler.ts";
import { situationOf, survey, type Survey } from "./observe/survey.ts";

const NO_LIMITS = { workloads: Infinity, pods: Infinity, podsPerNode: Infinity };

/** The order of a live run: settle what was in flight, lift exemptions, preflight, and then stage after stage. */
export class Course {
  private readonly run: LiveRun;
  private readonly scheduler: Scheduler;
  private surveyed?: Survey;
  /** Until then, an error means that the run could not start. */
  private underway = false;

  constructor(run: LiveRun) {
    this.run = run;
    this.scheduler = new Scheduler(run);
  }

  async follow(decision: Decision): Promise<Report> {
    const { journal } = this.run;
    try {
      await this.settleLeftovers();
      const end = typeof decision === "object" ? decision : await this.proceed();
      // A failure outranks a pause that was met first, and now has its rollback to tell of.
      const { state, reason, detail } = haltForFailures(this.run) ?? end;
      Object.assign(journal.record, { state, reason, detail });
      // A resume that came in mid-run was meant for a pause, and must not lift this halt.
      await journal.saveAnswering(...(state === "halted" && typeof decision === "string" ? ["resume"] : []));
      return this.report({ state, reason, detail });
    } catch (error) {
      return await this.breakOff(error);
    }
  }

  private async settleLeftovers(): Promise<void> {
    const { journal, policy, narrator, brake } = this.run;
    const halt = haltForFailures(this.run);
    if (halt) brake.engage(halt);
    await removeLeftoverJobs(this.run);
    const count = Object.keys(journal.record.inFlight).length;
    if (count === 0) return;
    narrator.say(`Settling ${plural(count, "workload")} that an unfinished run left in flight.`);
    this.underway = true;
    await this.scheduler.resume((name) => {
      const soak = policy.stages?.find((stage) => stage.name === name)?.soak ?? policy.soak;
      return { name, soak: milliseconds(soak), limits: NO_LIMITS };
    });
    this.underway = false;
  }

  private async proceed(): Promise<Stop | Hold> {
    const { policy, brake, narrator } = this.run;
    const { plan, situation } = (this.surveyed = await this.prepare());
    this.underway = true;
    narrator.expect(plan.timeline);
    const last = plan.stages.findIndex(({ name }) => name === policy.through);
    let estimate = ` The whole run takes about ${formatDuration(durationOf(plan.timeline) * SECOND)}.`;
    for (const [index, stage] of plan.stages.entries()) {
      for (let { steps } = stage; steps.length > 0; steps = this.standIn(stage, plan)) {
        if (brake.stop) return brake.stop;
        if (last >= 0 && index > last) {
          const detail = `It has done every stage through ${policy.through}; change through to approve ${stage.name}.`;
          return { state: "paused", reason: "through", detail };
        }
        narrator.enter(stage.name, `Stage ${stage.name}: ${plural(steps.length, "workload")}.${estimate}`);
        estimate = "";
        const finished = await this.scheduler.runStage({ ...stage, steps }, situation);
        if (!finished) return brake.stop ?? { state: "paused", reason: "operator" };
      }
    }
    return { state: "complete" };
  }

  /** A canary that was skipped, or failed within maxFailures, has proved nothing, so the next safest takes its place. */
  private standIn(stage: PlannedStage, { stages }: Plan): Step[] {
    const { policy, journal } = this.run;
    if (policy.stages || stage.name !== "canary" || journal.record.takenByStage.canary) return [];
    return takeSafest(stages.filter((each) => each !== stage));
  }

  private async prepare(): Promise<Survey> {
    const { run } = this;
    const { policy, brake, journal } = run;
    if (!brake.stop) await awaitInjector(run);
    if (!brake.stop) await this.liftExemptions();
    const situation = situationOf(run, journal.record);
    const plan = makePlan(situation);
    const approved = plan.stages.slice(
      0,
      plan.stages.findIndex(({ name }) => name === policy.through) + 1 || undefined,
    );
    const steps = stepsOf({ ...plan, stages: approved });
    run.narrator.expect(plan.timeline);
    if (brake.stop || steps.length === 0) return { situation, plan, notes: [], injectsNothing: false };
    return policy.preflight ? preflight(run, steps) : survey(run, journal.record);
  }

  /** An opt-out in a template comes off later, with that workload's stamp. */
  private async liftExemptions(): Promise<void> {
    const { injector, journal, fleet } = this.run;
    const { exemption } = injector;
    if (exemption?.by === "template") return;
    for (const key of exemption ? journal.record.retrying : []) {
      await exemption?.set(parseWorkloadKey(key), false);
      const workload = allWorkloads(fleet).find((each) => each.key === key);
      if (workload) await awaitAdmission(this.run, workload, "injected");
    }
    journal.record.retrying = [];
  }

  /** The record stays as a killed run would leave it, so the next run goes on by itself. */
  private async breakOff(error: unknown): Promise<Report> {
    const { journal } = this.run;
    const detail = messageOf(error);
    journal.record.detail = detail;
    if (!isApiError(error, 0)) await journal.saveAnswering().catch(() => undefined);
    if (!this.underway) throw isApiError(error) ? new CannotStartError(detail, { cause: error }) : error;
    const reason = error instanceof LeaseLostError ? "lease-lost" : "cluster-error";
    return this.report({ state: "halted", reason, detail: `${detail} The next run goes on from here.` });
  }

  private report(head: Pick<Report, "state" | "reason" | "detail">): Report {
    const { policy, journal } = this.run;
    const { workloads } = this.surveyed?.plan ?? makePlan(situationOf(this.run, journal.record));
    for (const [key, result] of this.scheduler.results) workloads.set(key, result);
    return buildReport({ ...head, notes: this.surveyed?.notes }, policy, workloads, journal.record.failed);
  }
}
