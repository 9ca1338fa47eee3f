import type { Ramp } from "../../engine/live/ramp.ts";
import { budgetKey, budgetState } from "../../fleet/budget.ts";
import { isNodeUp } from "../../fleet/node-states.ts";
import { requestsOf } from "../../fleet/resources.ts";
import { findAgain, isDeleted, type Workload } from "../../fleet/workload.ts";
import { milliseconds } from "../../model/duration.ts";
import type { PodTemplate } from "../../model/kubernetes.ts";
import type { Capacity } from "../capacity.ts";
import type { LiveRun } from "../context.ts";
import { allowsDowntime, type Situation } from "../plan/candidate.ts";
import { surgeObstacle } from "../plan/method.ts";
import { Placement } from "../plan/placement.ts";
import type { Limits } from "../plan/stages.ts";
import { abandonedRollouts, stepObstacle } from "../plan/step-check.ts";
import { warmUpOf } from "../plan/warm-up.ts";
import type { RestartRecord } from "../record.ts";
import type { State } from "./machine/state.ts";
import type { Observation } from "./machine/transition.ts";
import { templateDigest } from "./template.ts";

export interface StagePace {
  name: string;
  soak: number;
  bake: number;
  ramp: Ramp<Limits>;
}

/** The run and the stage in which one workload is restarted. */
export interface StageContext {
  run: LiveRun;
  pace: StagePace;
  /** What the plan was made from, and when. A workload that an earlier run began has none. */
  situation?: Situation & { plannedAt: number };
}

export interface Shared {
  capacity: Capacity;
  rollbacksAreFull: () => boolean;
}

const failedKeys = ({ failed, failedBefore }: RestartRecord): string[] => [
  ...new Set([...Object.keys(failed), ...failedBefore]),
];

/** Puts what the run knows of one workload into the form that its state machine reads. */
export class Observer {
  readonly #context: StageContext & Shared;
  #digest?: { of: PodTemplate | number; value: string };

  constructor(context: StageContext & Shared) {
    this.#context = context;
  }

  /** Undefined once the workload is deleted. */
  observe(state: State, now: number, written: number): Observation | undefined {
    const { run, pace, capacity, rollbacksAreFull, situation } = this.#context;
    const { fleet, policy, injector, record, nodeState } = run;
    const workload = this.#find(state);
    if (!workload) return undefined;
    const { method } = state.entry;
    let placement: Placement | undefined;
    return {
      now,
      workload,
      policy,
      injector,
      written,
      nodeState,
      podTimeout: milliseconds(policy.podTimeout),
      soak: pace.soak,
      bake: pace.bake,
      stopped: run.stops.current !== undefined,
      rollbacksAreFull: rollbacksAreFull(),
      redeployed: this.#isRedeployed(state, workload),
      retrying: record.view.retrying.includes(workload.key),
      overwritten: record.view.overwritten[workload.key],
      serverNow: run.serverNow(),
      isNodeUp: (name) => isNodeUp(fleet, name),
      gate: () => run.gates.closed,
      warmUp: () => warmUpOf(run, workload, pace.soak),
      allowsDowntime: () => allowsDowntime(run, workload),
      obstacleTo: (pods, claim) =>
        capacity.obstacleTo({ workload, method, pods, limits: pace.ramp.limitsAt(now), alone: claim.alone }, claim) ??
        (situation &&
          stepObstacle(
            situation,
            { workload, method, pod: method === "evict" ? pods[0] : undefined },
            [...capacity.underWay(claim), ...abandonedRollouts(fleet, failedKeys(record.view))],
            (placement ??= new Placement(situation, workload, method)),
          )),
      budgets: (pods, claim) =>
        fleet.budgetsOver(pods).map((budget) => {
          const { ready, minimum } = budgetState(fleet, budget);
          return { key: budgetKey(budget), room: capacity.room(budget, claim), spare: ready - minimum };
        }),
      successorWouldPreempt(pod) {
        if (!pod.spec.nodeName) return false;
        const uncreated = Array.from({ length: workload.replicas - workload.pods.length }, () => requestsOf(pod.spec));
        return new Placement({ fleet }, workload, "evict").obstacle(pod, uncreated)?.kind === "preempts";
      },
      surgeWouldPreempt: () => new Placement({ fleet }, workload, "surge").obstacle()?.kind === "preempts",
      surgeObstacle: () => surgeObstacle({ fleet, policy, goal: injector, workload, stale: workload.pods }),
    };
  }

  #find({ workload, entry }: State): Workload | undefined {
    const { fleet } = this.#context.run;
    const found = findAgain(fleet, workload);
    if (workload.controller !== undefined || workload.replicaSets.length > 0 || isDeleted(fleet, workload))
      return found;
    // A custom resource that owns pods directly is known only through them, so it keeps the size that it had.
    return { ...(found ?? { ...workload, pods: [], allPods: [] }), replicas: entry.replicas };
  }

  #isRedeployed({ entry }: State, { template, controller }: Workload): boolean {
    if (!template) return false;
    // Each change of a controller's status brings a new copy of the same template.
    const of = controller?.metadata.generation ?? template;
    if (this.#digest?.of !== of) this.#digest = { of, value: templateDigest(template, this.#context.run.policy) };
    return this.#digest.value !== entry.template;
  }
}
