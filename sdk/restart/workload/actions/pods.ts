/** The actions on pods, and the fresh reads that go before them. */
import { isReady, isTerminating } from "../../../fleet/pod.ts";
import { findWorkload } from "../../../fleet/workload.ts";
import { sleep } from "../../../model/clock.ts";
import { RESOURCES } from "../../../model/cluster.ts";
import { milliseconds, MINUTE, SECOND } from "../../../model/duration.ts";
import { ApiError, isApiError } from "../../../model/errors.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import { excerpt } from "../../../model/wording.ts";
import { recheck } from "../../observe/recheck.ts";
import { checkReferences } from "../../observe/references.ts";
import { DELETED } from "../../plan/objections.ts";
import { missingReferences } from "../../plan/references.ts";
import { typeOf } from "../editor.ts";
import type { Outcome } from "../machine/state.ts";
import type { Handler, ActionContext } from "./context.ts";

/** Past this, the plan's dry runs are made again when a workload's turn comes. */
const DRY_RUNS_HOLD_FOR = 5 * MINUTE;

export const clear: Handler<"clear"> = async (context, { first, survivor }) => {
  const { run, situation, state } = context;
  const { workload, entry } = state;
  const isStale = situation !== undefined && run.clock.now() - situation.plannedAt > DRY_RUNS_HOLD_FOR;
  // A workload that is being retried still has its opt-out, so its dry run would show nothing.
  const rechecks = first && isStale && !run.record.view.retrying.includes(workload.key);
  const [refusal, { missing }] = await Promise.all([
    rechecks ? recheck(run, situation, { workload, method: entry.method }) : undefined,
    checkReferences(run.cluster, [workload]),
    run.gates.read(),
  ]);
  const lacks = missing.get(workload.key);
  const skip = lacks ? missingReferences(lacks) : refusal;
  if (skip) return { type: "refused", outcome: { outcome: "skipped", ...skip } };
  if (run.gates.closed) return undefined;
  // A stamp is made against the generation that it was planned for, so it needs no fresh read.
  return entry.method !== "evict" || (await watchIsCurrent(context, survivor))
    ? { type: "cleared" }
    : { type: "watch-lags" };
};

function watchedGeneration({ run, state }: ActionContext): number | undefined {
  return findWorkload(run.fleet, state.entry.uid)?.controller?.metadata.generation;
}

/** A pod still shows Ready for a while after its node has gone silent. */
function isAlive({ run }: ActionContext, pod: Pod): boolean {
  const node = run.fleet.node(pod.spec.nodeName);
  return isReady(pod) && node !== undefined && isReady(node);
}

/** A watch can lag behind a scale-down, or behind the death of the one pod that would be left. */
async function watchIsCurrent(context: ActionContext, counted: Pod | undefined): Promise<boolean> {
  const { cluster } = context.run;
  const { workload } = context.state;
  const survivor = counted?.metadata;
  const [controller, pod] = await Promise.all([
    workload.controller && cluster.get(typeOf(workload), workload),
    survivor && cluster.get<Pod>(RESOURCES.Pod, survivor),
  ]);
  const survives = !survivor || (pod?.metadata.uid === survivor.uid && isAlive(context, pod));
  return survives && controller?.metadata.generation === watchedGeneration(context);
}

async function hasLeft({ run }: ActionContext, { metadata }: Pod): Promise<boolean> {
  const pod = await run.cluster.get<Pod>(RESOURCES.Pod, metadata);
  return pod?.metadata.uid !== metadata.uid || isTerminating(pod);
}

/** An eviction that was held up goes ahead only if the pods that it counted on are still Ready. */
async function reconfirm(context: ActionContext, survivors: Pod[], pod: Pod): Promise<void> {
  const { fleet, stops, gates } = context.run;
  const current = await watchIsCurrent(context, survivors[0]);
  // If the first attempt took the pod after all, a second one is harmless.
  if (await hasLeft(context, pod)) return;
  const sameSpec = watchedGeneration(context) === context.state.workload.controller?.metadata.generation;
  const stillReady = survivors
    .map((each) => fleet.get("Pod", each.metadata.uid))
    .every((each) => each && isReady(each));
  if (current && sameSpec && stillReady && !stops.current && !gates.closed) return;
  throw new ApiError(429, "things changed while the API server was busy or away");
}

/** Resolves with the refusal, if there was one. */
async function evictOne(context: ActionContext, survivors: Pod[], pod: Pod): Promise<ApiError | undefined> {
  const { namespace, name, uid } = pod.metadata;
  try {
    await context.run.cluster.evict({ namespace, name, uid }, { reconfirm: () => reconfirm(context, survivors, pod) });
    return undefined;
  } catch (error) {
    if (!isApiError(error, 400, 403, 404, 409, 422, 429, 500)) throw error;
    // A 409 means that the pod's name is its successor's by now, or else that others kept changing the budget.
    return error.code === 404 || (error.code === 409 && (await hasLeft(context, pod))) ? undefined : error;
  }
}

export const evict: Handler<"evict"> = async (context, { pods, survivors }) => {
  const errors = await Promise.all(pods.map((pod) => evictOne(context, survivors, pod)));
  const refused = pods.filter((_, index) => errors[index]);
  const answer = { type: "evicted", refused, accepted: pods.length - refused.length } as const;
  const error = errors.find((each) => each !== undefined);
  if (!error) return answer;
  // A refusal by a budget, or by a webhook that acts as one, is retried. A webhook picks its own status code, so
  // only the API server's wording identifies it. Any other refusal is final.
  const isForNow = [409, 429, 500].includes(error.code) || /admission webhook|disruption budget/i.test(error.message);
  if (isForNow) return { ...answer, setback: `an eviction to be allowed (${excerpt(error.message)})` };
  return { ...answer, endsAs: refusalOf(error) };
};

export function refusalOf({ message, causes }: ApiError): Outcome {
  if (causes.includes("NamespaceTerminating")) return { outcome: "skipped", ...DELETED };
  return { outcome: "skipped", reason: "refused", detail: `${excerpt(message)}; allow that, then resume the run.` };
}

export const confirmSoak: Handler<"confirm-soak"> = async ({ run, state }, { pod: { metadata } }) => {
  const [pod] = await Promise.all([
    run.cluster.get<Pod>(RESOURCES.Pod, metadata),
    // A surge's old pod goes right after the soak, so the gates are read here. An eviction reads them in `clear`.
    state.entry.method === "surge" && run.gates.read(),
  ]);
  return { type: "soak-read", uid: metadata.uid, pod, podTimeout: milliseconds(run.policy.podTimeout) };
};

/** An overdrawn budget refuses to evict even a crashing pod, so a pod that is still not Ready is deleted. */
export const remove: Handler<"remove"> = async ({ run: { cluster, clock, policy } }, { pod }) => {
  const { namespace, name, uid, resourceVersion } = pod.metadata;
  const answer = { type: "removed", pod, podTimeout: milliseconds(policy.podTimeout) } as const;
  try {
    if (isReady(pod)) await cluster.evict({ namespace, name, uid });
    else await cluster.delete(RESOURCES.Pod, { namespace, name }, { uid, resourceVersion });
    return { ...answer, done: true };
  } catch (error) {
    if (isApiError(error, 404)) return { ...answer, done: true };
    if (!isApiError(error, 403, 409, 429, 500)) throw error;
    await sleep(clock, isApiError(error, 409) ? SECOND / 10 : SECOND);
    return { ...answer, done: false };
  }
};
