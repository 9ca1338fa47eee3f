/**
 * Follows the judge's verdicts on bystanders, the pods that the run did not make. They also fail for reasons of their
 * own, so one spell of harm proves little: this tells how long a spell has lasted, and whether it recurs.
 */
import { baselineIn, withBaselines, type Baselines, type KeptBaseline } from "../engine/record/baselines.ts";
import { predates, restartsOf, takeBaseline } from "../fleet/health/baseline.ts";
import { HealthMonitor, type Judged } from "../fleet/health/monitor.ts";
import { readyTransition } from "../fleet/health/pod-history.ts";
import { isLeaving } from "../fleet/node-states.ts";
import { isReady, isTerminating } from "../fleet/pod.ts";
import { allWorkloads, findWorkload, type Workload } from "../fleet/workload.ts";
import { milliseconds, MINUTE, SECOND } from "../model/duration.ts";
import type { Pod } from "../model/kubernetes.ts";
import type { LiveRun } from "./context.ts";

const SHORTEST_SPELL = 5 * SECOND;
/** This many spells, each within podTimeout of the last, are a crash loop. */
const MOST_SPELLS = 3;
/** The longest that a kubelet waits before it starts a crashed container again. */
const LONGEST_BACK_OFF = 5 * MINUTE;

export interface SickWorkload {
  workload: Workload;
  /** A pod that shows it. */
  pod: Pod;
  /** When its present spell began, or its first if it recurs. */
  since: number;
  /** It is not Ready now. Otherwise it has been so again for only a short while. */
  isDown: boolean;
  recurs: boolean;
  /** It flapped before the run, so only a long spell counts. */
  flapping: boolean;
  /** How long a spell must last to count. */
  threshold: number;
}

interface Spells extends Pick<SickWorkload, "workload" | "pod" | "isDown" | "flapping"> {
  starts: number[];
  wellSince: number;
  /** When it began, if that was before this process did. */
  onset?: number;
}

export class Sickness {
  readonly #run: LiveRun;
  readonly #monitor: HealthMonitor;
  /** By workload UID: those that have had a spell. */
  readonly #spells = new Map<string, Spells>();
  /** By UID: the workloads for which a restart has been blamed. Their pods may go on failing without another being. */
  readonly #dismissed = new Set<string>();
  #baselines: Baselines;

