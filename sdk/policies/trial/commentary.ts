/** What a trial says as it goes, so that it never waits in silence. */
import { formatDuration, milliseconds, MINUTE, SECOND } from "../../model/duration.ts";
import { listSome, plural } from "../../model/wording.ts";
import type { Attendance } from "./attendance.ts";
import type { Hit } from "./findings.ts";
import { describeHit, describeUnheard, heardOf } from "./messages.ts";
import type { TrialSetting } from "./setting.ts";

const MOST_ANNOUNCED = 5;
/** A probe takes some seconds to start, and a feed to connect again. */
const TROUBLE_AFTER = 30 * SECOND;
const REPEAT = { trouble: 2 * MINUTE, progress: 15 * MINUTE };

export class Commentary {
  readonly #setting: TrialSetting;
  readonly #attendance: Attendance;
  readonly #say: (message: string) => void;
  readonly #announced = new Set<string>();
  #hasBegun = false;
  #troubleSince?: number;
  #saidAt = -Infinity;

  constructor(setting: TrialSetting, attendance: Attendance, say: (message: string) => void) {
    this.#setting = setting;
    this.#attendance = attendance;
    this.#say = say;
  }

  hit(hit: Hit): void {
    const key = `${hit.workload} ${hit.resource}`;
    if (this.#announced.size >= MOST_ANNOUNCED || this.#announced.has(key)) return;
    this.#announced.add(key);
    this.#say(describeHit(hit));
  }

  look(): void {
    const { clock, rollout } = this.#setting;
    const { lost, heard } = this.#attendance;
    const now = clock.now();
    this.#troubleSince = lost.length > 0 ? (this.#troubleSince ?? now) : undefined;
    const isTroubled = now >= (this.#troubleSince ?? Infinity) + TROUBLE_AFTER;
    if (!this.#hasBegun && (lost.length === 0 || isTroubled)) this.#begin(isTroubled);
    else if (!this.#hasBegun || now < this.#saidAt + REPEAT[isTroubled ? "trouble" : "progress"]) return;
    else this.#say([heardOf(heard, rollout.trial), ...this.#waits(isTroubled)].join(" "));
    this.#saidAt = now;
  }

  #begin(isTroubled: boolean): void {
    const { trial } = this.#setting.rollout;
    const { present, lost, targets, heard } = this.#attendance;
    const nodes = plural(new Set(targets.map(({ pod }) => pod.spec.nodeName)).size, "node");
    const isResumed = heard >= Math.min(MINUTE, milliseconds(trial));
    const time = isResumed ? `the ${formatDuration(milliseconds(trial) - heard)} that are left of ${trial}` : trial;
    const opening = `The trial hears ${plural(present.length - lost.length, "workload")} on ${nodes}, and listens for ${time}.`;
    this.#hasBegun = true;
    this.#say([opening, ...this.#waits(isTroubled)].join(" "));
  }

  #waits(isTroubled: boolean): string[] {
    const { lost, unheard, awaitsStart } = this.#attendance;
    const unstarted = awaitsStart ? unheard.filter(({ reason, holds }) => holds && reason === "no-start") : [];
    const names = listSome(unstarted.map(({ workload }) => workload));
    return [
      ...(isTroubled ? ["Time counts only while it hears.", ...describeUnheard(lost, 3)] : []),
      ...(names ? [`An Allow list waits for a heard start of ${names}: restart or run each now.`] : []),
    ];
  }
}
