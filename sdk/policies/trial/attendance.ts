/** Who must be heard, for how long each has been, and what is still unheard. */
import { isReady } from "../../fleet/pod.ts";
import { digest } from "../../model/digest.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import { parseWorkloadKey } from "../../model/glob.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { createdAt, START, type Subject } from "./census.ts";
import { isAccepted } from "./findings.ts";
import { Ledger, type StoredLedger } from "./ledger.ts";
import { isAudible, type Listening, type Target } from "./listening.ts";
import type { Pods } from "./pods.ts";
import type { Unheard } from "./result.ts";
import type { TrialSetting } from "./setting.ts";

/** A pod with no readiness probe is Ready while its entry point is still at work. */
const START_LASTS = 30 * SECOND;

type Part = Omit<Unheard, "workload">;
type Attendee = Subject & { targets: Target[]; audible: Target[] };

const isBatch = (key: string): boolean => ["Job", "CronJob"].includes(parseWorkloadKey(key).kind);

export class Attendance {
  readonly ledger: Ledger;
  readonly #setting: TrialSetting;
  readonly #listening: Listening;
  readonly #duration: number;
  #all: Attendee[] = [];
  /** By key, those of whom anything can be heard. */
  #counted = new Map<string, Attendee>();
  /** By UID, the new pods that have come up, until it is known whether all of that was heard. */
  readonly #starts = new Map<string, { pod: Pod; upAt: number }>();
  readonly #begunAt: number;

  constructor(setting: TrialSetting, listening: Listening, stored?: StoredLedger) {
    this.#setting = setting;
    this.#listening = listening;
    this.#duration = milliseconds(setting.rollout.trial);
    this.#begunAt = setting.serverNow() - SECOND;
    this.ledger = new Ledger(this.#duration, digest(setting.changes.map(({ policy }) => policy)).slice(0, 10), stored);
  }

  update(subjects: Subject[]): void {
    this.#all = subjects.map((subject) => {
      const targets = subject.pods.map((pod) => this.#listening.targetOf(pod));
      return { ...subject, targets, audible: targets.filter(isAudible) };
    });
    const counted = this.#all.filter(
      ({ matters, pods, audible }) => matters && (audible.length > 0 || pods.length === 0),
    );
    this.#counted = new Map(counted.map((each) => [each.key, each]));
    this.ledger.open(counted, this.#setting.serverNow());
  }

