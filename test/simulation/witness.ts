import { isAgent } from "./agents.ts";
import type { Request } from "./client.ts";
import { templateHash } from "./controllers/control-loop.ts";
import type { Disruption } from "./controllers/disruption.ts";
import { isLive, isServing, workloadOf } from "./pods.ts";
import { blockedPrograms, POLICY_KINDS } from "./selectors.ts";
import { keyOf, type Store } from "./store.ts";
import { isInjected } from "./webhook.ts";

/**
 * Why a pod went, or stopped being Ready. "evict" and "delete" are the product's requests, and "crash" is the pod's own
 * fate. A pod is sick by the "change" that reached it, by a change to its "dependency", or by an "accident".
 */
export type Cause = "evict" | "delete" | "controller" | "preemption" | "crash" | "change" | "dependency" | "accident";

export interface Incident {
  at: number;
  workload: string;
  pod: string;
  cause: Cause;
}

/** How many of a workload's pods are Ready from then on, and how many it wants. */
export interface Level {
  at: number;
  serving: number;
  wanted: number;
}

export interface Removal {
  at: number;
  workload: string;
  pod: string;
  node: string;
  cause: Cause;
  wasServing: boolean;
  wasInjected: boolean;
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
  /** When the product first evicted from a workload, changed its template or wrote a rule for it, in order. "node NAME" is for a node's agent. */
  readonly starts = new Map<string, number>();
  /** Each time the product took a rule back, exempted a workload or changed a template once more. */
  readonly undoings: number[] = [];
  /** Each time a write left a pod without a rule that it had when the record began. */
  readonly lapses: { at: number; workload: string }[] = [];
  /** Each time an agent stopped being Ready. */
  readonly silences: { node: string; from: number; until: number }[] = [];
  /** Each time a pod turned Ready for the first time. */
  readonly arrivals: { at: number; workload: string; pod: string }[] = [];
  /** By workload: when its first injected pod was bound, and when a new pod of it first crashed. */
  readonly injected = new Map<string, number>();
  readonly crashes = new Map<string, number>();
  /** Each time a pod stopped being Ready by itself. */
  readonly relapses: Incident[] = [];
  /** Each time an ailment kept a container that had just started from turning Ready. */
  readonly failedStarts: Incident[] = [];
  #levels = new Map<string, Level[]>();
  #policiesBefore: any[] = [];
  #lastPolicies: any[] = [];
  #loads: { at: number; node: string; policies: any[] }[] = [];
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
    for (const kind of POLICY_KINDS) store.listen(kind, () => this.#recording && this.#policiesChanged());
    store.listen("Pod", (pod, before) => isAgent(pod ?? before) && this.#agentChanged(pod, before));
    for (const kind of ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]) {
      store.listen(kind, (object, before) => {
        const workload = keyOf((object ?? before).metadata);
        this.#noteLevel(workload, replicasOf(workload));
      });
    }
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
      this.#noteLevel(workload, replicas);
      if (!this.#recording) return;

      const at = store.clock.now();
      if (!before) this.#newPods.add(uid);
      if (wasStarting && isServing(pod)) this.arrivals.push({ at, workload, pod: name });
      if (pod?.spec.nodeName && isInjected(pod) && !this.injected.has(workload)) this.injected.set(workload, at);
      const inFlight = Math.max(0, replicas - tally.live) + tally.starting.size;
      if (inFlight !== tally.inFlight) this.#changes.push([workload, inFlight - tally.inFlight]);
      tally.inFlight = inFlight;

      const cause = isLive(pod) && this.#cause === "controller" ? "crash" : this.#cause;
      if (isLive(before) && !isLive(pod)) {
        const was = { wasServing: isServing(before), wasInjected: isInjected(before), wasNew: this.#newPods.has(uid) };
        this.removals.push({ at, workload, pod: name, node: before.spec.nodeName, cause, ...was });
        if (cause === "evict" || cause === "delete") this.#started(workload);
      }
      if (!isServing(before) || isServing(pod)) return;
      if (isLive(pod)) this.relapses.push({ at, workload, pod: name, cause });
      if (cause === "crash" && !this.crashes.has(workload)) this.crashes.set(workload, at);
      const isAnswered = tally.answersAt.values().some((time) => time <= at);
      if (!isAnswered && replicas > 0) this.outages.push({ at, workload, cause });
      for (const budget of disruption.selecting(before)) {
        const { serving, minimum } = disruption.measure(budget);
        if (serving < minimum) this.breaches.push({ at, budget: keyOf(budget.budget.metadata), workload, cause });
      }
    });
  }

