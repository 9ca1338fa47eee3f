import type { Request } from "./client.ts";
import { templateHash } from "./controllers/control-loop.ts";
import type { Disruption } from "./controllers/disruption.ts";
import { isLive, isServing, workloadOf } from "./pods.ts";
import { keyOf, type Store } from "./store.ts";
import { isInjected } from "./webhook.ts";

type Cause = "evict" | "delete" | "controller" | "crash" | "preemption";

export interface Removal {
  at: number;
  workload: string;
  pod: string;
  node: string;
  cause: Cause;
  wasServing: boolean;
  /** The pod was created after the record began. */
  wasNew: boolean;
}

interface Tally {
  live: number;
  /** When each Ready pod begins to answer, by UID. */
  answersAt: Map<string, number>;
  /** Live pods that have not yet been Ready. */
  starting: Set<string>;
  inFlight: number;
}

/** What really happened, from the store's own events. Tests judge by this, never by the product's report. */
export class Witness {
  /** The product's requests: how many in all, and each write. */
  requests = 0;
  readonly writes: (Request & { at: number })[] = [];
  readonly removals: Removal[] = [];
  /** Each time a workload's last pod that was Ready, and really answered, went. */
  readonly outages: { at: number; workload: string; cause: Cause }[] = [];
  /** Each time a Ready pod's going left a budget below its minimum. */
  readonly breaches: { at: number; budget: string; workload: string; cause: Cause }[] = [];
  /** When the product first evicted from a workload or changed its template, in order. */
  readonly starts = new Map<string, number>();
  /** Each time a pod turned Ready for the first time. */
  readonly arrivals: { at: number; workload: string; pod: string }[] = [];
  /** By workload: when its first injected pod was bound, and when a new pod of it first crashed. */
  readonly injected = new Map<string, number>();
  readonly crashes = new Map<string, number>();
  /** Each time a pod stopped being Ready by itself. */
  readonly relapses: { at: number; workload: string }[] = [];
  #changes: [workload: string, change: number][] = [];
  #tallies = new Map<string, Tally>();
  #newPods = new Set<string>();
  #recording = false;
  #cause: Cause = "controller";
  #store: Store;

  constructor(
    store: Store,
    disruption: Disruption,
    replicasOf: (workload: string) => number | undefined,
    listenMsOf: (pod: any) => number,
  ) {
    this.#store = store;
    store.listen("Pod", (pod, before) => {
      const workload = workloadOf(pod ?? before);
      const replicas = replicasOf(workload);
      if (replicas === undefined) return;
      const tally = this.#tallies.get(workload) ?? {
        live: 0,
        answersAt: new Map(),
        starting: new Set<string>(),
        inFlight: 0,
      };
      this.#tallies.set(workload, tally);
      const { uid, name } = (pod ?? before).metadata;
      tally.live += Number(isLive(pod)) - Number(isLive(before));
      if (!isServing(pod)) tally.answersAt.delete(uid);
      else if (!isServing(before)) tally.answersAt.set(uid, store.clock.now() + listenMsOf(pod));
      if (!before) tally.starting.add(uid);
      const wasStarting = (isServing(pod) || !isLive(pod)) && tally.starting.delete(uid);
      if (!this.#recording) return;

      const at = store.clock.now();
      if (!before) this.#newPods.add(uid);
      if (wasStarting && isServing(pod)) this.arrivals.push({ at, workload, pod: name });
      if (pod?.spec.nodeName && isInjected(pod) && !this.injected.has(workload)) this.injected.set(workload, at);
      const inFlight = Math.max(0, replicas - tally.live) + tally.starting.size;
      if (inFlight !== tally.inFlight) this.#changes.push([workload, inFlight - tally.inFlight]);
      tally.inFlight = inFlight;

      const cause = isLive(pod) ? "crash" : this.#cause;
      if (isLive(before) && !isLive(pod)) {
        const [wasServing, wasNew] = [isServing(before), this.#newPods.has(uid)];
        this.removals.push({ at, workload, pod: name, node: before.spec.nodeName, cause, wasServing, wasNew });
        if (cause === "evict" || cause === "delete") this.#started(workload);
      }
      if (!isServing(before) || isServing(pod)) return;
      if (cause === "crash") this.relapses.push({ at, workload });
      if (cause === "crash" && !this.crashes.has(workload)) this.crashes.set(workload, at);
      const isAnswered = tally.answersAt.values().some((time) => time <= at);
      if (!isAnswered && replicas > 0) this.outages.push({ at, workload, cause });
      for (const budget of disruption.selecting(before)) {
        const { serving, minimum } = disruption.measure(budget);
        if (serving < minimum) this.breaches.push({ at, budget: keyOf(budget.budget.metadata), workload, cause });
      }
    });
  }

  begin() {
    this.#recording = true;
  }

  /** The most workloads, and the most pods, that were at any instant gone or not yet Ready. */
  peak(counts: (workload: string) => boolean = () => true) {
    const current = new Map<string, number>();
    const peak = { workloads: 0, pods: 0 };
    let pods = 0;
    for (const [workload, change] of this.#changes.filter(([name]) => counts(name))) {
      const inFlight = (current.get(workload) ?? 0) + change;
      if (inFlight === 0) current.delete(workload);
      else current.set(workload, inFlight);
      pods += change;
      peak.pods = Math.max(peak.pods, pods);
      peak.workloads = Math.max(peak.workloads, current.size);
    }
    return peak;
  }

  requested(request: Request, isWrite: boolean) {
    this.requests += 1;
    if (isWrite) this.writes.push({ ...request, at: this.#store.clock.now() });
  }

  patched(object: any, before: any) {
    const { template } = object.spec ?? {};
    if (template && templateHash(template) !== templateHash(before.spec.template))
      this.#started(keyOf(object.metadata));
  }

  /** Puts whatever pod goes during `act` down to `cause`. */
  blaming(cause: Cause, act: () => void) {
    this.#cause = cause;
    try {
      act();
    } finally {
      this.#cause = "controller";
    }
  }

  #started(workload: string) {
    if (!this.starts.has(workload)) this.starts.set(workload, this.#store.clock.now());
  }
}
