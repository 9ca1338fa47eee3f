/** The state machine of one workload's restart. */
import { DELETED } from "../../plan/objections.ts";
import { failure } from "./aftermath.ts";
import { afterEviction, nextEviction, setBack } from "./eviction.ts";
import { afterRetry, afterSoakRead } from "./new-pods.ts";
import { afterEvidence, afterNotExempted, nextRollback } from "./rollback.ts";
import { afterStamp, nextRollout } from "./rollout.ts";
import type { Done, Evicting, InFlight, Replacing, State } from "./state.ts";
import { fail, finish, type Answer, type AnswerOf, type Observation, type Transition } from "./transition.ts";
import { afterFinish, afterLookUp, afterNodeDown, endWatch, nextWatch } from "./watching.ts";

/** What to do now. `seen` is undefined once the workload is deleted. */
export function next(before: State, seen: Observation | undefined): Transition {
  if (before.phase === "done") return { state: before };
  if (!seen || before.exists === false) return afterDeletion(before);
  const workload = seen.workload.pods.length > 0 ? seen.workload : { ...seen.workload, pods: before.workload.pods };
  const state = { ...before, workload };
  if (state.phase === "rolling-back") return nextRollback(state, seen);
  if (state.reported?.reason === "dependent-failed") return fail(state, state.reported, seen.now);
  if (state.phase === "watching") return nextWatch(state, seen);
  return state.phase === "evicting" ? nextEviction(state, seen) : nextRollout(state, seen);
}

function afterDeletion(state: Exclude<State, Done>): Transition {
  if (state.phase === "watching") return { state: endWatch(state) };
  if (state.phase === "rolling-back") return finish(state, failure(state, "It was then deleted."), []);
  return finish(state, { outcome: "skipped", ...DELETED }, []);
}

/** The driver takes no step while an action runs, so each reducer gets the state of the phase that asked. */
const REDUCERS: { [Type in Answer["type"]]: (state: never, answer: AnswerOf<Type>, now: number) => State } = {
  cleared: (state: Replacing) => ({ ...state, cleared: true }),
  "watch-lags": (state: Evicting, _, now) => setBack(state, "its watch to catch up with the cluster", now),
  // A refused step wrote nothing, so there is no field to restore.
  refused: (state: Replacing, { outcome }) => ({ ...state, endsAs: outcome, entry: { ...state.entry, fields: [] } }),
  evicted: afterEviction,
  stamped: afterStamp,
  "soak-read": afterSoakRead,
  "looked-up": afterLookUp,
  "node-down": afterNodeDown,
  removed: (state: InFlight, answer, now) => (state.phase === "rolling-back" ? state : afterRetry(state, answer, now)),
  evidence: afterEvidence,
  "not-exempted": afterNotExempted,
  finished: afterFinish,
  suspected: (state: State, { harm }) => ({ ...state, reported: harm }),
};

/** The state once an answer has been taken in. */
export function learn(state: State, answer: Answer, now: number): State {
  const reduce = REDUCERS[answer.type] as (state: State, answer: Answer, now: number) => State;
  return reduce(state, answer, now);
}
