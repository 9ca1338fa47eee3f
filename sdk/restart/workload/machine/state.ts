/** The state of one workload's restart. The functions of this folder are pure: they make new states, and change none. */
import type { Watch } from "../../../fleet/health/baseline.ts";
import type { PodHistory } from "../../../fleet/health/pod-history.ts";
import { isReady } from "../../../fleet/pod.ts";
import type { Workload } from "../../../fleet/workload.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import type { Skip } from "../../../model/reasons.ts";
import type { Claim } from "../../capacity.ts";
import type { MetadataPatch } from "../../injectors/injector.ts";
import type { Entry, Harm, Rollback } from "../../record.ts";

export type State = InFlight | Watching | Done;
/** The phases that have an entry in the record, and a claim on slots and budgets. */
export type InFlight = Replacing | RollingBack;
export type Replacing = Evicting | RollingOut;

type Uids = ReadonlySet<string>;
export type Histories = ReadonlyMap<string, PodHistory>;

/** "planned" means that the turn stopped short, and left pods for a later one. */
export type Outcome = { outcome: "restarted" | "current" | "planned" } | ({ outcome: "skipped" } & Skip) | Failure;

export interface Failure extends Rollback {
  outcome: "failed";
  reason: string;
  detail: string;
  /** The part of `detail` that tells what the rollback did. */
  aftermath: string;
  /** A pod without injection failed too. */
  blameless: boolean;
  failedAt: number;
}

interface EveryPhase {
  /** The workload as it was last seen with pods. */
  readonly workload: Workload;
  /** What a later run needs, to carry on or to undo. */
  readonly entry: Readonly<Entry>;
  /** The pods that were there when the turn began. All others are new. */
  readonly old: Uids;
  readonly harmed: Uids;
  readonly histories: Histories;
  /** When a new pod last turned Ready. */
  readonly lastReadyAt: number;
  /** When the run first, and last, took a pod from the workload or changed its template. */
  readonly changed?: { firstAt: number; lastAt: number };
  /** Harm that a fresh read showed, or that another workload's failure points to. */
  readonly reported?: Harm;
  /** Whether a fresh read, made because pods were missing, found the workload. */
  readonly exists?: boolean;
  /** Sentences for the report. */
  readonly notes: ReadonlySet<string>;
}

interface Claiming extends EveryPhase {
  /** `entry` must be in the record before the next action. */
  readonly recorded: boolean;
  /** No other workload may replace pods meanwhile. */
  readonly alone: boolean;
  /** Old pods that are being removed, or are about to be. */
  readonly taken: Uids;
  /** New pods that can be relied on. */
  readonly passed: Uids;
  /** The node of each pod that is away, or about to be. */
  readonly slots: readonly string[];
}

interface Turn extends Claiming {
  /** A killed run began this turn. The pods that are away come back, and no other is taken. */
  readonly resumed: boolean;
  /** New pods that are known to be going, which the watch may not show yet. */
  readonly dismissed: Uids;
  /** Gates and fresh reads have just allowed the reserved step. */
  readonly cleared: boolean;
  /** The first new pod has lasted through the soak. */
  readonly soaked: boolean;
  /** The awaited pod is a second try, as the first was lost to its node. */
  readonly retriedOnce: boolean;
  /** New pods in a row that others removed during their soak. */
  readonly losses?: { count: number; firstAt: number; lastAt: number };
  /** Passed pods that others removed, while `oldLeft` old ones stayed and a pod was always awaited. */
  readonly churn?: { count: number; since: number; oldLeft: number };
  /** How many old pods were terminating at the last look. */
  readonly stopping: number;
  /** When the turn last got further. Infinity while no pod is awaited. */
  readonly progressAt: number;
  readonly blockedSince?: number;
  /** The turn ends with this outcome as soon as its pods have settled. */
  readonly endsAs?: Outcome;
}

export interface Evicting extends Turn {
  readonly phase: "evicting";
  /** Taken pods whose eviction has yet to be sent. */
  readonly reserved: readonly Pod[];
  /** The workload holds a slot although none of its pods is away. */
  readonly keepsSlot: boolean;
  readonly setback?: { what: string; count: number; retryAt: number };
}

export interface RollingOut extends Turn {
  readonly phase: "rolling-out";
  /** A surge's new pod does not count as available, so its old pod stays. */
  readonly held: boolean;
  /** The `since` of a closed gate that the hold could not outlast. */
  readonly gaveUpOn?: number;
  /** This run has sent the patch that puts the old pods' template back. */
  readonly sentRevert?: boolean;
}

export interface Watching extends EveryPhase, Watch {
  readonly phase: "watching";
  /** How the turn ended. A relapse replaces that. */
  readonly outcome: Outcome;
  /** Set until the old pods of a finished restart have stopped. */
  readonly terminating?: { since: number; announced: boolean };
  /** Since when the judge has been unable to tell whether the workload is well. */
  readonly unknownSince?: number;
  /** Harm whose rollback waits for a fresh read, or for other rollbacks to end. */
  readonly relapsed?: Harm;
}

