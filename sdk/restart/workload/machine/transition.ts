/** What goes into a transition, and what comes out. */
import type { Injector, MetadataPatch } from "../../injectors/injector.ts";
import { milliseconds } from "../../../model/duration.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import type { Policy } from "../../../model/policy.ts";
import type { Skip } from "../../../model/reasons.ts";
import type { Workload } from "../../../fleet/workload.ts";
import type { Claim, Obstacle } from "../../capacity.ts";
import type { Closure } from "../../../engine/live/gates.ts";
import type { NodeState } from "../../../fleet/node-states.ts";
import type { Harm, HeldField } from "../../record.ts";
import type { Outcome, State } from "./state.ts";

/** The world at one instant. Its functions only look. */
export interface Observation {
  readonly now: number;
  readonly workload: Workload;
  readonly policy: Policy;
  readonly soak: number;
  readonly bake: number;
  readonly injector: Pick<Injector, "standing" | "concerns" | "loss" | "stuck" | "exemption">;
  /** Nothing new may start. */
  readonly stopped: boolean;
  /** As many are under way as the run record can hold. */
  readonly rollbacksAreFull: boolean;
  /** Its template, less our own marks, is not the one that the entry has a digest of. */
  readonly redeployed: boolean;
  /** The generation that our last write to it made. */
  readonly written: number;
  /** Its opt-out is to come off with its stamp. */
  readonly retrying: boolean;
  /** The value that an opt-out replaced in its template. */
  readonly overwritten?: string;
  readonly gate: () => Closure | undefined;
  /** How long a new pod must have been Ready before it is taken to serve. */
  readonly warmUp: () => number;
  readonly allowsDowntime: () => boolean;
  readonly nodeState: (name: string | undefined) => NodeState;
  /** What stands in the way of taking these pods, if the workload claimed this. */
  readonly obstacleTo: (pods: Pod[], claim: Claim) => Obstacle | undefined;
  /** For each budget over these pods, how many more can go: by the run's own account, and by Ready pods alone. */
  readonly budgets: (pods: Pod[], claim: Claim) => { key: string; room: number; spare: number }[];
  readonly surgeObstacle: () => string | undefined;
}

export type Action =
  /** Reads the gates and, afresh, whatever the step counts on. */
  | { type: "clear"; first: boolean; survivor?: Pod }
  | { type: "evict"; pods: readonly Pod[]; survivors: Pod[] }
  | { type: "stamp"; metadata: MetadataPatch }
  | { type: "confirm-soak"; pod: Pod }
  /** Reads afresh whether the workload is still there. */
  | { type: "look-up" }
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
  /** Restores these fields and their owners, and closes its entry. */
  | { type: "finish"; outcome: Outcome; restore: HeldField[] }
  | { type: "announce" };

/** What an action found out, or what the run has learnt elsewhere. */
export type Answer =
  | { type: "cleared" }
  | { type: "watch-lags" }
  | { type: "refused"; outcome: Outcome }
  | { type: "evicted"; refused: Pod[]; accepted: number; setback?: string; refusal?: Outcome }
  | { type: "stamped" }
  | { type: "soak-read"; uid: string; pod?: Pod; podTimeout: number }
  | { type: "looked-up"; exists: boolean }
  | { type: "removed"; pod: Pod; done: boolean; podTimeout: number }
  | { type: "evidence"; text: string }
  | { type: "not-exempted"; obstacle: string }
  | { type: "finished"; outcome: Outcome }
  | { type: "suspected"; harm: Harm };

export interface Transition {
  /** It holds from now on, also while the action is under way. */
  readonly state: State;
  readonly action?: Action;
  readonly waitsFor?: string;
  readonly wakeAt?: number;
  /** It waits on more than its own workload. */
  readonly waitsOnOthers?: boolean;
}

type Step = (state: State) => Transition;

/** Takes each step on the state that the last one left, until one has an action. */
export function inTurn(state: State, ...steps: Step[]): Transition {
  let result: Transition = { state };
  for (const step of steps) {
    const next = step(result.state);
    if (next.action) return next;
    result = {
      state: next.state,
      waitsFor: next.waitsFor ?? result.waitsFor,
      wakeAt: Math.min(result.wakeAt ?? Infinity, next.wakeAt ?? Infinity),
      waitsOnOthers: result.waitsOnOthers ?? next.waitsOnOthers,
    };
  }
  return result;
}

export function finish(state: State, outcome: Outcome, restore = state.entry.fields): Transition {
  return { state, action: { type: "finish", outcome, restore } };
}

export function fail(state: State, harm: Harm, now: number): Transition {
  return {
    state: {
      ...state,
      phase: "rolling-back",
      entry: { ...state.entry, harm },
      recorded: true,
      slots: state.slots.length > 0 ? state.slots : [""],
      keepsSlot: false,
      rollback: { step: "evidence", failedAt: now, undone: false },
    },
    action: { type: "gather-evidence", harm },
  };
}

export function blocked(what: string, { podTimeout }: Policy): Skip {
  return { reason: "blocked", detail: `It waited ${podTimeout} for ${what}; clear that, then resume the run.` };
}

/** Waits for the obstacle, and gives up once something outside the run has been in the way for podTimeout. */
export function waitOut(state: State, { now, policy }: Observation, { what, ours }: Obstacle): Transition {
  const blockedSince = ours ? undefined : (state.blockedSince ?? now);
  const deadline = (blockedSince ?? Infinity) + milliseconds(policy.podTimeout);
  if (now >= deadline) return finish(state, { outcome: "skipped", ...blocked(what, policy) });
  return { state: { ...state, blockedSince }, waitsFor: what, wakeAt: deadline, waitsOnOthers: true };
}
