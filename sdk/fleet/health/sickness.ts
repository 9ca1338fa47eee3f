/** Notices when a workload that was well stops being so, and weighs that against what it did before. */
import { HOUR, milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { isLive, isReady, restartCount } from "../pod.ts";
import type { Workload } from "../workload.ts";
import type { Session } from "../../engine/live/context.ts";
import { isLeaving } from "../node-states.ts";
import { readyTransition } from "./pod-history.ts";

const LEAST_PATIENCE = 5 * SECOND;
/** This many spells, each within podTimeout of the last, are a crash loop. */
const MOST_SPELLS = 3;
/** A pod that last turned Ready within this time, and long after it was created or after a restart, is given to flapping. */
const HABIT_SHOWS_IN = 24 * HOUR;
const LONGEST_START = 10 * MINUTE;

export interface Case {
  workload: Workload;
  /** The name of a pod that shows it. */
  pod: string;
  /** When its present spell began, or its first if it recurs. */
  since: number;
  /** It is not Ready now. Otherwise it has been so again for only a short while. */
  isSick: boolean;
  recurs: boolean;
  /** It flapped before the run, so only a long spell counts. */
  habitual: boolean;
  /** How long a spell must last to count. */
  patience: number;
}

interface Patient {
  workload: Workload;
  habitual: boolean;
  /** By UID. */
  unready: Map<string, Pod>;
  /** The pod that last began a spell. */
  last?: Pod;
  spells: number[];
  wellSince: number;
}

export class Sickness {
  readonly #session: Session;
  /** The pods that were there at the start, by UID. Later ones may be anybody's doing. */
  readonly #pods = new Map<string, { patient: Patient; restarts: number }>();
  /** By workload UID: those that have had a spell. */
  readonly #patients = new Map<string, Patient>();

  /** Follows those of `workloads` that are well now; `follows` may leave some of their pods out. */
  constructor(
    session: Session,
    workloads: Workload[],
    follows: (workload: Workload, pod: Pod) => boolean = () => true,
  ) {
    this.#session = session;
    const serverNow = session.serverNow();
    for (const workload of workloads.filter(isWell)) {
      const habitual = workload.pods.some((pod) => hasFlapped(pod, serverNow));
      const patient = { workload, habitual, unready: new Map(), spells: [], wellSince: -Infinity };
      for (const pod of workload.pods.filter((each) => follows(workload, each))) {
        this.#pods.set(pod.metadata.uid, { patient, restarts: restartCount(pod) });
      }
    }
    session.fleet.subscribe((kind, { metadata }) => kind === "Pod" && this.#note(metadata.uid));
  }

  /** Those that are sick, or were a moment ago. A pod on a node that is going away does not count. */
  cases(): Case[] {
    const now = this.#session.clock.now();
    return [...this.#patients.values()].flatMap((patient) => this.#caseOf(patient, now) ?? []);
  }

  /** Those whose sickness has lasted or recurred. */
  persistent(): { workload: Workload; detail: string }[] {
    const now = this.#session.clock.now();
    return this.cases()
      .filter(({ recurs, isSick, since, patience }) => recurs || (isSick && now >= since + patience))
      .map(({ workload, pod }) => ({
        workload,
        detail: `${workload.key} was well, but its pod ${pod} keeps failing.`,
      }));
  }

  /** When `cases` or `persistent` will next change by time alone. */
  nextChange(): number {
    const now = this.#session.clock.now();
    const times = [...this.#patients.values()].map((patient) =>
      patient.unready.size > 0 ? (patient.spells.at(-1) ?? now) + this.#patience(patient) : this.#curedAt(patient),
    );
    return Math.min(...times.filter((time) => time > now));
  }

  /** It has been dealt with. */
  forget(workloadUid: string): void {
    for (const pod of this.#patients.get(workloadUid)?.workload.pods ?? []) this.#pods.delete(pod.metadata.uid);
    this.#patients.delete(workloadUid);
  }

  #patience({ habitual }: Patient): number {
    const { soak, podTimeout } = this.#session.policy;
    const longest = milliseconds(podTimeout);
    return habitual ? longest : Math.min(Math.max(2 * milliseconds(soak), LEAST_PATIENCE), longest / 2);
  }

  #curedAt({ wellSince }: Patient): number {
    return wellSince + milliseconds(this.#session.policy.soak);
  }

  #caseOf(patient: Patient, now: number): Case | undefined {
    const { workload, habitual, unready, spells, last } = patient;
    const counts = (pod: Pod | undefined): boolean =>
      pod !== undefined && !isLeaving(this.#session.fleet, pod.spec.nodeName);
    const sick = unready.values().find(counts);
    const pod = sick ?? (unready.size === 0 && now < this.#curedAt(patient) && counts(last) ? last : undefined);
    if (!pod) return undefined;
    const recurs = !habitual && spells.length >= MOST_SPELLS;
    const since = spells.at(recurs ? 0 : -1) ?? now;
    return {
      workload,
      pod: pod.metadata.name,
      since,
      isSick: sick !== undefined,
      recurs,
      habitual,
      patience: this.#patience(patient),
    };
  }

  #note(uid: string): void {
    const followed = this.#pods.get(uid);
    if (!followed) return;
    const { patient } = followed;
    const pod = this.#session.fleet.get("Pod", uid);
    const wasSick = patient.unready.size > 0;
    patient.unready.delete(uid);
    if (pod && isLive(pod)) {
      // A container can die and be back between two looks.
      const restarted = restartCount(pod) > followed.restarts;
      followed.restarts = restartCount(pod);
      if (!isReady(pod)) patient.unready.set(uid, pod);
      if (!wasSick && (restarted || !isReady(pod))) this.#beginSpell(patient, pod);
    } else {
      this.#pods.delete(uid);
    }
    if (wasSick && patient.unready.size === 0) patient.wellSince = this.#session.clock.now();
  }

  #beginSpell(patient: Patient, pod: Pod): void {
    const { clock, policy } = this.#session;
    const now = clock.now();
    const isRelated = now - patient.wellSince < milliseconds(policy.podTimeout);
    patient.spells = [...(isRelated ? patient.spells.slice(1 - MOST_SPELLS) : []), now];
    patient.last = pod;
    patient.wellSince = now;
    this.#patients.set(patient.workload.uid, patient);
  }
}

/** A Job's pods are expected to end, be it Kubernetes' own kind or another's, such as Volcano's. */
function isWell({ kind, pods, replicas }: Workload): boolean {
  return kind !== "Job" && pods.length >= replicas && pods.every(isReady);
}

function hasFlapped(pod: Pod, serverNow: number): boolean {
  const readyAt = Date.parse(readyTransition(pod) ?? "");
  const tookLong = readyAt - Date.parse(pod.metadata.creationTimestamp ?? "") > LONGEST_START;
  return serverNow - readyAt < HABIT_SHOWS_IN && (tookLong || restartCount(pod) >= MOST_SPELLS);
}
