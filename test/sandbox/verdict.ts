import { controllerOf, isConfined, isFinished, isReady, selects, workloadOf } from "./pods.ts";

/** Times are in milliseconds since 1970. Workloads and budgets are named `namespace/name`; lists of them are sorted. */
export interface Verdict {
  /** Workloads that fell to zero Ready pods while they wanted some, whatever the cause. */
  outages: string[];
  /** Budgets that fell below their minimum, whatever the cause. */
  brokenBudgets: string[];
  /** Each step of those two, with the pod whose loss it was. */
  incidents: Incident[];
  /** Workloads that lost a pod which had itself been created while watching. */
  replacedTwice: string[];
  /** Workloads, and bare pods, that lost a pod from before the start, in the order of their first loss. */
  touched: string[];
  /** Every pod seen, in the order of its appearance. */
  pods: PodHistory[];
  /** Ready pods of each workload, and of each budget: at the start, and after each change. */
  ready: Record<string, Sample[]>;
  budgets: Record<string, Sample[]>;
  /** The least of each `ready` series. */
  minReady: Record<string, number>;
  /** The most workloads, and pods, that were at once short of Ready pods or above their size. */
  peak: { workloads: number; pods: number };
  /** How often the watch of pods expired, and may have missed changes: only when the API server restarts. */
  gaps: number;
}

export interface Incident {
  type: "outage" | "broken-budget";
  subject: string;
  pod: string;
  /** The pod was deleted or evicted, or else turned unready by itself. */
  cause: "deleted" | "unready";
  at: number;
}

export interface PodHistory {
  uid: string;
  name: string;
  workload: string;
  /** The workload's; "Pod" for a bare one. */
  kind: string;
  node?: string;
  confined: boolean;
  /** Absent for a pod from before the start. */
  createdAt?: number;
  /** When it was first seen Ready. */
  readyAt?: number;
  /** When its deletion began, and ended. */
  deletedAt?: number;
  goneAt?: number;
}

export interface Sample {
  at: number;
  ready: number;
}

export interface Change {
  object: any;
  deleted: boolean;
  at: number;
}

interface Workload {
  name: string;
  kind: string;
  /** The Deployment or the like; null once deleted, and undefined for a kind that is not watched. */
  object?: any;
  pods: Map<string, any>;
  atStart?: { ready: number; live: number };
}

const nameOf = ({ metadata }: any, name = metadata.name) => `${metadata.namespace}/${name}`;
const isLive = (pod: any) => !pod.metadata.deletionTimestamp && !isFinished(pod);
const isRecreated = ({ kind }: { kind: string }) => !["Pod", "Job", "Node"].includes(kind);
const count = (pods: Map<string, any>, test: (pod: any) => boolean) => [...pods.values()].filter(test).length;
const sorted = (names: string[]) => [...new Set(names)].sort();

function sizeOf({ object }: Workload): number {
  if (object === undefined) return Infinity;
  if (object === null || object.metadata.deletionTimestamp) return 0;
  return object.spec.replicas ?? object.status.desiredNumberScheduled;
}

/** Replays the changes over the objects that stood at the start. */
export function judge(initial: any[], changes: Change[], started: number): Omit<Verdict, "gaps"> {
  const replay = new Replay();
  for (const object of initial) replay.apply({ object, deleted: false, at: started });
  replay.begin(started);
  for (const change of changes) replay.apply(change);

  const { incidents, ready, budgets, peak } = replay;
  const pods = [...replay.histories.values()];
  const subjects = (type: string) => sorted(incidents.filter((it) => it.type === type).map((it) => it.subject));
  const lost = pods.filter((pod) => pod.deletedAt !== undefined).sort((a, b) => a.deletedAt! - b.deletedAt!);
  return {
    outages: subjects("outage"),
    brokenBudgets: subjects("broken-budget"),
    incidents,
    replacedTwice: sorted(
      lost.filter((pod) => pod.createdAt !== undefined && isRecreated(pod)).map((it) => it.workload),
    ),
    touched: [...new Set(lost.filter((pod) => pod.createdAt === undefined).map((pod) => pod.workload))],
    pods,
    ready,
    budgets,
    minReady: Object.fromEntries(
      Object.entries(ready).map(([name, samples]) => [name, Math.min(...samples.map((it) => it.ready))]),
    ),
    peak,
  };
}

class Replay {
  readonly histories = new Map<string, PodHistory>();
  readonly incidents: Incident[] = [];
  readonly ready: Verdict["ready"] = {};
  readonly budgets: Verdict["budgets"] = {};
  readonly peak = { workloads: 0, pods: 0 };
  readonly #workloads = new Map<string, Workload>();
  readonly #budgetObjects = new Map<string, any>();
  readonly #disturbed = new Map<Workload, number>();
  readonly #leaving = new Set<string>();
  #begun = false;

