/** A rollout's stages as the engine's steps. Each puts copies of the policies in force in some more namespaces. */
import type { Step, StepFailure } from "../../engine/steps.ts";
import { laggingPod } from "../../fleet/health/fresh-look.ts";
import { cached } from "../../model/cached.ts";
import { formatDuration } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { receiptOf } from "../../model/receipt.ts";
import { listSome } from "../../model/wording.ts";
import type { Expectation } from "../in-force/evidence.ts";
import { touches } from "./change.ts";
import type { NewDenials } from "./denials.ts";
import { idOf } from "./names.ts";
import { noteCopies } from "./notes.ts";
import {
  reaches,
  readChanges,
  renewStageCopy,
  stageCopy,
  type StoredChange,
  supersede,
  writeStageCopy,
} from "./objects.ts";
import { revert } from "./revert.ts";
import type { StageSetting } from "./setting.ts";
import { StageEvidence } from "./stage-evidence.ts";
import type { PlannedStage } from "./stages.ts";

export interface Enforcement extends StageSetting {
  /** As the run found them. */
  changes: StoredChange[];
  denials: NewDenials;
  /** The renewals that are under way, by copy. All stages share the copies, and are read afresh together. */
  renewals: Map<string, Promise<string | undefined>>;
  isReverted?: boolean;
}

export class StageStep implements Step {
  readonly key: string;
  readonly #enforcement: Enforcement;
  readonly #id: string;
  /** The namespaces of this stage and the earlier ones; undefined for all. */
  readonly #reached?: string[];
  readonly #isOwn: (pod: Pod) => boolean;
  /** Those that reach these namespaces, as last read. */
  #changes: StoredChange[];
  /** Between `apply` and `finish`, the old rules are in force beside the new. */
  #keepsOldRules = false;
  #silence?: StepFailure;
  #watch?: { evidence: StageEvidence; listening: Promise<void> };

  constructor(enforcement: Enforcement, stages: PlannedStage[], stage: PlannedStage) {
    const earlier = stages.slice(0, stages.indexOf(stage)).flatMap(({ namespaces }) => namespaces);
    // The last stage also takes the namespaces that had no pods when the stages were made.
    const isLast = stage === stages.at(-1);
    const listed = new Set(isLast ? earlier : stage.namespaces);
    this.key = `rollout/Stage/${stage.name}`;
    this.#enforcement = enforcement;
    this.#id = idOf(enforcement.session.name);
    this.#reached = isLast ? undefined : [...earlier, ...stage.namespaces];
    this.#isOwn = ({ metadata }) => listed.has(metadata.namespace ?? "") !== isLast;
    this.#changes = enforcement.changes.filter((change) => reaches(change, this.#reached));
  }

  readonly watches = (pod: Pod): boolean => this.#isOwn(pod) && this.#enforcement.restrictions.ofPod(pod).length > 0;

  async apply(): Promise<void> {
    const { cluster } = this.#enforcement.session;
    await this.#watching().listening;
    for (const change of this.#changes) await writeStageCopy(cluster, this.#id, change, this.#reached);
    this.#keepsOldRules = true;
    await this.#readChanges();
  }

  async finish(): Promise<void> {
    const { cluster } = this.#enforcement.session;
    this.#watching().evidence.tell();
    for (const change of this.#changes) await supersede(cluster, this.#id, change, this.#reached);
    this.#keepsOldRules = false;
    this.#watching().evidence.expect(this.#expectation());
  }

  awaits(): string | undefined {
    const deleted = this.#changes.find(({ copy }) => copy === undefined);
    if (!deleted) return this.#watching().evidence.awaits();
    return `the policy ${stageCopy(deleted, this.#id).metadata.name}, which somebody has deleted`;
  }

  async awaitsAfresh(): Promise<string | undefined> {
    const { evidence } = this.#watching();
    const denialsOf = (agent: Pod): string => JSON.stringify(receiptOf(agent)?.denials ?? []);
    const [lagging] = await Promise.all([
      laggingPod(this.#enforcement.session, evidence.agents(), denialsOf),
      this.#readChanges(),
    ]);
    evidence.tell();
    return lagging ?? (evidence.hasReceipts() ? this.#awaitNewReceipts() : undefined);
  }

  unknown(at: number): string | undefined {
    return this.#watch?.evidence.unknown(at);
  }

  failure(): StepFailure | undefined {
    const detail = this.#watching().evidence.refusal();
    if (detail !== undefined) return { reason: "refused", detail };
    return this.#enforcement.denials.failureOf(this.watches) ?? this.#silence;
  }

  async undo(pod?: Pod): Promise<string> {
    const { session, denials } = this.#enforcement;
    this.#enforcement.isReverted = true;
    const outcome = await revert(this.#enforcement, this.#watch?.evidence.silentNodes() ?? []);
    // A crash may be seen before the denial that caused it.
    const isExplained = session.record.view.failed[this.key]?.reason === "denied";
    return [pod && !isExplained && denials.quote(pod), outcome].filter(Boolean).join(" ");
  }

  /** It starts when the step does, or when a later run takes the step up. */
  #watching(): { evidence: StageEvidence; listening: Promise<void> } {
    const { denials } = this.#enforcement;
    const concerns = (pod: Pod): boolean => this.#isOwn(pod) && this.#changes.some((change) => touches(change, pod));
    return (this.#watch ??= {
      listening: denials.follow(this.watches),
      evidence: new StageEvidence(this.#enforcement, denials, concerns, this.#expectation()),
    });
  }

  /** A bake ends on receipts that were written after its time was up. */
  async #awaitNewReceipts(): Promise<string | undefined> {
    const { session, renewals, timeout } = this.#enforcement;
    const renew = (change: StoredChange, copy: string): Promise<string | undefined> =>
      cached(renewals, copy, () =>
        renewStageCopy(session.cluster, this.#id, change, session.clock.now()).finally(() => renewals.delete(copy)),
      );
    const keys = await Promise.all(this.#changes.flatMap((change) => (change.copy ? renew(change, change.copy) : [])));
    if (keys.includes(undefined)) return "its copies, one of which somebody has deleted";
    const isOver = (): boolean => session.stops.isUrgent || this.#enforcement.isReverted === true;
    const stale = await this.#watching().evidence.awaitRenewal(keys as string[], isOver);
    if (stale.length === 0) return undefined;
    const what = `a new receipt from ${listSome(stale)}`;
    const detail = `After its bake it waited ${formatDuration(timeout)} for ${what}, so a denial there may have gone unseen.`;
    if (!isOver()) this.#silence = { reason: "not-in-force", detail };
    return what;
  }

  async #readChanges(): Promise<void> {
    const { session } = this.#enforcement;
    this.#changes = await readChanges(session.cluster, this.#id, this.#changes);
    noteCopies(session, this.#changes);
    this.#watching().evidence.expect(this.#expectation());
  }

  /** A later stage changes only the selectors, so any version of a copy has the new rules. */
  #expectation(): Expectation {
    return {
      present: this.#changes.flatMap(({ copy, policy }) => (copy ? [{ key: copy, policy }] : [])),
      absent: this.#keepsOldRules ? [] : this.#changes.flatMap(({ original }) => original ?? []),
    };
  }
}