  /** Of what is happening at this instant. */
  get cause() {
    return this.#cause;
  }

  begin() {
    this.#recording = true;
    this.#policiesBefore = this.#lastPolicies = this.#policies();
  }

  /** Each level that a workload was at between these times. */
  levels(workload: string, from: number, until = from): Level[] {
    const all = this.#levels.get(workload) ?? [];
    return all.filter(({ at }, index) => at <= until && (all[index + 1]?.at ?? Infinity) >= from);
  }

  /** Whether the policies that are written block something for this pod that they did not when the record began. */
  isUnderNewRules(pod: any, policies = this.#policies()) {
    const before = blockedPrograms(this.#policiesBefore, pod);
    return blockedPrograms(policies, pod).some((program) => !before.includes(program));
  }

  /** When the agent of its node first loaded a new rule that selects this pod. */
  enforcedAt(pod: any) {
    const loads = this.#loads.filter(({ node }) => node === pod.spec.nodeName);
    return loads.find(({ policies }) => this.isUnderNewRules(pod, policies))?.at ?? Infinity;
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

  /** The most of these nodes whose agents were not Ready at any one instant. */
  mostSilent(counts: (node: string) => boolean = () => true) {
    const own = this.silences.filter(({ node }) => counts(node));
    return Math.max(0, ...own.map(({ from: at }) => own.filter(({ from, until }) => from <= at && at < until).length));
  }

  requested(request: Request, isWrite: boolean) {
    this.requests += 1;
    if (isWrite) this.writes.push({ ...request, at: this.#store.clock.now() });
  }

  patched(object: any, before: any) {
    const { template } = object.spec ?? {};
    const isChanged = template && templateHash(template) !== templateHash(before.spec.template);
    if (template && isAgent(template)) return void (isChanged && this.undoings.push(this.#store.clock.now()));
    const isUndoing = isChanged && this.starts.has(keyOf(object.metadata));
    if (isUndoing || object.webhooks) this.undoings.push(this.#store.clock.now());
    if (isChanged) this.#started(keyOf(object.metadata));
  }

  loaded(node: string, policies: any[]) {
    this.#loads.push({ at: this.#store.clock.now(), node, policies });
  }

  keptFromStarting(pod: any, cause: Cause) {
    this.failedStarts.push({ at: this.#store.clock.now(), workload: workloadOf(pod), pod: pod.metadata.name, cause });
  }

  /** Puts whatever pod goes, or stops being Ready, during `act` down to `cause`. */
  blaming(cause: Cause, act: () => void) {
    this.#cause = cause;
    try {
      act();
    } finally {
      this.#cause = "controller";
    }
  }

  #policies() {
    return POLICY_KINDS.flatMap((kind) => this.#store.all(kind));
  }

  #policiesChanged() {
    const [at, earlier, policies] = [this.#store.clock.now(), this.#lastPolicies, this.#policies()];
    this.#lastPolicies = policies;
    for (const pod of this.#store.all("Pod").filter((each) => isLive(each) && each.spec.nodeName)) {
      const [was, is] = [this.isUnderNewRules(pod, earlier), this.isUnderNewRules(pod, policies)];
      if (is && !was) this.#started(workloadOf(pod));
      if (was && !is) this.undoings.push(at);
      const blocked = blockedPrograms(policies, pod);
      const hasLapsed = blockedPrograms(this.#policiesBefore, pod).some((program) => !blocked.includes(program));
      if (hasLapsed) this.lapses.push({ at, workload: workloadOf(pod) });
    }
  }

  #agentChanged(pod: any, before: any) {
    if (this.#cause === "delete" && isLive(before) && !isLive(pod)) this.#started(`node ${before.spec.nodeName}`);
    if (isServing(pod) === isServing(before)) return;
    const [node, now] = [(pod ?? before).spec.nodeName, this.#store.clock.now()];
    const last = this.silences.findLast((silence) => silence.node === node);
    if (!isServing(pod)) this.silences.push({ node, from: now, until: Infinity });
    else if (last) last.until = now;
  }

  #noteLevel(workload: string, wanted: number | undefined) {
    if (wanted === undefined) return;
    const levels = this.#levels.get(workload) ?? [];
    const serving = this.#tallies.get(workload)?.answersAt.size ?? 0;
    const last = levels.at(-1);
    if (last?.serving === serving && last.wanted === wanted) return;
    if (!this.#recording) levels.length = 0;
    levels.push({ at: this.#store.clock.now(), serving, wanted });
    this.#levels.set(workload, levels);
  }

  #started(workload: string) {
    if (!this.starts.has(workload)) this.starts.set(workload, this.#store.clock.now());
  }
}
