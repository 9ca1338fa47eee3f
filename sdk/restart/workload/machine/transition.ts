/** What goes into a transition, and what comes out. */
import type { Closure } from "../../../engine/live/gates.ts";
import type { Baseline } from "../../../fleet/health/baseline.ts";
import type { NodeState } from "../../../fleet/node-states.ts";
import type { Workload } from "../../../fleet/workload.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import type { Policy } from "../../../model/policy.ts";
import type { Skip } from "../../../model/reasons.ts";
import type { Claim, Obstacle } from "../../capacity.ts";
import type { Injector, MetadataPatch } from "../../injectors/injector.ts";
import type { Harm, HeldField } from "../../record.ts";
import { carriedOver, everReady, NONE } from "./state.ts";
import type { InFlight, Outcome, Replacing, State, Watching } from "./state.ts";

/** What the run knows at one instant. Its functions change nothing. */
export interface Observation {
  readonly now: number;
  readonly serverNow: number;
  readonly workload: Workload;
  readonly policy: Policy;
  /** This and the next two are in milliseconds. */
  readonly podTimeout: number;
  readonly soak: number;
  readonly bake: number;
  readonly injector: Pick<Injector, "statusOf" | "concerns" | "loss" | "stuck" | "exemption">;
  /** Nothing new may start. */
  readonly stopped: boolean;
  /** As many rollbacks are under way as the run record can hold. */
  readonly rollbacksAreFull: boolean;
  /** Somebody has changed the template since the turn began, apart from our stamp and opt-out. */
  readonly redeployed: boolean;
  /** The generation that our last write to the workload made. */
  readonly written: number;
  /** The workload is being retried, so the stamp also takes its opt-out off. */
  readonly retrying: boolean;
  /** The value that an opt-out replaced in the template. */
  readonly overwritten?: string;
  readonly gate: () => Closure | undefined;
  /** How long a new pod must have been Ready before it is taken to serve. */
  readonly warmUp: () => number;
  readonly allowsDowntime: () => boolean;
  readonly nodeState: (name: string | undefined) => NodeState;
  readonly isNodeUp: (name: string | undefined) => boolean;
  /** What stands in the way of taking these pods, if the workload held `claim`. */
  readonly obstacleTo: (pods: Pod[], claim: Claim) => Obstacle | undefined;
  /** For each budget over these pods, how many more can go: by the run's own account, and by Ready pods alone. */
  readonly budgets: (pods: Pod[], claim: Claim) => { key: string; room: number; spare: number }[];
  readonly successorWouldPreempt: (pod: Pod) => boolean;
  readonly surgeWouldPreempt: () => boolean;
  readonly surgeObstacle: () => string | undefined;
}

export type Action =
  /** Reads the gates, and reads afresh what the reserved step counts on. */
  | { type: "clear"; first: boolean; survivor?: Pod }
  | { type: "evict"; pods: readonly Pod[]; survivors: Pod[] }
  | { type: "stamp"; metadata: MetadataPatch }
  | { type: "confirm-soak"; pod: Pod }
  /** Reads afresh whether the workload is still there, and its size. */
  | { type: "look-up" }
  /** Reads afresh whether the pod's node is up. */
  | { type: "read-node"; pod: Pod }
  /** Removes a pod that this run created. */
  | { type: "remove"; pod: Pod }
  /** One patch: holds fields, eases them to their pace or puts them back, and changes the template's metadata. */
  | { type: "edit"; hold?: HeldField[]; ease?: HeldField[]; release?: HeldField[]; metadata?: MetadataPatch }
  | { type: "undo-surge" }
  /** Puts back the template of the old pods. */
  | { type: "revert-template" }
  | { type: "gather-evidence"; harm: Harm }
  | { type: "exempt"; exempt: boolean }
  /** Starts a rollback's rollout. */
  | { type: "roll"; metadata: MetadataPatch; overwrites?: string }
  /** Restores these fields and their owners, and takes the workload's entry out of the record. */
  | { type: "finish"; outcome: Outcome; restore: HeldField[] }
  /** Writes the Event that says that the workload was restarted. */
  | { type: "announce" };

