/** The trial of host and network policies: their auditing forms are on every node, and each node's alerts are heard. */
import { z } from "zod";
import type { Session } from "../../../engine/live/context.ts";
import { isNodeUp } from "../../../fleet/node-states.ts";
import type { OpenFeeds } from "../../../kubearmor/feeds/listener.ts";
import type { Alert } from "../../../model/alert.ts";
import { digest } from "../../../model/digest.ts";
import { formatDuration, milliseconds, MINUTE } from "../../../model/duration.ts";
import { auditingForm } from "../../../model/security-policy/auditing.ts";
import { canBeAudited } from "../../../model/security-policy/effects.ts";
import type { Rollout } from "../../../model/security-policy/rollout.ts";
import { listSome, plural } from "../../../model/wording.ts";
import { isAccepted } from "../../trial/findings.ts";
import { kindsFor } from "../../trial/matching.ts";
import type { TrialOutcome } from "../../trial/try-out.ts";
import { AlertFeeds } from "../alert-feeds.ts";
import { NODE_KINDS } from "../kinds.ts";
import { copyName, idOf } from "../names.ts";
import { addNotes } from "../notes.ts";
import { removeCopies, writeCopy } from "../objects.ts";
import { type Act, actOf, objectionTo } from "./alerts.ts";
import { nodeKey, type NodeRestriction, type NodeRestrictions } from "./change.ts";

const MOST_HITS = 100;
const MOST_TOLD = 10;
const SAVE_EVERY = MINUTE;

const text = z.string();
const notesSchema = z.object({
  nodeTrial: z.object({
    /** A digest of the rules, and for how many milliseconds they have been heard. */
    of: text,
    heard: z.number(),
    hits: z.array(z.object({ node: text, operation: text, program: text, target: text, resource: text, data: text })),
  }),
});

/** Whether any of the restriction can be audited, and what cannot. */
export function auditingOf(
  { host, dropping, narrowsTraffic, before }: NodeRestriction,
  nodes: NodeRestrictions,
): { isHeard: boolean; unheard: string[] } {
  const whyUnheard = (host?.blocking ?? []).map((rule) => {
    const lacking = kindsFor(rule).filter((kind) => !nodes.config.hostVisibility.includes(kind));
    const why = canBeAudited(rule)
      ? lacking.length > 0 && `hostVisibility lacks ${lacking.join(" and ")}`
      : "no agent reports it";
    return why && `${rule.field} of ${rule.policy} (${why})`;
  });
  // An Audit rule lets its traffic through, even what a list has dropped so far.
  const hearsTraffic = dropping.length > 0 && !nodes.dropsTheRest(before);
  const leftOut = narrowsTraffic || Boolean(host?.confined.length) || (dropping.length > 0 && !hearsTraffic);
  return {
    isHeard: hearsTraffic || whyUnheard.includes(false),
    unheard: [...whyUnheard, leftOut && "what an Allow list leaves out"].filter((each) => each !== false),
  };
}

export class NodeTrial {
  readonly #session: Session;
  readonly #nodes: NodeRestrictions;
  readonly #rollout: Rollout;
  readonly #digest: string;
  readonly #hits = new Map<string, Act>();
  #heard: number;

  constructor(session: Session, nodes: NodeRestrictions, rollout: Rollout) {
    this.#session = session;
    this.#nodes = nodes;
    this.#rollout = rollout;
    this.#digest = digest(nodes.changes.map(({ policy }) => policy.spec));
    const earlier = notesSchema.safeParse(session.record.view.notes).data?.nodeTrial;
    this.#heard = earlier?.of === this.#digest ? earlier.heard : 0;
    for (const act of earlier?.hits ?? []) this.#judge(act);
  }

