import type { Offer, ScheduledTask, TurnResult } from "../../engine/scheduler.ts";
import { allReadyBy } from "../../fleet/health/pod-history.ts";
import { betweenCrashes, injectedContainers } from "../../fleet/health/symptoms.ts";
import { isLive } from "../../fleet/pod.ts";
import { findAgain, type Workload } from "../../fleet/workload.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Obstacle } from "../capacity.ts";
import { assess, isTransient, type Assessment, type Planned } from "../plan/assess.ts";
import { DELETED } from "../plan/objections.ts";
import { describe } from "../plan/plan.ts";
import type { Limits, PlannedWorkload } from "../plan/stages.ts";
import { stepObstacle } from "../plan/step-check.ts";
import { warmUpOf } from "../plan/warm-up.ts";
import { noteEnding } from "../record.ts";
import { everReady, initialState, uidOf, type Histories, type State } from "./machine/state.ts";
import { blocked } from "./machine/transition.ts";
import type { StageContext } from "./observer.ts";
import { isAboutToFail, reportOf, type Restarts } from "./restarts.ts";
import { templateDigest } from "./template.ts";

/** A workload that keeps changing under us gets this many turns. */
const MOST_TURNS = 5;

type Context = Required<StageContext> & { restarts: Restarts };

/** A planned workload that waits for its turn. The plan may be hours old by then, so it is assessed afresh. */
export class RestartTask implements ScheduledTask {
  readonly key: string;
  readonly #context: Context;
  readonly #planned: PlannedWorkload;
  /** When all the pods that the workload had at its first offer will have had their warm-up. */
  #warmBy?: number;

  constructor(context: Context, planned: PlannedWorkload) {
    this.key = planned.workload.key;
    this.#context = context;
    this.#planned = planned;
  }

