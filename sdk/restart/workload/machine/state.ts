/** The state of one workload's restart. The functions of this folder are pure: they make new states, and change none. */
import type { Pod } from "../../../model/kubernetes.ts";
import type { Skip } from "../../../model/reasons.ts";
import type { MetadataPatch } from "../../injectors/injector.ts";
import { isReady } from "../../../fleet/pod.ts";
import type { Workload } from "../../../fleet/workload.ts";
import type { PodHistory } from "../../../fleet/health/pod-history.ts";
import type { Claim } from "../../capacity.ts";
import type { Entry, Harm, Rollback } from "../../record.ts";

export type Phase =
  | "reserving"
  | "awaiting-first-pod"
  | "soaking"
  | "replacing-rest"
  | "awaiting-termination"
  | "watching"
  | "rolling-back"
  | "done";

export type Outcome =
  /** "planned": it stopped short, and has pods left for a later turn. */
  | { outcome: "restarted" | "current" | "planned" }
  | ({ outcome: "skipped" } & Skip)
  | ({ outcome: "failed"; reason: string; detail: string; blameless: boolean } & Rollback);

export interface State {
  readonly phase: Phase;
  /** As it was last seen with pods. */
  readonly workload: Workload;
  /** What a later run needs, to carry on or to undo. */
  readonly entry: Readonly<Entry>;
  /** `entry` must be in the record before the next action. */
  readonly recorded: boolean;
  /** It was in flight when an earlier run was killed. It settles, and takes no further pod. */
  readonly resumed: boolean;
  readonly alone: boolean;

  /** Pods, by UID. The old ones were there at the start. */
  readonly old: ReadonlySet<string>;
  /** Old pods that are being evicted, or are about to be. */
  readonly taken: ReadonlySet<string>;
  /** New pods that can be relied on. */
  readonly passed: ReadonlySet<string>;
  readonly harmed: ReadonlySet<string>;
  /** New pods that are no longer judged. */
  readonly dismissed: ReadonlySet<string>;
  readonly histories: ReadonlyMap<string, PodHistory>;

  /** The node of each pod that is away, or about to be. */
  readonly slots: readonly string[];
  readonly keepsSlot: boolean;
  /** Old pods that are taken, but whose eviction has yet to be sent. */
  readonly reserved: readonly Pod[];
  /** Gates and fresh reads have just allowed the step that is reserved. */
  readonly cleared: boolean;
  readonly soaked: boolean;
  /** A surge's new pod does not count as available, so its old pod stays. */
  readonly held: boolean;
  /** The new pod now awaited is the second try, as the first was lost to its node. */
  readonly retriedOnce: boolean;
  /** New pods in a row that were removed by others while they soaked. */
  readonly losses?: { count: number; firstAt: number; lastAt: number };
  /** New pods that had passed and were removed by others, while `oldLeft` old ones stayed and a pod was always awaited. */
  readonly churn?: { count: number; since: number; oldLeft: number };
  readonly setback?: { what: string; count: number; retryAt: number };
  /** How many old pods were terminating at the last look. */
  readonly stopping: number;

  /** When it last got a step further. Infinity while it has no pod to wait for. */
  readonly progressAt: number;
  readonly lastReadyAt: number;
  /** When the run first, and last, took a pod from it or changed its template. */
  readonly changed?: { firstAt: number; lastAt: number };
  readonly blockedSince?: number;

  /** What a fresh read showed, once no successor had come: whether the workload itself is still there. */
  readonly exists?: boolean;
  /** Harm that was learnt outside its own watch: by a fresh read, or from another workload. */
  readonly reported?: Harm;
  /** Harm after its turn, whose rollback waits for others to end. */
  readonly relapsed?: Harm;
  /** It is to end so, as soon as its pods have settled. */
  readonly refusal?: Outcome;
  /** How its turn ended. A relapse replaces that. */
  readonly finished?: { outcome: Outcome; at: number; announced: boolean };
  readonly rollback?: RollbackState;
  readonly notes: readonly string[];
}

export interface RollbackState {
  readonly step: "evidence" | "undo-surge" | "await-undo" | "exempt" | "replace" | "take-back" | "settle" | "restore";
  readonly failedAt: number;
  /** The surge was undone with its old pods still serving. */
  readonly undone: boolean;
  readonly result?: "exempt" | "refused" | "blameless";
  /** Why it could not be exempted. */
  readonly obstacle?: string;
  /** Its pods are whole again. */
  readonly whole?: boolean;
  readonly rollout?: RollbackRollout;
  readonly recovery?: Recovery;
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
  /** The new pods that were there when it began. */
  readonly suspects: ReadonlySet<string>;
  /** Of the pods that have come since. */
  readonly histories: ReadonlyMap<string, PodHistory>;
  readonly proven: boolean;
  /** Until the watch has seen a removed pod go, it would be removed again and again. */
  readonly removed?: { uid: string; until: number };
}

export function initialState(workload: Workload, entry: Entry, now: number): State {
  const none = new Set<string>();
  return {
    phase: "reserving",
    workload,
    entry,
    recorded: false,
    resumed: false,
    alone: false,
    old: new Set(entry.oldPods),
    taken: none,
    passed: none,
    harmed: none,
    dismissed: none,
    histories: new Map(),
    slots: [],
    keepsSlot: false,
    reserved: [],
    cleared: false,
    soaked: false,
    held: false,
    retriedOnce: false,
    stopping: 0,
    progressAt: now,
    lastReadyAt: -Infinity,
    notes: [],
  };
}

export const uidOf = (pod: Pod): string => pod.metadata.uid;
export const nodeOf = (pod: Pod): string => pod.spec.nodeName ?? "";

export function plus(set: ReadonlySet<string>, ...uids: string[]): ReadonlySet<string> {
  return new Set([...set, ...uids]);
}

export function minus(set: ReadonlySet<string>, ...uids: string[]): ReadonlySet<string> {
  const rest = new Set(set);
  for (const uid of uids) rest.delete(uid);
  return rest;
}

export function isOld({ old }: State, pod: Pod): boolean {
  return old.has(uidOf(pod));
}

export function trusts({ old, taken, passed, harmed }: State, pod: Pod): boolean {
  const uid = uidOf(pod);
  return old.has(uid) ? !taken.has(uid) : passed.has(uid) && !harmed.has(uid);
}

export function serving(state: State, { pods }: Workload): Pod[] {
  return pods.filter((pod) => isReady(pod) && trusts(state, pod));
}

/** It has a step or a rollback under way. */
export function isInFlight({ phase }: State): boolean {
  return phase !== "awaiting-termination" && phase !== "watching" && phase !== "done";
}

export function claimOf(state: State): Claim {
  const { workload, entry, slots, keepsSlot, alone } = state;
  return { workload, method: entry.method, slots, keepsSlot, alone, trusts: (pod) => trusts(state, pod) };
}

export function changedAt({ changed }: State, now: number): State["changed"] {
  return { firstAt: changed?.firstAt ?? now, lastAt: now };
}
