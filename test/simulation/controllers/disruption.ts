import { ApiError } from "../../../sdk/model/errors.ts";
import { isLive, isServing, scaled, workloadOf } from "../pods.ts";
import { matchesLabels } from "../selectors.ts";
import { keyOf, type Store } from "../store.ts";
import { controlLoop } from "./control-loop.ts";

const KIND = "PodDisruptionBudget";

interface Tally {
  budget: any;
  pods: number;
  serving: number;
  /** How many of its pods each workload has. */
  workloads: Map<string, number>;
}

/** The disruption controller, and the eviction API that spends what it allows. */
export class Disruption {
  #store: Store;
  #replicasOf: (workload: string) => number;
  #tallies = new Map<string, Tally>();
  /** By namespace and first label, so that a pod's event does not visit every budget. */
  #index = new Map<string, Set<Tally>>();

  constructor(store: Store, replicasOf: (workload: string) => number) {
    this.#store = store;
    this.#replicasOf = replicasOf;
    const enqueue = controlLoop(store, KIND, undefined, (budget) => {
      const tally = this.#tallies.get(keyOf(budget.metadata))!;
      const { serving, minimum, expected } = this.measure(tally);
      store.setStatus(budget, {
        observedGeneration: budget.metadata.generation,
        expectedPods: expected,
        currentHealthy: serving,
        desiredHealthy: minimum,
        disruptionsAllowed: expected === 0 ? 0 : Math.max(0, serving - minimum),
      });
    });
    store.listen(KIND, (budget, before) => budget?.spec !== before?.spec && this.#reindex(budget, before));
    store.listen("Pod", (pod, before) => {
      for (const tally of this.selecting(pod ?? before)) {
        count(tally, before, -1);
        count(tally, pod, 1);
        enqueue(tally.budget.metadata);
      }
    });
  }

  selecting(pod: any): Tally[] {
    const { namespace, labels = {} } = pod.metadata;
    return ["", ...Object.entries(labels).map((label) => label.join("="))]
      .flatMap((label) => [...(this.#index.get(`${namespace}/${label}`) ?? [])])
      .filter(({ budget }) => matchesLabels(budget.spec.selector, labels));
  }

  /** How a budget stands at this instant, which its status shows only a moment later. */
  measure({ budget, pods, serving, workloads }: Tally) {
    const { minAvailable, maxUnavailable } = budget.spec;
    if (typeof minAvailable === "number") return { serving, minimum: minAvailable, expected: pods };
    const expected = workloads.keys().reduce((sum, workload) => sum + this.#replicasOf(workload), 0);
    const minimum =
      maxUnavailable === undefined
        ? scaled(minAvailable, expected, Math.ceil)
        : Math.max(0, expected - scaled(maxUnavailable, expected, Math.ceil));
    return { serving, minimum, expected };
  }

  /** In the API server's order: the budget is charged before the UID is compared. */
  evict({ namespace, name, uid }: { namespace?: string; name: string; uid: string }) {
    const pod = this.#store.get("Pod", { namespace, name });
    if (!pod) throw new ApiError(404, `pods "${name}" not found`);
    if (isLive(pod) && pod.status.phase === "Running") this.#charge(pod);
    if (pod.metadata.uid !== uid) throw new ApiError(409, "Precondition failed: the UID differs");
    this.#store.delete(pod);
  }

  #charge(pod: any) {
    const [tally, another] = this.selecting(pod);
    if (another) throw new ApiError(500, "This pod has more than one PodDisruptionBudget, which is not supported.");
    if (!tally) return;
    const budget = this.#store.get(KIND, tally.budget.metadata);
    const { observedGeneration, disruptionsAllowed, currentHealthy, desiredHealthy } = budget.status ?? {};
    const isHealthy = currentHealthy >= desiredHealthy && desiredHealthy > 0;
    if (!isServing(pod) && (isHealthy || budget.spec.unhealthyPodEvictionPolicy === "AlwaysAllow")) return;
    if (observedGeneration !== budget.metadata.generation || disruptionsAllowed === 0) {
      throw new ApiError(429, "Cannot evict pod as it would violate the pod's disruption budget.", [
        "DisruptionBudget",
      ]);
    }
    this.#store.setStatus(budget, { ...budget.status, disruptionsAllowed: disruptionsAllowed - 1 });
  }

  #reindex(budget: any, before: any) {
    const key = keyOf((budget ?? before).metadata);
    if (before) this.#index.get(indexKey(before))?.delete(this.#tallies.get(key)!);
    this.#tallies.delete(key);
    if (!budget) return;
    const tally: Tally = { budget, pods: 0, serving: 0, workloads: new Map() };
    this.#tallies.set(key, tally);
    if (!budget.spec.selector) return;
    this.#index.set(indexKey(budget), (this.#index.get(indexKey(budget)) ?? new Set()).add(tally));
    for (const pod of this.#store.all("Pod")) if (this.selecting(pod).includes(tally)) count(tally, pod, 1);
  }
}

function indexKey({ metadata, spec }: any) {
  return `${metadata.namespace}/${Object.entries(spec.selector?.matchLabels ?? {})[0]?.join("=") ?? ""}`;
}

function count(tally: Tally, pod: any, change: number) {
  if (!pod) return;
  tally.pods += change;
  if (isServing(pod)) tally.serving += change;
  const members = (tally.workloads.get(workloadOf(pod)) ?? 0) + change;
  if (members === 0) tally.workloads.delete(workloadOf(pod));
  else tally.workloads.set(workloadOf(pod), members);
}