  offer(limits: Limits, turns: number): Offer {
    const { run, situation } = this.#context;
    const skip = (assessment: Assessment) => () => this.#skip(assessment);
    const waitFor = (obstacle: Obstacle): Offer => ({
      obstacle,
      skip: () => this.#skip({ outcome: "skipped", ...blocked(obstacle.what, run.policy) }),
    });
    // Assessing is costly, so it is left out while the run's own steps are in the way.
    const early = this.#earlyObstacle(limits);
    if (early?.ours) return waitFor(early);

    // The workload had an earlier turn, and has failed since. It gets no other.
    if (this.#context.restarts.driverOf(this.#planned.workload.uid)?.state.entry.harm) return { skip: () => undefined };
    const workload = findAgain(run.fleet, this.#planned.workload);
    if (!workload) return { skip: skip({ outcome: "skipped", ...DELETED }) };
    const assessment = assess({ ...situation, partlyEvicted: run.record.view.partlyEvicted }, workload);
    const transient = transientReason(assessment, workload);
    if (transient) return { obstacle: { what: `${this.key} (${transient})`, ours: false }, skip: skip(assessment) };
    if (assessment.outcome !== "planned") return { skip: skip(assessment) };
    if (turns >= MOST_TURNS)
      return { skip: skip({ outcome: "skipped", ...blocked("it to stop changing", run.policy) }) };
    const step = { ...assessment, workload };
    const obstacle = this.#obstacleTo(step, limits);
    return (
      this.#awaitSteadyPods(step) ??
      this.#awaitWarmPods(step) ??
      (obstacle ? waitFor(obstacle) : { start: () => this.#start(step) })
    );
  }

  #obstacleTo({ workload, method, stale, alone }: PlannedWorkload, limits: Limits): Obstacle | undefined {
    const { restarts, run } = this.#context;
    const earlier = restarts.driverOf(workload.uid)?.state;
    if (earlier && (earlier.phase === "rolling-back" || isAboutToFail(earlier)))
      return { what: `the rollback of ${this.key}`, ours: true };
    if (!restarts.recordHasRoom(workload)) return { what: "room in the run record", ours: true };
    const serving = stale.filter((pod) => run.injector.stuck?.(pod) === undefined);
    const pods = method === "evict" ? serving.slice(-1) : workload.pods;
    return restarts.capacity.obstacleTo({ workload, method, pods, limits, alone });
  }

  /** A surge that was assessed while the run's other new pods fill the nodes would be skipped, so it waits for them. */
  #earlyObstacle(limits: Limits): Obstacle | undefined {
    const obstacle = this.#obstacleTo(this.#planned, limits);
    if (obstacle) return obstacle;
    const { run, situation, restarts } = this.#context;
    const underWay = this.#planned.method === "surge" && run.fleet.knowsRoom ? restarts.capacity.underWay() : [];
    return underWay.length > 0 ? stepObstacle(situation, this.#planned, underWay) : undefined;
  }

  /** A pod that is Ready between two crashes must not be counted on. */
  #awaitSteadyPods(step: PlannedWorkload): Offer | undefined {
    const { run } = this.#context;
    const shaky = step.workload.pods
      .filter((pod) => !this.#isLeftFromFailure(step, pod))
      .flatMap((pod) => betweenCrashes(pod, run.serverNow()) ?? []);
    const [first] = shaky;
    if (!first) return undefined;
    const detail = `It was already unhealthy: its pod ${first.name} keeps crashing, and is Ready only in between; repair it first.`;
    const skip = (): void => this.#skip({ outcome: "skipped", reason: "unhealthy", detail });
    if (shaky.some(({ restarts }) => restarts > 1)) return { skip };
    const obstacle = { what: `pod ${first.name} to stay up`, ours: false };
    return { obstacle, skip, wakeAt: run.clock.now() + first.steadyIn };
  }

  /** The pods that an eviction leaves to serve may themselves have only just started. */
  #awaitWarmPods({ workload, method }: PlannedWorkload): Offer | undefined {
    const { run, pace } = this.#context;
    const warmUp = method === "evict" && workload.replicas > 1 ? warmUpOf(run, workload, pace.soak) : 0;
    if (warmUp === 0) return undefined;
    const now = run.clock.now();
    const wakeAt = Math.min(
      now + allReadyBy(workload.pods) + warmUp - run.serverNow(),
      (this.#warmBy ??= now + warmUp),
    );
    const obstacle = { what: `the pods of ${this.key} to warm up`, ours: true };
    return now < wakeAt ? { obstacle, wakeAt, skip: () => undefined } : undefined;
  }

  /** An injected pod from a failed attempt may be between two crashes, so it is soaked like a new pod. */
  #isLeftFromFailure({ method }: Planned, pod: Pod): boolean {
    const { record, injector } = this.#context.run;
    const failedBefore = method === "evict" && record.view.failedBefore.includes(this.key);
    return failedBefore && isLive(pod) && injector.statusOf(pod) === "current";
  }

  #skip(assessment: Assessment): void {
    const { run, restarts, pace } = this.#context;
    const { workload, method, stale } = this.#planned;
    const report = describe(workload, assessment);
    const { outcome, reason, detail } = report;
    restarts.setResult(this.key, report);
    noteEnding(run.record, {
      workload: this.key,
      outcome,
      stage: pace.name,
      method,
      pods: stale.length,
      reason,
      detail,
    });
  }

  async #start(step: PlannedWorkload): Promise<TurnResult> {
    const { restarts, run, pace, situation } = this.#context;
    const state = await restarts.start({ run, pace, situation }, this.#firstState(step));
    const report = reportOf(state, step.notes);
    if (!report) return "again";
    restarts.setResult(this.key, report);
    return report.outcome === "restarted" ? "succeeded" : "ended";
  }

  #firstState(step: PlannedWorkload): State {
    const { run, pace } = this.#context;
    const { workload, method, stale, alone = false } = step;
    const histories = this.#stillWatched(step);
    const old = workload.allPods.filter((pod) => !this.#isLeftFromFailure(step, pod) && !histories.has(uidOf(pod)));
    const entry = {
      uid: workload.uid,
      stage: pace.name,
      method,
      startedAt: run.record.elapsed(),
      pods: stale.length,
      replicas: workload.replicas,
      oldPods: old.map(uidOf),
      template: templateDigest(workload.template, run.policy),
      containers: this.#containersToKeep(workload),
      fields: [],
    };
    return { ...initialState(workload, entry, run.clock.now()), alone, histories, passed: everReady(histories) };
  }

  /** The pods that an earlier turn made stay under watch, unless this turn is to replace them. */
  #stillWatched({ workload, method, stale }: PlannedWorkload): Histories {
    const earlier = this.#context.restarts.driverOf(workload.uid)?.state;
    const histories = new Map(method === "evict" && earlier?.phase === "watching" ? earlier.histories : []);
    for (const pod of stale) histories.delete(uidOf(pod));
    return histories;
  }

  /** The sidecars that new pods must keep. The one that `until` asks for is left out, as its lack is "not-injected". */
  #containersToKeep(workload: Workload): string[] | undefined {
    const { dropContainers, until } = this.#context.run.policy;
    const names = injectedContainers(workload).filter(
      (name) => name !== until?.container && !dropContainers.includes(name),
    );
    return names.length > 0 ? names : undefined;
  }
}

/** Why the assessment may change by itself soon, if it may. */
function transientReason(assessment: Assessment, { pods, replicas }: Workload): string | undefined {
  if (assessment.outcome === "skipped" && isTransient(assessment.reason)) return assessment.reason;
  // A workload that is being deleted seems current if the watch shows its pods gone before it shows the deletion.
  return assessment.outcome === "current" && pods.length < replicas ? "it lacks pods" : undefined;
}
