/** The trial as a part of a run. It keeps its progress and its hits in the record's notes, under `trial`. */
import type { Session } from "../../engine/live/context.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import { milliseconds } from "../../model/duration.ts";
import type { Stop } from "../../model/reasons.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { listSome, plural } from "../../model/wording.ts";
import type { PolicyChange, Restrictions } from "../rollout/change.ts";
import { idOf } from "../rollout/names.ts";
import { trialMessage } from "./messages.ts";
import { Trial } from "./trial.ts";

export interface TrialSubject {
  changes: PolicyChange[];
  rollout: Rollout;
  openFeeds: OpenFeeds;
}

export type TrialOutcome =
  | { state: "passed" }
  /** The next run goes on. `stop` is among the session's stops, and says how much has been heard. */
  | { state: "paused"; stop: Stop }
  /** The update must fail with `message`. The record must stay, since it keeps the hits. */
  | { state: "failed"; message: string };

/** Whatever the outcome, it has blocked nothing, and leaves nothing in the cluster but its notes. */
export async function tryOut(
  session: Session,
  subject: TrialSubject,
  restrictions: Restrictions,
): Promise<TrialOutcome> {
  const { cluster, clock, fleet, name, progress, stops } = session;
  const say = (message: string): void => progress.say(message);
  const affected = restrictions.affected();
  const idle = restrictions.idle();
  if (idle.length > 0) say(`Not tried, for want of a running pod: ${listSome(idle, 10)}.`);
  if (affected.length === 0 || milliseconds(subject.rollout.trial) === 0) return { state: "passed" };
  const checkStop = (): void => {
    if (stops.current) throw new Error(`The trial was stopped, and will start again. ${stops.current.detail}`);
  };
  const trial = new Trial({ ...subject, cluster, clock, fleet, id: idOf(name), reach: restrictions, say, checkStop });
  const findings = await trial.run(affected);
  if (findings.verdict !== "clean") return { state: "failed", message: trialMessage(findings) };
  const { accepted } = findings.summary;
  say(`The trial is clean${accepted > 0 ? `, apart from ${plural(accepted, "event")} that it accepts` : ""}.`);
  return { state: "passed" };
}
