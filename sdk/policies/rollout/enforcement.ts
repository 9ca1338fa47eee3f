/** A stage for pods. It puts copies of the policies, and the postures, in force in some more namespaces. */
import type { Step, StepFailure } from "../../engine/steps.ts";
import { laggingPod } from "../../fleet/health/fresh-look.ts";
import { cached } from "../../model/cached.ts";
import { formatDuration } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { receiptOf } from "../../model/receipt.ts";
import { listSome } from "../../model/wording.ts";
import type { Expectation } from "../in-force/evidence.ts";
import { concerns } from "./change.ts";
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
import type { SharedSetting, StageSetting } from "./setting.ts";
import { StageEvidence } from "./stage-evidence.ts";
import type { PlannedStage } from "./stages.ts";
import { SUSPENDED } from "./suspensions.ts";

export interface Enforcement extends StageSetting, SharedSetting {
  /** As the run found them. */
  changes: StoredChange[];
  denials: NewDenials;
  /** The renewals that are under way, by copy. All stages share the copies, and are read afresh together. */
  renewals: Map<string, Promise<string | undefined>>;
  /** Stops the run if the change has come to restrict more than was tried. */
  lookAround: () => Promise<void>;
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
  #annotated?: Set<string>;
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

  prepare(): Promise<void> {
    return this.#enforcement.lookAround();
  }

  async apply(): Promise<void> {
    await this.#watching().listening;
    await this.#writeCopies(this.#changes, { borrows: true });
    this.#keepsOldRules = true;
    await this.#readChanges();
  }

  async finish(): Promise<void> {
    this.#watching().evidence.tell();
    await this.#writeCopies(
      this.#changes.filter(({ borrowed }) => borrowed),
      { borrows: false },
    );
    await this.#liftOldRules(this.#changes);
    this.#keepsOldRules = false;
    this.#watching().evidence.expect(this.#expectation());
  }

  /** Does again what has been undone of a stage that was done. */
  restore(): Promise<void> {
    const { changes } = this.#enforcement;
    if (changes.some(({ isLifted }) => isLifted)) return Promise.resolve();
    return this.#liftOldRules(
      this.#changes.filter(({ original, copy, isSuperseded }) => original && copy && !isSuperseded),
    );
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
    const suspension = this.#enforcement.suspension();
    if (suspension) return suspension;
    if (this.#changes.some(({ isLifted }) => isLifted))
      return { reason: SUSPENDED, detail: "A policy was suspended while it baked." };
    const detail = this.#watching().evidence.refusal();
    if (detail !== undefined) return { reason: "refused", detail };
    return this.#enforcement.denials.failureOf(this.watches) ?? this.#silence;
  }

  async undo(pod?: Pod): Promise<string> {
    const { session, denials, revert } = this.#enforcement;
    const outcome = await revert(this.#watch?.evidence.silentNodes() ?? []);
    // A crash may be seen before the denial that caused it.
    const isExplained = session.record.view.failed[this.key]?.reason === "denied";
    return [pod && !isExplained && denials.quote(pod), outcome].filter(Boolean).join(" ");
  }

  async #writeCopies(changes: StoredChange[], { borrows }: { borrows: boolean }): Promise<void> {
    const { session, suspension } = this.#enforcement;
    for (const change of changes) {
      if (!suspension())
        await writeStageCopy(session.cluster, this.#id, change, { namespaces: this.#reached, borrows });
    }
  }

  async #liftOldRules(changes: StoredChange[]): Promise<void> {
    const { session, restrictions, suspension } = this.#enforcement;
    for (const change of changes) if (!suspension()) await supersede(session.cluster, this.#id, change, this.#reached);
    await restrictions.postures?.stage(session.cluster, this.#id, [...this.#postureNamespaces()]);
  }

  /** Only a namespace in which the posture confines something is annotated. */
  #postureNamespaces(): Set<string> {
    const { restrictions } = this.#enforcement;
    const names = (): string[] => restrictions.distinct().map(({ pod }) => pod.metadata.namespace ?? "");
    return (this.#annotated ??= new Set(
      restrictions.postures ? names().filter((name) => this.#reached?.includes(name) ?? true) : [],
    ));
  }

  /** It starts when the step does, or when a later run takes the step up. */
  #watching(): { evidence: StageEvidence; listening: Promise<void> } {
    const { denials, restrictions } = this.#enforcement;
    const isConcerned = (pod: Pod): boolean => this.#isOwn(pod) && concerns(this.#changes, restrictions, pod);
    return (this.#watch ??= {
      listening: denials.follow(this.watches),
      evidence: new StageEvidence(this.#enforcement, denials, isConcerned, this.#expectation()),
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
    const fitsLists: Expectation["fitsLists"] = (pod, container, lists) =>
      !this.#postureNamespaces().has(pod.metadata.namespace ?? "") ||
      this.#enforcement.restrictions.newPostures(pod, container).every((kind) => lists.includes(kind));
    return {
      ...(!this.#keepsOldRules && { fitsLists }),
      present: this.#changes.flatMap(({ copy, policy }) => (copy ? [{ key: copy, policy }] : [])),
      absent: this.#keepsOldRules ? [] : this.#changes.flatMap(({ original }) => original ?? []),
    };
  }
}
