import { milliseconds } from "../model/duration.ts";
import { parseWorkloadKey } from "../model/glob.ts";
import type { DisruptionBudget, Pod } from "../model/kubernetes.ts";
import type { Skip } from "../model/reasons.ts";
import type { WorkloadReport } from "../model/report.ts";
import { assess, type Assessment, type Planned } from "../plan/assess.ts";
import type { Situation } from "../plan/candidate.ts";
import { DELETED, MOST_PODS_IN_A_WORKLOAD } from "../plan/objections.ts";
import { describe } from "../plan/plan.ts";
import { isLive } from "../plan/pod.ts";
import { MOST_WORKLOADS_IN_FLIGHT } from "../plan/schedule.ts";
import type { PlannedStage, Step } from "../plan/stages.ts";
import { findWorkload, type Workload } from "../plan/workload.ts";
import { BudgetSampler } from "./record/budget-sampler.ts";
import type { LiveRun } from "./live/context.ts";
import { Editor } from "./workload/fields.ts";
import { blocked, Flight, templateDigest, type Pace } from "./workload/flight.ts";
import { fly } from "./workload/landing.ts";

/** A workload that was fit when the plan was made and now has one of these is waited for, not skipped. */
const PASSING: readonly Skip["reason"][] = [
  "unhealthy",
  "mid-rollout",
  "budget-never-opens",
  "overlapping-budgets",
  "nowhere-to-go",
];

/** A workload that keeps changing under us gets this many turns. */
const MOST_TURNS = 5;

interface Waiting {
  step: Step;
  turns: number;
  blockedSince?: number;
}

/** Starts workloads as limits and budgets allow. One that is blocked is passed over, and holds no slot. */
export class Scheduler {
  /** How each workload that had a turn ended, by key. */
  readonly results = new Map<string, WorkloadReport>();
  private readonly run: LiveRun;
  private readonly flights = new Set<Flight>();
  private readonly sampler: BudgetSampler;
  /** Last in line first, which makes taking the next one cheap. */
  private queue: Waiting[] = [];
  private lastStart = -Infinity;
  private error?: Error;

  constructor(run: LiveRun) {
    this.run = run;
    this.sampler = new BudgetSampler(run.fleet, run.journal);
  }

  /** Settles what a killed run left in flight. */
  async resume(paceOf: (stage: string) => Pace): Promise<void> {
    const { fleet, journal, cluster } = this.run;
    const run = { ...this.run, injector: this.run.earlierInjector };
    for (const [key, entry] of Object.entries(journal.record.inFlight)) {
      const workload = findWorkload(fleet, entry.uid);
      if (workload) {
        this.launch(new Flight(run, paceOf(entry.stage), workload, entry));
      } else {
        await new Editor(cluster, { ...parseWorkloadKey(key), uid: entry.uid }).restore(entry.fields);
        delete journal.record.inFlight[key];
      }
    }
    await this.drain(() => undefined);
  }

  /** Resolves with whether every workload of the stage had its turn. */
  async runStage(stage: PlannedStage, situation: Situation): Promise<boolean> {
    this.queue = stage.steps.map((step) => ({ step, turns: 0 })).reverse();
    await this.drain(() => this.admit(stage, { ...situation, waitsForQuota: true }));
    return this.queue.length === 0;
  }

  private async drain(admit: () => string | undefined): Promise<void> {
    const { pulse, brake, narrator } = this.run;
    await pulse.until(
      () => {
        const stopped = (): boolean => this.error !== undefined || brake.stop !== undefined;
        const obstacle = this.queue.length > 0 && !stopped() ? admit() : undefined;
        const flights = [...this.flights];
        this.sampler.sampleChanged(flights);
        narrator.waitFor((flights.find(({ away }) => away.length > 0) ?? flights[0])?.waitingFor ?? obstacle);
        return (this.flights.size === 0 && (this.queue.length === 0 || stopped())) || undefined;
      },
      // Workloads in flight look first, so that they keep their turn at a shared budget.
      { late: true },
    );
    if (this.error) throw this.error;
  }

  /** Starts all that can start, and returns what the first in line waits for. */
  private admit(pace: Pace, situation: Situation): string | undefined {
    const { brake, ledger, pulse, policy } = this.run;
    const gate = brake.waitingFor();
    if (gate !== undefined) return gate;
    const rooms = new Map<DisruptionBudget, number>();
    let first: string | undefined;
    for (let index = this.queue.length - 1; index >= 0; index--) {
      const waiting = this.queue[index];
      if (!waiting || ledger.isFull(pace.limits) || !this.recordHasRoom(waiting.step.workload)) break;
      if (!pulse.hasCome(this.lastStart + milliseconds(policy.delay))) return "the delay between workloads";
      const obstacle = this.offerTurn(waiting, pace, { situation, rooms });
      first ??= obstacle;
      if (obstacle === undefined) this.queue.splice(index, 1);
    }
    return first;
  }