  get subjects(): Subject[] {
    return [...this.#counted.values()];
  }

  /** A Job's pod may be over before its node has proved to be heard. */
  get targets(): Target[] {
    const starting = [...this.#starts.values()].map(({ pod }) => this.#listening.targetOf(pod));
    return [...[...this.#counted.values()].flatMap(({ audible }) => audible), ...starting.filter(isAudible)];
  }

  /** The workloads that have a pod to hear. */
  get present(): string[] {
    return [...this.#counted.values()].flatMap(({ key, audible }) => (audible.length > 0 ? [key] : []));
  }

  /** How much of the trial is done. */
  get heard(): number {
    return this.ledger.done(this.present);
  }

  get awaitsStart(): boolean {
    return this.#counted.values().some((each) => this.#lacksStart(each));
  }

  get hasStartUnderWay(): boolean {
    return this.#starts.size > 0;
  }

  /** `previous` is the pod as it was before this change. */
  see(pod: Pod, previous?: Pod): void {
    const isUp = (each?: Pod): boolean => each !== undefined && (isReady(each) || each.status?.phase === "Succeeded");
    if (!isUp(pod) || isUp(previous) || createdAt(pod) < this.#begunAt) return;
    if (isAudible(this.#listening.targetOf(pod)))
      this.#starts.set(pod.metadata.uid, { pod, upAt: this.#setting.clock.now() });
  }

  /** Returns whether a workload that owed time has gained some. */
  credit(elapsed: number): boolean {
    const spansOf: Parameters<Ledger["credit"]>[0] = (key) =>
      this.#counted.get(key)?.audible.map((target) => [target.pod.metadata.uid, this.#listening.hearingOf(target)]) ??
      [];
    return this.ledger.credit(spansOf, this.#setting.clock.now(), elapsed);
  }

  /** Resolves with whether a start was heard that a workload waited for. */
  async creditStarts(pods: Pods): Promise<boolean> {
    const { clock, fleet, serverNow } = this.#setting;
    let hasGained = false;
    for (const [uid, { pod, upAt }] of this.#starts) {
      const hearing = this.#listening.hearingOf(this.#listening.targetOf(pod));
      const isMissed =
        !hearing || hearing.open > createdAt(pod) - serverNow() + clock.now() || !fleet.node(pod.spec.nodeName);
      if (!isMissed && hearing.until < upAt + Math.min(START_LASTS, this.#duration)) continue;
      this.#starts.delete(uid);
      const key = isMissed ? "" : await pods.workloadOf(pod);
      const [account, attendee] = [this.ledger.of(key), this.#counted.get(key)];
      if (!account || !attendee) continue;
      hasGained ||= this.#lacksStart(attendee);
      account.started = true;
    }
    return hasGained;
  }

  /** The workloads that owe time, and cannot be heard just now. */
  get lost(): Unheard[] {
    return [...this.#counted.values()].flatMap(({ key, audible }) => {
      const causes = this.ledger.owes(key) ? audible.flatMap((target) => this.#listening.whyUnheard(target) ?? []) : [];
      return causes.slice(0, 1).map((cause) => ({ workload: key, reason: "lost" as const, cause, holds: true }));
    });
  }

  get unheard(): Unheard[] {
    const { accept } = this.#setting.rollout;
    const others = this.#all.flatMap((attendee) => {
      const parts = [
        ...this.#gapOf(attendee),
        ...this.#startOf(attendee),
        ...this.#absenceOf(attendee),
        ...this.#blindSpotsOf(attendee),
      ];
      return [...new Map(parts.map((part) => [part.cause, { workload: attendee.key, ...part }])).values()];
    });
    return [...this.lost, ...others.filter((each) => !isAccepted(accept, each))];
  }

  #lacksStart({ key, needsStart }: Attendee): boolean {
    return needsStart && this.ledger.of(key)?.started === false;
  }

  #gapOf({ gap }: Attendee): Part[] {
    return gap ? [{ reason: "unprotected", cause: `It is not protected (${gap.reason}).`, holds: false }] : [];
  }

  #startOf(attendee: Attendee): Part[] {
    const { key, audible } = attendee;
    const holds = this.#lacksStart(attendee);
    if (!holds && (audible.length === 0 || this.ledger.of(key)?.started)) return [];
    const cause = holds
      ? `An Allow list waits for a pod to be heard from its start. ${isBatch(key) ? "Have it run" : "Restart it"} while a trial listens.`
      : "No start was heard, so what runs only then is untried.";
    return [{ reason: "no-start", resource: START, cause, holds }];
  }

  #absenceOf(attendee: Attendee): Part[] {
    const { key, audible } = attendee;
    const account = this.ledger.of(key);
    if (!account || this.#lacksStart(attendee) || account.heard >= this.#duration) return [];
    if ((account.started && isBatch(key)) || (audible.length > 0 && account.away === 0)) return [];
    const when = account.heard > 0 || audible.length > 0 ? "for part of the trial" : "while the trial listened";
    return [{ reason: "idle", cause: `It had no pod ${when}. Its spec was checked.`, holds: false }];
  }

  #blindSpotsOf({ targets }: Attendee): Part[] {
    return targets.flatMap((target): Part[] => [
      ...target.needs.blindSpots.map(({ resource, what, holds }): Part => {
        return { reason: "unauditable", resource, cause: `No feed tells of ${what}.`, holds };
      }),
      ...this.#listening.caveatsOf(target).map((caveat) => ({ ...caveat, holds: false })),
    ]);
  }
}