  /** Takes the baselines. A workload that is harmed against those of an earlier part of the run keeps its own. */
  constructor(run: LiveRun, follows: (workload: Workload) => boolean, isOurs: (pod: Pod) => boolean) {
    const { fleet, policy, record } = run;
    const at = run.serverNow();
    this.#run = run;
    this.#baselines = record.baselines ?? { at, workloads: {} };
    // A pod that came later may be anybody's doing.
    const isBystander = (pod: Pod): boolean =>
      !isTerminating(pod) && Date.parse(pod.metadata.creationTimestamp ?? "") <= at && !isOurs(pod);
    this.#monitor = new HealthMonitor(run, {
      podTimeout: milliseconds(policy.podTimeout),
      concerns: isBystander,
      baselineOf: (workload) =>
        follows(workload) && !this.#dismissed.has(workload.uid) ? baselineIn(this.#baselines, workload.uid) : undefined,
    });
    const workloads = allWorkloads(fleet).filter(({ kind }) => kind !== "Job");
    if (record.baselines) this.#recall(workloads);
    const baselines = workloads.map((workload): [string, KeptBaseline] => [
      workload.uid,
      this.#spells.has(workload.uid) ? baselineIn(this.#baselines, workload.uid) : baselineOf(workload, at),
    ]);
    this.#keep(baselines, { at, workloads: {} });
    // The others are watched from their first news. The baseline alone cannot tell that so young a pod was Ready.
    const hasYoungPod = ({ pods }: Workload): boolean => pods.some((pod) => !predates(pod, { at }));
    for (const { uid } of workloads.filter(hasYoungPod)) this.#monitor.add(uid);
    this.#look();
  }

  /** Those that are sick, or were a moment ago. A pod on a node that is going away does not count. */
  sick(): SickWorkload[] {
    this.#look();
    const now = this.#run.clock.now();
    return [...this.#spells.values()].flatMap((spells) => {
      const { workload, pod, isDown, flapping, starts, onset } = spells;
      if ((!isDown && now >= this.#curedAt(spells)) || isLeaving(this.#run.fleet, pod.spec.nodeName)) return [];
      const recurs = !flapping && starts.length >= MOST_SPELLS;
      const since = onset ?? starts.at(recurs ? 0 : -1) ?? now;
      return [{ workload, pod, since, isDown, recurs, flapping, threshold: this.#threshold(spells) }];
    });
  }

  /** When `sick` will next change by time alone. */
  nextChange(): number {
    const now = this.#run.clock.now();
    const times = this.#spells.values().map((spells) => (spells.isDown ? Infinity : this.#curedAt(spells)));
    return Math.min(...times.filter((time) => time > now));
  }

  /** Stores when a sickness began, which its pods may not show to the next run. */
  noteOnset({ workload: { uid }, since }: SickWorkload): void {
    const baseline = baselineIn(this.#baselines, uid);
    const harmedAt = Math.ceil(since - this.#run.clock.now() + this.#run.serverNow());
    if (baseline.harmedAt !== harmedAt) this.#keep([[uid, { ...baseline, harmedAt }]]);
  }

  /** It has recovered, or has been dealt with, so the next run starts from how it is now. */
  retakeBaseline(uid: string): void {
    const workload = findWorkload(this.#run.fleet, uid);
    const { flapping } = baselineIn(this.#baselines, uid);
    if (workload) this.#keep([[uid, { ...baselineOf(workload, this.#run.serverNow()), flapping }]]);
  }

  dismiss(uid: string): void {
    this.retakeBaseline(uid);
    this.#dismissed.add(uid);
    this.#spells.delete(uid);
    this.#monitor.forget(uid);
  }

  #keep(more: [string, KeptBaseline][], baselines = this.#baselines): void {
    this.#run.record.setBaselines((this.#baselines = withBaselines(baselines, more)));
  }

  #recall(workloads: Workload[]): void {
    for (const { uid } of workloads) this.#monitor.add(uid);
    for (const [uid, judged] of this.#monitor.look()) {
      const baseline = baselineIn(this.#baselines, uid);
      const pod = judged?.verdict.health === "harmed" ? judged.verdict.pod : undefined;
      if (judged && pod && predates(pod, baseline)) this.#note(judged, this.#onsetOf(judged.workload, pod, baseline));
      else this.#monitor.forget(uid);
    }
  }

  /** A pod shows only its latest crash. If the earlier ones can reach back to the run's last change, they are taken to. */
  #onsetOf({ pods }: Workload, pod: Pod, { harmedAt, restarts }: KeptBaseline): number {
    const { clock, record } = this.#run;
    const toOwnClock = clock.now() - this.#run.serverNow();
    if (harmedAt !== undefined) return harmedAt + toOwnClock + SECOND;
    const latest = (Date.parse(readyTransition(pod) ?? "") || this.#run.serverNow()) + toOwnClock + SECOND;
    const crashes = Math.max(0, restartsOf(pods) - restarts);
    return Math.min(latest, Math.max(latest - crashes * LONGEST_BACK_OFF, record.lastChange()?.at ?? latest));
  }

  #look(): void {
    for (const [uid, judged] of this.#monitor.look()) {
      if (judged) this.#note(judged);
      else this.#spells.delete(uid);
    }
  }

  #note({ workload, verdict, watch }: Judged, onset?: number): void {
    const now = this.#run.clock.now();
    const down = workload.pods.find((pod) => watch.histories.get(pod.metadata.uid)?.ready && !isReady(pod));
    const isDown = down !== undefined;
    const last = this.#spells.get(workload.uid);
    if (last?.isDown) {
      this.#spells.set(workload.uid, { ...last, pod: down ?? last.pod, isDown, wellSince: now });
    } else if (verdict.health === "harmed" && verdict.pod) {
      const related = this.#recent(last);
      const starts = [...related.starts.slice(1 - MOST_SPELLS), now];
      const { flapping = false } = watch.baseline;
      const spell = { workload, pod: verdict.pod, isDown, flapping, starts, wellSince: now };
      this.#spells.set(workload.uid, { ...spell, onset: onset ?? related.onset });
    }
  }

  #recent(last: Spells | undefined): Pick<Spells, "starts" | "onset"> {
    const { clock, policy } = this.#run;
    return last && clock.now() - last.wellSince < milliseconds(policy.podTimeout) ? last : { starts: [] };
  }

  #threshold({ flapping }: Spells): number {
    const { soak, podTimeout } = this.#run.policy;
    const longest = milliseconds(podTimeout);
    return flapping ? longest : Math.min(Math.max(2 * milliseconds(soak), SHORTEST_SPELL), longest / 2);
  }

  #curedAt({ wellSince }: Spells): number {
    return wellSince + milliseconds(this.#run.policy.soak);
  }
}

/** A bystander owes the run no number of pods: its owner may scale it or replace them. */
const baselineOf = (workload: Workload, at: number): KeptBaseline => ({ ...takeBaseline(workload, at), ready: 0 });
