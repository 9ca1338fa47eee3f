/** The health of the workloads that steps answer for, against the baselines in the record. */
import { predates, runsToCompletion, takeBaseline, type Baseline } from "../fleet/health/baseline.ts";
import { laggingPod } from "../fleet/health/fresh-look.ts";
import { doubtedSince } from "../fleet/health/judge.ts";
import { HealthMonitor } from "../fleet/health/monitor.ts";
import { failedToStart, type Harm } from "../fleet/health/symptoms.ts";
import { allWorkloads, findWorkload, groupByWorkload, workloadUidOf, type Workload } from "../fleet/workload.ts";
import { digest } from "../model/digest.ts";
import { milliseconds } from "../model/duration.ts";
import type { Pod } from "../model/kubernetes.ts";
import type { Session } from "./live/context.ts";
import { baselineIn, withBaselines } from "./record/baselines.ts";
import type { BegunSteps } from "./step-state.ts";
import type { Step, StepPlan } from "./steps.ts";

const SYMPTOMS: Partial<Record<Harm["reason"], string>> = {
  crashed: "crashed",
  "lost-readiness": "is no longer Ready",
  "not-ready": "never turned Ready",
};

export class StepHealth {
  readonly #session: Session;
  readonly #begun: BegunSteps;
  readonly #monitor: HealthMonitor;