  /** Starts or settles the workload, or returns what it waits for. */
  private offerTurn(
    waiting: Waiting,
    pace: Pace,
    { situation, rooms }: { situation: Situation; rooms: Map<DisruptionBudget, number> },
  ): string | undefined {
    const { fleet, ledger, clock, pulse, policy } = this.run;
    const obstacleTo = ({ workload, method, stale }: Step): ReturnType<typeof ledger.obstacleTo> => {
      const pods = method === "evict" ? stale.slice(-1) : workload.pods;
      return ledger.obstacleTo({ workload, method, pods, limits: pace.limits }, rooms);
    };
    // While our own steps are in its way, there is no need to look at it more closely.
    const early = obstacleTo(waiting.step);
    if (early?.ours) {
      waiting.blockedSince = undefined;
      return early.what;
    }
    const workload = findWorkload(fleet, waiting.step.workload.uid);
    const assessment: Assessment = workload ? assess(situation, workload) : { outcome: "skipped", ...DELETED };
    const passing = assessment.outcome === "skipped" && PASSING.includes(assessment.reason);
    if (!workload || (assessment.outcome !== "planned" && !passing)) return this.settle(waiting, pace, assessment);

    if (assessment.outcome === "planned") waiting.step = { ...assessment, workload };
    const obstacle = passing
      ? { what: `${workload.key} (${assessment.reason})`, ours: false }
      : obstacleTo(waiting.step);
    if (!obstacle) {
      rooms.clear();
      this.lastStart = clock.now();
      this.launch(this.newFlight(pace, workload, waiting.step), waiting);
      return undefined;
    }
    waiting.blockedSince = obstacle.ours ? undefined : (waiting.blockedSince ?? clock.now());
    if (!pulse.hasCome((waiting.blockedSince ?? Infinity) + milliseconds(policy.podTimeout))) return obstacle.what;
    return this.settle(waiting, pace, passing ? assessment : { outcome: "skipped", ...blocked(obstacle.what, policy) });
  }

  /** Ends a workload that never took off. */
  private settle({ step }: Waiting, { name: stage }: Pace, assessment: Assessment): undefined {
    const { workload, method, stale } = step;
    const report = describe(workload, assessment);
    const { outcome, reason, detail } = report;
    this.results.set(workload.key, report);
    this.run.journal.noteEnding({ workload: workload.key, outcome, stage, method, pods: stale.length, reason, detail });
    this.run.narrator.finish(workload.key);
    return undefined;
  }

  private recordHasRoom({ allPods }: Workload): boolean {
    const recorded = this.flights.values().reduce((sum, { entry }) => sum + entry.oldPods.length, 0);
    return this.flights.size < MOST_WORKLOADS_IN_FLIGHT && recorded + allPods.length <= MOST_PODS_IN_A_WORKLOAD;
  }

  private newFlight(pace: Pace, workload: Workload, { method, stale }: Planned): Flight {
    // What a failed attempt left is soaked as a successor would be, before any healthy pod is given up for it.
    const doubted = method === "evict" && this.run.journal.record.failedBefore.includes(workload.key);
    const isOld = (pod: Pod): boolean => !doubted || !isLive(pod) || this.run.injector.standing(pod) !== "current";
    return new Flight(this.run, pace, workload, {
      uid: workload.uid,
      stage: pace.name,
      method,
      startedAt: this.run.journal.elapsed(),
      pods: stale.length,
      replicas: workload.replicas,
      oldPods: workload.allPods.filter(isOld).map(({ metadata }) => metadata.uid),
      template: templateDigest(workload, this.run.policy),
      fields: [],
    });
  }

  private launch(flight: Flight, waiting?: Waiting): void {
    const { ledger, pulse, brake } = this.run;
    this.flights.add(flight);
    ledger.claims.set(flight.entry.uid, flight);
    this.sampler.sample(flight.workload);
    void fly(flight)
      .then((verdict) => this.land(flight, verdict, waiting))
      .catch((error: Error) => {
        // Its entry stays in the record, so the next run takes it up as it would after a kill.
        this.error ??= error;
        brake.engage({ state: "halted", reason: "cluster-error", detail: error.message });
      })
      .finally(() => {
        this.sampler.sampleLast(flight.workload);
        this.flights.delete(flight);
        if (!this.error) ledger.claims.delete(flight.entry.uid);
        pulse.poke();
      });
  }

  private land({ workload, entry, notes }: Flight, verdict: Partial<WorkloadReport>, waiting?: Waiting): void {
    if (verdict.outcome === "planned") {
      if (!waiting) return;
      if (this.run.brake.stop || ++waiting.turns < MOST_TURNS) return void this.queue.push(waiting);
      verdict = { outcome: "skipped", ...blocked("it to stop changing", this.run.policy) };
    }
    const { namespace, kind, name, key } = workload;
    const { stage, method, pods } = entry;
    const allNotes = [...(waiting?.step.notes ?? []), ...notes];
    const report = { namespace, kind, name, outcome: "restarted" as const, stage, method, pods, ...verdict };
    this.results.set(key, allNotes.length > 0 ? { ...report, notes: allNotes } : report);
    this.run.narrator.finish(key);
  }
}
