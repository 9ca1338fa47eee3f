/** The state machine of one workload's restart. docs/engine.md has its diagram. */
import { DELETED } from "../../plan/objections.ts";
import { failure } from "./aftermath.ts";
import { afterEviction, nextEviction, setBack } from "./eviction.ts";
import { afterRetry, afterSoakRead } from "./new-pods.ts";
import { afterEvidence, afterNotExempted, nextRollback } from "./rollback.ts";
import { afterStamp, nextRollout } from "./rollout.ts";
import { isInFlight, type Phase, type State } from "./state.ts";
import { fail, finish, type Answer, type Observation, type Transition } from "./transition.ts";
import { afterFinish, nextWatch } from "./watching.ts";

/** What to do now. `seen` is undefined once the workload is deleted. */
export function next(before: State, seen: Observation | undefined): Transition {
  if (before.phase === "done") return { state: before };
  if (!seen || before.exists === false) return afterDeletion(before);
  const { workload } = seen;
  const state = {
    ...before,
    workload: workload.pods.length > 0 ? workload : { ...workload, pods: before.workload.pods },
  };
  if (state.phase === "rolling-back") return nextRollback(state, seen);
  if (state.reported?.reason === "dependent-failed") return fail(state, state.reported, seen.now);
  if (!isInFlight(state)) return nextWatch(state, seen);
  const transition = state.entry.method === "evict" ? nextEviction(state, seen) : nextRollout(state, seen);
  return { ...transition, state: withPhase(transition.state) };
}

function afterDeletion(state: State): Transition {
  const { harm } = state.entry;
  if (!isInFlight(state)) return { state: { ...state, phase: "done" } };
  return finish(state, harm ? failure(state, harm, "It was then deleted.") : { outcome: "skipped", ...DELETED }, []);
}

/** While pods are being replaced, the phase follows from them. That is how a resumed run finds it, too. */
function withPhase(state: State): State {
  if (state.phase === "rolling-back" || !state.changed) return state;
  const hasReadyPod = state.histories.entries().some(([uid, { ready }]) => ready && !state.passed.has(uid));
  const phase: Phase = state.soaked ? "replacing-rest" : hasReadyPod ? "soaking" : "awaiting-first-pod";
  return phase === state.phase ? state : { ...state, phase };
}

type Reducers = {
  [Type in Answer["type"]]: (state: State, answer: Extract<Answer, { type: Type }>, now: number) => State;
};

const REDUCERS: Reducers = {
  cleared: (state) => ({ ...state, cleared: true }),
  "watch-lags": (state, _, now) => setBack(state, "its watch to catch up with the cluster", now),
  // Nothing was written, so there is nothing to restore.
  refused: (state, { outcome }) => ({ ...state, refusal: outcome, entry: { ...state.entry, fields: [] } }),
  evicted: afterEviction,
  stamped: (state, _, now) => afterStamp(state, now),
  "soak-read": afterSoakRead,
  "looked-up": (state, { exists }) => ({ ...state, exists }),
  removed: (state, answer, now) => (state.phase === "rolling-back" ? state : afterRetry(state, answer, now)),
  evidence: (state, { text }) => afterEvidence(state, text),
  "not-exempted": (state, { obstacle }) => afterNotExempted(state, obstacle),
  finished: (state, { outcome }, now) => afterFinish(state, outcome, now),
  suspected: (state, { harm }) => ({ ...state, reported: harm }),
};

/** The state once this has been learnt. */
export function learn(state: State, answer: Answer, now: number): State {
  const reduce = REDUCERS[answer.type] as (state: State, answer: Answer, now: number) => State;
  return reduce(state, answer, now);
}