  async run(openFeeds: OpenFeeds): Promise<TrialOutcome> {
    const { cluster, name, progress, stops } = this.#session;
    const length = milliseconds(this.#rollout.trial);
    const audible = length > 0 ? this.#audible() : [];
    const isDue = audible.length > 0 && this.#heard < length;
    if (isDue && this.#hits.size === 0 && !stops.current) {
      const feeds = new AlertFeeds(this.#session, openFeeds, {
        onAlert: (alert) => this.#hear(alert),
        onThrottled: ({ pod, detail }) => pod === undefined && progress.say(`${detail} A hit there may go unheard.`),
      });
      try {
        await Promise.all(audible.map((node) => feeds.listen(node)));
        await this.#audit();
        progress.say(
          `The trial listens to ${plural(audible.length, "node")} for ${formatDuration(length - this.#heard)}.`,
        );
        await this.#listen(audible, feeds, length);
      } finally {
        await feeds.close();
        await removeCopies(cluster, idOf(name), "trial", NODE_KINDS);
      }
    }
    if (this.#hits.size > 0) return { state: "failed", message: this.#account() };
    if (!isDue || this.#heard >= length) return { state: "passed" };
    const stop = stops.current ?? { state: "paused", reason: "operator", detail: "" };
    const detail = `${stop.detail} The trial has heard the nodes for ${formatDuration(this.#heard)} of ${this.#rollout.trial}.`;
    return { state: "paused", stop: { ...stop, detail } };
  }

  /** Says what will go untried. */
  #audible(): string[] {
    const all = this.#nodes.restricted().flatMap(({ metadata: { name } }) => {
      const restriction = this.#nodes.of(name);
      return restriction ? [{ name, ...auditingOf(restriction, this.#nodes) }] : [];
    });
    const unheard = [...new Set(all.flatMap((each) => each.unheard))];
    if (unheard.length > 0)
      this.#session.progress.say(`Not tried on nodes, so that only the stages can show harm: ${listSome(unheard)}.`);
    return all.flatMap(({ name, isHeard }) =>
      isHeard && !isAccepted(this.#rollout.accept, { workload: nodeKey(name) }) ? name : [],
    );
  }

  async #audit(): Promise<void> {
    const { cluster, name } = this.#session;
    for (const { policy, isRemoved } of this.#nodes.changes) {
      const metadata = { name: copyName(policy.metadata.name, `trial-${idOf(name)}`) };
      if (!isRemoved) await writeCopy(cluster, idOf(name), "trial", { ...auditingForm(policy), metadata });
    }
  }

  /** Time counts only while every node that is up is heard. */
  async #listen(audible: string[], feeds: AlertFeeds, length: number): Promise<void> {
    const { fleet, progress, record, stops, waiters } = this.#session;
    const isMissed = (node: string): boolean =>
      isNodeUp(fleet, node) && (this.#nodes.agents.agentState(node) !== "up" || feeds.whyUnheard(node) !== undefined);
    let last: { at: number; missed: string[] } | undefined;
    let [missedSince, savedAt] = [Infinity, -Infinity];
    await waiters.until((wait) => {
      if (last?.missed.length === 0) this.#heard += wait.now - last.at;
      const missed = audible.filter(isMissed);
      last = { at: wait.now, missed };
      missedSince = missed.length > 0 ? Math.min(missedSince, wait.now) : Infinity;
      const giveUpAt = missedSince + milliseconds(this.#rollout.podTimeout);
      const what = `the alerts of ${listSome(missed)}`;
      if (wait.now >= giveUpAt)
        stops.add({
          state: "paused",
          reason: "unheard",
          detail: `It waited ${this.#rollout.podTimeout} for ${what}; the next run goes on.`,
        });
      if (this.#heard >= length || stops.current) return true;
      if (wait.now >= savedAt + SAVE_EVERY) savedAt = (this.#note(), wait.now);
      progress.waitFor(missed.length > 0 ? what : "the trial to end");
      wait.until(Math.min(giveUpAt, savedAt + SAVE_EVERY, wait.now + length - this.#heard));
      return undefined;
    });
    this.#note();
    await record.save();
  }

  #hear(alert: Alert): void {
    const act = alert.result === "Passed" ? actOf(alert) : undefined;
    const said = act && this.#judge(act);
    if (!said) return;
    if (this.#hits.size <= MOST_TOLD) this.#session.progress.say(said);
    this.#note();
    void this.#session.record.save().catch(() => undefined);
  }

  /** Returns a sentence on a hit that is new. */
  #judge(act: Act): string | undefined {
    const objection = this.#hits.size < MOST_HITS && objectionTo(act, this.#nodes, this.#rollout.accept);
    const said = objection && `Node ${act.node} would be denied ${objection.what}. ${objection.wayOn}`;
    if (!said || this.#hits.has(said)) return undefined;
    this.#hits.set(said, act);
    return said;
  }

  /** A trial with more hits than are kept must be made again, or the others would be forgotten. */
  #note(): void {
    const heard = this.#hits.size < MOST_HITS ? this.#heard : 0;
    addNotes(this.#session, { nodeTrial: { of: this.#digest, heard, hits: [...this.#hits.values()] } });
  }

  #account(): string {
    const hits = [...this.#hits.keys()];
    const more = hits.length > MOST_TOLD ? [`And ${hits.length - MOST_TOLD} more.`] : [];
    return [
      "The trial heard what the change would block, so nothing was enforced.",
      ...hits.slice(0, MOST_TOLD),
      ...more,
    ].join("\n");
  }
}
