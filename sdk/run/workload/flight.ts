import { milliseconds } from "../../model/duration.ts";
import type { Labels, Pod } from "../../model/kubernetes.ts";
import { STAMP_ANNOTATION } from "../../model/names.ts";
import type { Policy } from "../../model/policy.ts";
import type { Skip } from "../../model/reasons.ts";
import type { Method } from "../../model/report.ts";
import { isReady } from "../../plan/pod.ts";
import type { PlannedStage } from "../../plan/stages.ts";
import { findWorkload, type Workload } from "../../plan/workload.ts";
import type { LiveRun } from "../live/context.ts";
import type { Claim } from "../live/ledger.ts";
import { digest } from "../record/digest.ts";
import type { FlightEntry, Harm } from "../record/record.ts";
import { Successors } from "../health/successors.ts";

export type Ending =
  /** "planned": it stopped short, and has pods left for a later turn. */
  | { outcome: "restarted" | "current" | "planned" }
  | ({ outcome: "skipped" } & Skip)
  | { outcome: "failed"; harm: Harm };

/** What to do next: end, or act and then look again. */
export type Move<End = Ending> = End | (() => Promise<void>);

export type Pace = Omit<PlannedStage, "steps">;

/** Looks whenever something changes, or only the workload `subject`, and makes each move, until one is the end. */
export async function drive<End extends object>(
  run: LiveRun,
  look: () => Move<End> | undefined,
  subject?: string,
): Promise<End> {
  for (;;) {
    const move = await run.pulse.until(look, { subject });
    if (typeof move !== "function") return move;
    await move();
  }
}

/** A digest of the template less the stamp and the opt-out, which are this product's own doing. */
export function templateDigest({ template }: Workload, { injector }: Policy): string {
  const own = [STAMP_ANNOTATION, injector?.optOut?.label, injector?.optOut?.annotation];
  const theirs = (entries: Labels = {}): Labels =>
    Object.fromEntries(Object.entries(entries).filter(([key]) => !own.includes(key)));
  return digest([theirs(template?.metadata?.labels), theirs(template?.metadata?.annotations), template?.spec]);
}

/** One workload on its way from old pods to new ones. */
export class Flight implements Claim {
  readonly run: LiveRun;
  readonly pace: Pace;
  readonly entry: FlightEntry;
  readonly successors: Successors;
  /** It was in flight when an earlier run was killed. It settles, and takes no further pod. */
  readonly resumed: boolean;
  workload: Workload;
  away: string[] = [];
  keepsSlot = false;
  /** Old pods that are being evicted, or are about to be. */
  readonly taken = new Set<string>();
  /** Successors that can be relied on. */
  readonly passed = new Set<string>();
  soaked = false;
  /** The successor now awaited is the second try, as the first was lost to its node. */
  excused = false;
  /** Harm that a fresh read showed before the watch did. */
  freshHarm?: Harm;
  /** When it last got a step further, or had no pod to wait for. */
  progressAt: number;
  /** How many old pods were terminating at the last look. */
  stopping = 0;
  waitingFor?: string;
  /** For the report. */
  readonly notes: string[] = [];
  private readonly oldPods: ReadonlySet<string>;
  private blockedSince?: number;
  private template?: { of: unknown; changed: boolean };

  constructor(run: LiveRun, pace: Pace, workload: Workload, entry: FlightEntry) {
    this.run = run;
    this.pace = pace;
    this.workload = workload;
    this.entry = entry;
    this.oldPods = new Set(entry.oldPods);
    this.successors = new Successors(run, entry.oldPods);
    this.resumed = this.recorded;
    this.progressAt = run.clock.now();
  }

  get method(): Method {
    return this.entry.method;
  }

  get recorded(): boolean {
    return this.run.journal.record.inFlight[this.workload.key] === this.entry;
  }

  /** Stores the entry. It comes before each first write. */
  async record(): Promise<void> {
    this.run.journal.record.inFlight[this.workload.key] = this.entry;
    await this.run.journal.save();
  }

  /** The workload as it is now; undefined once it is deleted. */
  look(): Workload | undefined {
    const { uid, controller, replicaSets } = this.workload;
    let now = findWorkload(this.run.fleet, uid);
    if (!controller && replicaSets.length === 0) {
      // A custom resource that owns pods directly is known only through them, so it keeps the size that it had.
      now = { ...(now ?? { ...this.workload, pods: [], allPods: [] }), replicas: this.entry.replicas };
    }
    if (now) this.workload = now.pods.length > 0 ? now : { ...now, pods: this.workload.pods };
    return now;
  }

  isOld(pod: Pod): boolean {
    return this.oldPods.has(pod.metadata.uid);
  }

  trusts(pod: Pod): boolean {
    const { uid } = pod.metadata;
    return this.oldPods.has(uid) ? !this.taken.has(uid) : this.passed.has(uid);
  }

  serving({ pods }: Workload): Pod[] {
    return pods.filter((pod) => isReady(pod) && this.trusts(pod));
  }

  /** The old pods that are still to be replaced. */
  remaining({ pods }: Workload): Pod[] {
    const { injector } = this.run;
    return pods.filter(
      (pod) => this.isOld(pod) && this.trusts(pod) && injector.concerns(pod) && injector.standing(pod) === "stale",
    );
  }

  wasRedeployed(workload: Workload): boolean {
    if (!workload.template) return false;
    if (this.template?.of !== workload.template) {
      const changed = templateDigest(workload, this.run.policy) !== this.entry.template;
      this.template = { of: workload.template, changed };
    }
    return this.template.changed;
  }

  /** Notes what it waits for, and gives up once something outside the run has held it for podTimeout. */
  blockedBy(obstacle: { what: string; ours: boolean } | undefined): Ending | undefined {
    const { clock, pulse, policy } = this.run;
    if (obstacle) {
      this.waitingFor = obstacle.what;
      pulse.heedEverything();
    }
    this.blockedSince = obstacle?.ours === false ? (this.blockedSince ?? clock.now()) : undefined;
    if (!obstacle || !pulse.hasCome((this.blockedSince ?? Infinity) + milliseconds(policy.podTimeout)))
      return undefined;
    return { outcome: "skipped", ...blocked(obstacle.what, policy) };
  }
}

export function blocked(what: string, { podTimeout }: Policy): Skip {
  return { reason: "blocked", detail: `It waited ${podTimeout} for ${what}; clear that, then resume the run.` };
}
