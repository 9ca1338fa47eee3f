/** The health of the workloads that steps answer for, against the baselines in the record. */
import { predates, takeBaseline, type Baseline } from "../fleet/health/baseline.ts";
import { laggingPod } from "../fleet/health/fresh-look.ts";
import { HealthMonitor } from "../fleet/health/monitor.ts";
import type { Harm } from "../fleet/health/symptoms.ts";
import { allWorkloads, type Workload } from "../fleet/workload.ts";
import { milliseconds } from "../model/duration.ts";
import type { Pod } from "../model/kubernetes.ts";
import type { Session } from "./live/context.ts";
import { baselineIn, withBaselines } from "./record/baselines.ts";
import type { Step, StepPlan } from "./steps.ts";

const SYMPTOMS: Partial<Record<Harm["reason"], string>> = {
  crashed: "crashed",
  "lost-readiness": "is no longer Ready",
  "not-ready": "never turned Ready",
};

export class StepHealth {
  readonly #session: Session;
  readonly #begun: () => Step[];
  readonly #monitor: HealthMonitor;

  /** `begun` gives the steps that are being watched, oldest first. */
  constructor(session: Session, begun: () => Step[], excuses: StepPlan["excuses"]) {
    this.#session = session;
    this.#begun = begun;
    this.#monitor = new HealthMonitor(session, {
      podTimeout: milliseconds(session.pace.podTimeout),
      excuses,
      concerns: (pod) => begun().some((step) => step.watches(pod)),
      baselineOf: (workload) => this.#baselineOf(workload),
    });
  }

  /** Watches what earlier parts of the run began. A record of release 0.2.0 has no baselines, so they are taken now. */
  recall(): void {
    const workloads = allWorkloads(this.#session.fleet).filter((workload) => this.#stepFor(workload));
    if (!this.#session.record.baselines) this.#keep(workloads);
    for (const { uid } of workloads) this.#monitor.add(uid);
  }

  /** Just before the step begins. A workload that an earlier step answers for keeps the baseline that it has. */
  takeBaselines(step: Step): void {
    const isNew = (workload: Workload): boolean => answersFor(step, workload) && !this.#stepFor(workload);
    const workloads = allWorkloads(this.#session.fleet).filter(isNew);
    this.#keep(workloads);
    for (const { uid } of workloads) {
      this.#monitor.forget(uid);
      this.#monitor.add(uid);
    }
  }

  /** The harm that the judge has found since the last call, each with the step that answers for it. */
  harms(): { step: Step; reason: string; detail: string; pod?: Pod }[] {
    return this.#monitor.look().flatMap(([, judged]) => {
      if (judged?.verdict.health !== "harmed") return [];
      const { workload, verdict } = judged;
      const { harm, pod } = verdict;
      const step = (pod && this.#begun().findLast((each) => each.watches(pod))) ?? this.#stepFor(workload);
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

  /** On a busy fleet some pod is always starting, so one that came after `at` is waited for only if pods are missing. */
  unknown(at: number): string | undefined {
    for (const { verdict, watch, workload } of this.#monitor.all()) {
      if (verdict.health !== "unknown" || !this.#stepFor(workload)) continue;
      if (verdict.since <= at || watch.shortSince !== undefined) return verdict.waitsFor;
    }
    return undefined;
  }

  /** One that no step listed is new, or was not concerned then. In that case nothing is known of its older pods. */
  #baselineOf({ uid, pods }: Workload): Baseline | undefined {
    const { baselines } = this.#session.record;
    const baseline = baselines && baselineIn(baselines, uid);
    if (!baseline || baseline.at !== baselines.at) return baseline;
    return { ...baseline, degraded: pods.some((pod) => predates(pod, baseline)) };
  }

  #stepFor(workload: Workload): Step | undefined {
    return this.#begun().findLast((step) => answersFor(step, workload));
  }

  #keep(workloads: Workload[]): void {
    const { record } = this.#session;
    const at = this.#session.serverNow();
    const taken = workloads.map((workload): [string, Baseline] => [workload.uid, takeBaseline(workload, at)]);
    // With a common time that is none of theirs, each is listed.
    record.setBaselines(withBaselines(record.baselines ?? { at: at - 1, workloads: {} }, taken));
  }
}

/** A workload whose pods have all gone is known by its template. */
function answersFor(step: Step, { uid, name, namespace, pods, template }: Workload): boolean {
  if (pods.length > 0 || !template) return pods.some((pod) => step.watches(pod));
  return step.watches({ metadata: { ...template.metadata, uid, name, namespace }, spec: template.spec });
}