  begin(at: number): void {
    this.#begun = true;
    for (const workload of this.#workloads.values()) {
      workload.atStart = { ready: count(workload.pods, isReady), live: count(workload.pods, isLive) };
      if (isRecreated(workload)) sample(this.ready, workload.name, workload.atStart.ready, at);
    }
    for (const [name, budget] of this.#budgetObjects) sample(this.budgets, name, this.#healthy(budget), at);
  }

  apply(change: Change): void {
    const { object, deleted } = change;
    if (object.kind === "Pod") return this.#applyPod(change);
    if (object.kind === "PodDisruptionBudget") {
      if (deleted) this.#budgetObjects.delete(nameOf(object));
      else this.#budgetObjects.set(nameOf(object), object);
    } else if (controllerOf(object)?.kind !== "Deployment") {
      this.#workload(object.kind, nameOf(object)).object = deleted ? null : object;
    }
  }

  #workload(kind: string, name: string): Workload {
    const key = `${kind} ${name}`;
    if (!this.#workloads.has(key)) this.#workloads.set(key, { kind, name, pods: new Map() });
    return this.#workloads.get(key)!;
  }

  #applyPod({ object: pod, deleted, at }: Change): void {
    const history = this.#record(pod, deleted, at);
    const workload = this.#workload(history.kind, history.workload);
    const before = workload.pods.get(history.uid);
    if (deleted) workload.pods.delete(history.uid);
    else workload.pods.set(history.uid, pod);
    if (!this.#begun) return;

    this.#measureDisturbance(workload);
    const wasReady = Boolean(before && isReady(before));
    if (wasReady !== (!deleted && isReady(pod))) this.#readinessChanged(pod, workload, wasReady, at);
  }

  #readinessChanged(pod: any, workload: Workload, wasReady: boolean, at: number): void {
    const history = this.histories.get(pod.metadata.uid)!;
    const cause = history.deletedAt === undefined ? "unready" : "deleted";
    const report = (type: Incident["type"], subject: string) =>
      wasReady && this.incidents.push({ type, subject, pod: history.name, cause, at });

    if (isRecreated(workload)) {
      const ready = count(workload.pods, isReady);
      sample(this.ready, workload.name, ready, at);
      if (ready === 0 && sizeOf(workload) > 0) report("outage", workload.name);
    }
    for (const [name, budget] of this.#budgetObjects) {
      if (!covers(budget, pod.metadata.namespace, pod.metadata.labels)) continue;
      const healthy = this.#healthy(budget);
      sample(this.budgets, name, healthy, at);
      if (wasReady && healthy < this.#minimum(budget)) report("broken-budget", name);
    }
  }

  #record(pod: any, deleted: boolean, at: number): PodHistory {
    const { uid, name, deletionTimestamp } = pod.metadata;
    if (!this.histories.has(uid)) {
      const owner = workloadOf(pod);
      const createdAt = this.#begun ? at : undefined;
      this.histories.set(uid, {
        uid,
        name,
        kind: owner.kind,
        workload: nameOf(pod, owner.name),
        confined: false,
        createdAt,
      });
      // A deletion that began before the start is not ours to report.
      if (deletionTimestamp && !this.#begun) this.#leaving.add(uid);
    }
    const history = Object.assign(this.histories.get(uid)!, { node: pod.spec.nodeName, confined: isConfined(pod) });
    if (isReady(pod)) history.readyAt ??= at;
    if ((deletionTimestamp || deleted) && !this.#leaving.has(uid)) history.deletedAt ??= at;
    if (deleted) history.goneAt = at;
    return history;
  }

  #measureDisturbance(workload: Workload): void {
    if (!workload.atStart || !isRecreated(workload)) return;
    const size = sizeOf(workload);
    const short = Math.min(size, workload.atStart.ready) - count(workload.pods, isReady);
    const extra = count(workload.pods, isLive) - Math.max(workload.atStart.live, size === Infinity ? 0 : size);
    const pods = Math.max(0, short) + Math.max(0, extra);
    if (pods > 0) this.#disturbed.set(workload, pods);
    else this.#disturbed.delete(workload);
    this.peak.workloads = Math.max(this.peak.workloads, this.#disturbed.size);
    this.peak.pods = Math.max(this.peak.pods, sum(this.#disturbed.values()));
  }

  #healthy(budget: any): number {
    const counts = (pod: any) => covers(budget, pod.metadata.namespace, pod.metadata.labels) && isReady(pod);
    return sum(this.#workloads.values().map(({ pods }) => count(pods, counts)));
  }

  /** From the sizes of the workloads. The budget's own status forgets a workload while it has no pod. */
  #minimum(budget: any): number {
    const { minAvailable, maxUnavailable } = budget.spec;
    const isCovered = ({ object }: Workload) =>
      object && covers(budget, object.metadata.namespace, object.spec.template.metadata.labels);
    const covered = [...this.#workloads.values()].filter(isCovered);
    const expected = covered.length > 0 ? sum(covered.map(sizeOf)) : budget.status.expectedPods;
    const scaled = (value: number | string) =>
      typeof value === "number" ? value : Math.ceil((parseInt(value) * expected) / 100);
    return maxUnavailable === undefined ? scaled(minAvailable ?? 0) : expected - scaled(maxUnavailable);
  }
}

const sum = (numbers: Iterable<number>) => [...numbers].reduce((total, number) => total + number, 0);

const covers = (budget: any, namespace: string, labels?: Record<string, string>) =>
  budget.metadata.namespace === namespace && selects(budget.spec.selector, labels);

function sample(series: Record<string, Sample[]>, name: string, ready: number, at: number): void {
  (series[name] ??= []).push({ at, ready });
}