export interface RollingBack extends Claiming {
  readonly phase: "rolling-back";
  readonly entry: Readonly<Entry & { harm: Harm }>;
  readonly step: "evidence" | "undo-surge" | "await-undo" | "exempt" | "replace" | "take-back" | "settle" | "restore";
  readonly failedAt: number;
  /** The workload failed after its turn, when no budget counted a pod of it as away. */
  readonly afterTurn: boolean;
  /** The surge was undone with its old pods still serving. */
  readonly undone: boolean;
  readonly result?: "exempt" | "refused" | "blameless";
  /** Why the workload could not be exempted. */
  readonly obstacle?: string;
  /** All of its pods are Ready again. */
  readonly whole?: boolean;
  readonly rollout?: RollbackRollout;
  readonly recovery?: Recovery;
}

export interface Done extends EveryPhase {
  readonly phase: "done";
  readonly outcome: Outcome;
}

/** A change of the template that makes the controller bring pods without injection. */
export interface RollbackRollout {
  /** A "control" only shows whether such a pod does better, and is then taken back. */
  readonly purpose: "opt-out" | "replace" | "control";
  readonly patch: MetadataPatch;
  readonly undo: MetadataPatch;
  readonly released?: boolean;
}

export interface Recovery {
  readonly startedAt: number;
  /** The new pods that were there when the recovery began. Those that come later are clean. */
  readonly suspects: Uids;
  /** The histories of the clean pods. */
  readonly histories: Histories;
  /** A clean pod has lasted long enough to show that it does better. */
  readonly proven: boolean;
  /** The pod that was last removed. Until the watch has seen it go, it would be removed again. */
  readonly removed?: { uid: string; until: number };
}

export const NONE: ReadonlySet<string> = new Set();

export function untouched(workload: Workload, entry: Entry): EveryPhase {
  const old = new Set(entry.oldPods);
  return { workload, entry, old, harmed: NONE, histories: new Map(), lastReadyAt: -Infinity, notes: NONE };
}

export function initialState(workload: Workload, entry: Entry, now: number): Replacing {
  const claim = { recorded: false, alone: false, taken: NONE, passed: NONE, slots: [] };
  const progress = { resumed: false, cleared: false, soaked: false, retriedOnce: false, stopping: 0, progressAt: now };
  const turn = { ...untouched(workload, entry), ...claim, ...progress, dismissed: NONE };
  return entry.method === "evict"
    ? { ...turn, phase: "evicting", reserved: [], keepsSlot: false }
    : { ...turn, phase: "rolling-out", held: false };
}

/** What one phase hands on to the next. */
export function carriedOver(state: State): EveryPhase {
  const { workload, entry, old, harmed, histories, lastReadyAt, changed, reported, notes } = state;
  return { workload, entry, old, harmed, histories, lastReadyAt, changed, reported, notes };
}

export const uidOf = (pod: Pod): string => pod.metadata.uid;
export const nodeOf = (pod: Pod): string => pod.spec.nodeName ?? "";

export function plus(set: ReadonlySet<string>, ...members: string[]): ReadonlySet<string> {
  return members.every((each) => set.has(each)) ? set : new Set([...set, ...members]);
}

export function without(histories: Histories, uid: string): Histories {
  return new Map(histories.entries().filter(([each]) => each !== uid));
}

export function isOld({ old }: State, pod: Pod): boolean {
  return old.has(uidOf(pod));
}

export function everReady(histories: Histories): Uids {
  return new Set(histories.keys().filter((uid) => histories.get(uid)?.ready));
}

export function trusts({ old, taken, passed, harmed }: InFlight, pod: Pod): boolean {
  const uid = uidOf(pod);
  return old.has(uid) ? !taken.has(uid) : passed.has(uid) && !harmed.has(uid);
}

export function serving(state: InFlight, { pods }: Workload): Pod[] {
  return pods.filter((pod) => isReady(pod) && trusts(state, pod));
}

export function isInFlight(state: State): state is InFlight {
  return state.phase !== "watching" && state.phase !== "done";
}

export function isRecorded(state: State): boolean {
  return isInFlight(state) && state.recorded;
}

export function claimOf(state: InFlight): Claim {
  const { workload, entry, slots, alone } = state;
  const keepsSlot = state.phase === "evicting" && state.keepsSlot;
  return { workload, method: entry.method, slots, keepsSlot, alone, trusts: (pod) => trusts(state, pod) };
}

export function changedAt({ changed }: State, now: number): State["changed"] {
  return { firstAt: changed?.firstAt ?? now, lastAt: now };
}

export type Activity =
  "reserving" | "awaiting-first-pod" | "soaking" | "replacing-rest" | Exclude<State, Replacing>["phase"];

/** The phase as `status` shows it. Within a turn it follows from the pods, so a resumed run needs no record of it. */
export function activityOf(state: State): Activity {
  if (state.phase !== "evicting" && state.phase !== "rolling-out") return state.phase;
  if (!state.changed) return "reserving";
  if (state.soaked) return "replacing-rest";
  const isSoaking = state.histories.entries().some(([uid, { ready }]) => ready && !state.passed.has(uid));
  return isSoaking ? "soaking" : "awaiting-first-pod";
}