/** What an action found out, or what the run has learnt elsewhere. */
export type Answer =
  | { type: "cleared" }
  | { type: "watch-lags" }
  | { type: "refused"; outcome: Outcome }
  | { type: "evicted"; refused: Pod[]; accepted: number; setback?: string; endsAs?: Outcome }
  | { type: "stamped" }
  | { type: "soak-read"; uid: string; pod?: Pod; podTimeout: number }
  | { type: "looked-up"; exists: boolean; replicas?: number }
  | { type: "node-down"; uid: string }
  | { type: "removed"; pod: Pod; done: boolean; podTimeout: number }
  | { type: "evidence"; text: string }
  | { type: "not-exempted"; obstacle: string }
  /** `baseline` is there if the turn left new pods to watch. */
  | { type: "finished"; outcome: Outcome; baseline?: Baseline }
  | { type: "suspected"; harm: Harm };

export type AnswerOf<Type extends Answer["type"]> = Extract<Answer, { type: Type }>;

/** With an action, the state may be of another phase. It holds from now on, also while the action runs. */
export type Transition<Staying extends State = State> =
  Waiting<Staying> | (Omit<Waiting<State>, "action"> & { action: Action });

interface Waiting<S> {
  state: S;
  action?: undefined;
  waitsFor?: string;
  wakeAt?: number;
  /** A change to any object may end the wait, and not only one to this workload. */
  waitsOnOthers?: boolean;
}

type Rule<S extends State> = (state: S, seen: Observation) => Transition<S>;

/** Gives each rule the state that the one before left, until one has an action. Their waits add up. */
export function untilAction<S extends State>(state: S, seen: Observation, ...rules: Rule<S>[]): Transition<S> {
  const result: Waiting<S> = { state };
  for (const rule of rules) {
    const next = rule(result.state, seen);
    if (next.action) return next;
    result.state = next.state;
    result.waitsFor = next.waitsFor ?? result.waitsFor;
    result.wakeAt = Math.min(result.wakeAt ?? Infinity, next.wakeAt ?? Infinity);
    result.waitsOnOthers ??= next.waitsOnOthers;
  }
  return result;
}

export function finish(state: InFlight, outcome: Outcome, restore = state.entry.fields): Transition<never> {
  return { state, action: { type: "finish", outcome, restore } };
}

export function fail(state: Replacing | Watching, harm: Harm, now: number): Transition<never> {
  const afterTurn = state.phase === "watching";
  const { alone, taken, passed, slots } = afterTurn
    ? { alone: false, taken: NONE, passed: everReady(state.histories), slots: [] }
    : state;
  const claim = { recorded: true, alone, taken, passed, slots: slots.length > 0 ? slots : [""] };
  const rollback = { phase: "rolling-back", step: "evidence", failedAt: now, afterTurn, undone: false } as const;
  return {
    state: { ...carriedOver(state), ...claim, ...rollback, entry: { ...state.entry, harm } },
    action: { type: "gather-evidence", harm },
  };
}

export function blocked(what: string, { podTimeout }: Policy): Skip {
  return { reason: "blocked", detail: `It waited ${podTimeout} for ${what}; clear that, then resume the run.` };
}

/** Waits for the obstacle, and gives up once something outside the run has been in the way for podTimeout. */
export function waitOut<S extends Replacing>(state: S, seen: Observation, { what, ours }: Obstacle): Transition<S> {
  const { now, podTimeout, policy } = seen;
  const blockedSince = ours ? undefined : (state.blockedSince ?? now);
  const deadline = (blockedSince ?? Infinity) + podTimeout;
  if (now >= deadline) return finish(state, { outcome: "skipped", ...blocked(what, policy) });
  const waiting = blockedSince === state.blockedSince ? state : { ...state, blockedSince };
  return { state: waiting, waitsFor: what, wakeAt: deadline, waitsOnOthers: true };
}
