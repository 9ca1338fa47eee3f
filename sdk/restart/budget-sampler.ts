import type { RecordWriter } from "../engine/record/writer.ts";
import { budgetKey, budgetState } from "../fleet/budget.ts";
import { isRoutine, type Fleet, type FleetKind } from "../fleet/fleet.ts";
import { isReady } from "../fleet/pod.ts";
import { topUidOf, type Workload } from "../fleet/workload.ts";
import type { DisruptionBudget, KubeObject } from "../model/kubernetes.ts";

/** Records the Ready pods and the minimum of each budget over a workload in flight, for the timeline that `status` draws. */
export class BudgetSampler {
  readonly #fleet: Fleet;
  readonly #record: RecordWriter;
  readonly #lastNoted = new Map<string, string>();
  /** The UIDs of the workloads and budgets that have changed. A budget's status changes with any workload under it. */
  readonly #changed = new Set<string>();
  /** The UIDs of the budgets that each workload was under at its last sample. */
  readonly #budgetsOf = new Map<string, string[]>();

  constructor(fleet: Fleet, record: RecordWriter) {
    this.#fleet = fleet;
    this.#record = record;
    fleet.subscribe((kind, object, previous) => {
      if (this.#isNews(kind, object, previous)) this.#changed.add(topUidOf(fleet, kind, object));
    });
  }

  sample({ pods, uid, replicas }: Workload): void {
    const budgets = this.#fleet.budgetsOver(pods);
    this.#budgetsOf.set(
      uid,
      budgets.map(({ metadata }) => metadata.uid),
    );
    for (const budget of budgets) {
      const { ready, minimum } = budgetState(this.#fleet, budget, { sizes: new Map([[uid, replicas]]) });
      const key = budgetKey(budget);
      if (this.#lastNoted.get(key) !== `${ready}/${minimum}`) this.#record.noteBudget(key, ready, minimum);
      this.#lastNoted.set(key, `${ready}/${minimum}`);
    }
  }

  sampleChanged(inFlight: Iterable<Workload>): void {
    const changed = this.#changed;
    if (changed.size === 0) return;
    for (const workload of inFlight) {
      const budgets = this.#budgetsOf.get(workload.uid);
      if (changed.has(workload.uid) || budgets?.some((uid) => changed.has(uid))) this.sample(workload);
    }
    changed.clear();
  }

  sampleLast(workload: Workload): void {
    this.sample(workload);
    this.#budgetsOf.delete(workload.uid);
  }

  #isNews(kind: FleetKind, object: KubeObject, previous?: KubeObject): boolean {
    if (kind === "Pod") return isReady(object) || (previous !== undefined && isReady(previous));
    if (kind !== "PodDisruptionBudget") return !isRoutine(kind, object, previous);
    // A budget's status mostly repeats what its pods have just shown.
    const budget = object as DisruptionBudget;
    return (
      this.#lastNoted.get(budgetKey(budget)) !== `${budget.status?.currentHealthy}/${budget.status?.desiredHealthy}`
    );
  }
}