  constructor(session: Session, begun: BegunSteps, excuses: StepPlan["excuses"]) {
    this.#session = session;
    this.#begun = begun;
    this.#monitor = new HealthMonitor(session, {
      podTimeout: milliseconds(session.pace.podTimeout),
      excuses: (pod, harm, workload) => excuses?.(pod, harm, workload) === true || this.#failedBefore(pod, workload),
      allowsBlips: true,
      concerns: (pod) => begun.watching(pod) !== undefined,
      baselineOf: (workload) => this.#baselineOf(workload),
    });
  }

  /** Watches what earlier parts of the run began. A record of release 0.2.0 has no baselines, so they are taken now. */
  recall(): void {
    const workloads = allWorkloads(this.#session.fleet).filter((workload) => this.#stepFor(workload));
    const steps = this.#begun.steps();
    if (!this.#session.record.baselines) this.#keep(workloads, steps[0]);
    const jobs = steps.flatMap((step) => this.#failedJobs(step).map(({ workload }) => workload));
    for (const { uid } of [...workloads, ...jobs]) this.#monitor.add(uid);
  }

  /** Just before the step begins. A workload that an earlier step answers for keeps the baseline that it has. */
  takeBaselines(step: Step): void {
    const answered = this.#workloadsOf(step);
    const workloads = answered.filter((workload) => !this.#stepFor(workload));
    const series = this.#failedJobs(step).map(({ workload, pod }) => seriesOf(workload, pod));
    if (workloads.length + series.length > 0 || !this.#session.record.baselines) this.#keep(workloads, step, series);
    for (const { uid } of workloads) this.#monitor.forget(uid);
    for (const { uid } of answered) this.#monitor.add(uid);
  }

  /** Has the workloads of a step that is no longer watched judged without it. */
  release(step: Step): void {
    for (const { uid } of this.#workloadsOf(step)) this.#monitor.add(uid);
  }

  /** The harm that the judge has found since the last call, each with the step that answers for it. */
  harms(): { step: Step; reason: string; detail: string; pod?: Pod }[] {
    return this.#monitor.look().flatMap(([, judged]) => {
      if (judged?.verdict.health !== "harmed") return [];
      const { workload, verdict } = judged;
      const { harm, pod } = verdict;
      const step = (pod && this.#begun.watching(pod)) ?? this.#stepFor(workload);
      const symptom = pod && `Pod ${pod.metadata.name} of ${workload.key} ${SYMPTOMS[harm.reason] ?? "cannot start"}.`;
      const detail = symptom ?? `${workload.key} has lost pods. ${harm.detail}`;
      return step ? [{ step, reason: harm.reason, detail, pod }] : [];
    });
  }

  nextChange(): number {
    return this.#monitor.nextChange();
  }

  lagging(): Promise<string | undefined> {
    const pods = this.#monitor.all().flatMap(({ workload }) => workload.pods);
    return laggingPod(this.#session, pods);
  }

  unknown(at: number): string | undefined {
    for (const { verdict, workload } of this.#monitor.all()) {
      if (verdict.health === "unknown" && doubtedSince(verdict) <= at && this.#stepFor(workload))
        return verdict.waitsFor;
    }
    return undefined;
  }

  /** Whether one of the step's pods has lost its readiness, and the judge has yet to tell a blip from harm. */
  hasBlip(step: Step): boolean {
    return this.#monitor.blips().some((pod) => step.watches(pod));
  }

  /** One that no step listed is new, or was not concerned then. In that case nothing is known of its older pods. */
  #baselineOf({ uid, pods }: Workload): Baseline | undefined {
    const { baselines } = this.#session.record;
    const baseline = baselines && baselineIn(baselines, uid);
    if (!baseline || baseline.at !== baselines.at) return baseline;
    return { ...baseline, degraded: pods.some((pod) => predates(pod, baseline)) };
  }

  /** The failed pods of Jobs and the like. `allWorkloads` leaves out a Job that has no running pod. */
  #failedJobs(step: Step): { workload: Workload; pod: Pod }[] {
    const { fleet } = this.#session;
    const pods = step.node === undefined ? [...fleet.all("Pod")] : fleet.podsOn(step.node);
    const failed = pods.filter((pod) => failedToStart(pod) && step.watches(pod));
    return failed.flatMap((pod) => {
      const workload = findWorkload(fleet, workloadUidOf(fleet, pod));
      return workload && runsToCompletion(workload, pod) ? [{ workload, pod }] : [];
    });
  }

  #failedBefore(pod: Pod, workload: Workload): boolean {
    const { baselines } = this.#session.record;
    if (!baselines || !runsToCompletion(workload, pod)) return false;
    return baselineIn(baselines, seriesOf(workload, pod)).degraded === true;
  }

  #stepFor(workload: Workload): Step | undefined {
    if (!this.#begun.areByNode) return this.#begun.steps().findLast((step) => answersFor(step, workload));
    const pod = workload.pods.find((each) => this.#begun.watching(each));
    return pod && this.#begun.watching(pod);
  }

  #workloadsOf(step: Step): Workload[] {
    const { fleet } = this.#session;
    if (step.node === undefined) return allWorkloads(fleet).filter((workload) => answersFor(step, workload));
    const pods = fleet.podsOn(step.node).filter((pod) => step.watches(pod));
    return [...groupByWorkload(fleet, pods).keys()].flatMap((uid) => findWorkload(fleet, uid) ?? []);
  }

  #keep(workloads: Workload[], step: Step | undefined, failingSeries: string[] = []): void {
    const { record } = this.#session;
    const at = this.#session.serverNow();
    // Pods come and go all over a cluster for reasons that are no one node's.
    const uncounted = step?.node !== undefined && { ready: 0 };
    const taken = workloads.map((workload): [string, Baseline] => [
      workload.uid,
      { ...takeBaseline(workload, at), ...uncounted },
    ]);
    for (const series of failingSeries) taken.push([series, { at, ready: 0, restarts: 0, degraded: true }]);
    // With a common time that is none of theirs, each is listed.
    record.setBaselines(withBaselines(record.baselines ?? { at: at - 1, workloads: {} }, taken));
  }
}

/** Each run of a CronJob or a workflow is a new workload, with the same images, and the same name but for its end. */
function seriesOf({ namespace, name }: Workload, { spec }: Pod): string {
  return digest([namespace, name.replace(/-[^-]*$/, ""), spec.containers.map(({ image }) => image)]);
}

/** A workload whose pods have all gone is known by its template. */
function answersFor(step: Step, { uid, name, namespace, pods, template }: Workload): boolean {
  if (pods.length > 0 || !template) return pods.some((pod) => step.watches(pod));
  return step.watches({ metadata: { ...template.metadata, uid, name, namespace }, spec: template.spec });
}
