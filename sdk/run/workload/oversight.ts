/** What every method does while it waits: judge the new pods, soak the first, and notice what others have changed. */
import { RESOURCES } from "../../model/cluster.ts";
import { milliseconds, SECOND } from "../../model/duration.ts";
import { isApiError } from "../../model/errors.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { sleep } from "../../model/clock.ts";
import { allowsDowntime } from "../../plan/candidate.ts";
import { DELETED } from "../../plan/objections.ts";
import { isLive, isReady, isTerminating } from "../../plan/pod.ts";
import type { Workload } from "../../plan/workload.ts";
import type { LiveRun } from "../live/context.ts";
import type { Ending, Flight, Move } from "./flight.ts";
import type { Harm } from "../record/record.ts";
import { harmTo, neverReady, noSuccessor } from "../health/symptoms.ts";

const LEAVING_TAINTS = /^(?:ToBeDeletedByClusterAutoscaler|karpenter\.sh\/disrupt|node\.kubernetes\.io\/)/;

export const GONE: Ending = { outcome: "skipped", ...DELETED };

export const REDEPLOYED: Ending = {
  outcome: "skipped",
  reason: "redeployed",
  detail: "Somebody changed its template in mid-run, so it was left to that rollout; check it with status.",
};

export function oversee(flight: Flight, workload: Workload): Move | undefined {
  if (workload.replicas === 0) return { outcome: "current" };
  if (flight.wasRedeployed(workload)) return REDEPLOYED;
  const successors = flight.successors.of(workload);
  for (const pod of successors) {
    const fresh = flight.freshHarm?.podUid === pod.metadata.uid ? flight.freshHarm : undefined;
    const harm = fresh ?? flight.successors.examine(pod, workload) ?? notInjected(flight, pod);
    if (harm) return meet(flight, workload, pod, harm);
  }
  for (const pod of successors.filter((each) => !flight.trusts(each))) {
    const move = ripen(flight, workload, pod);
    if (move) return move;
  }
  return undefined;
}

function notInjected({ run, excused }: Flight, pod: Pod): Harm | undefined {
  if (!isReady(pod)) return undefined;
  const standing = run.injector.standing(pod);
  // A node that has just joined may only seem to have no enforcer.
  const doubtful = typeof standing === "object" && !excused && run.isNewNode(pod.spec.nodeName);
  if (standing !== "stale" && !doubtful) return undefined;
  const what = "is Ready but lacks what until asks for: the webhook is down, too slow, or does not select it";
  return harmTo(pod, "not-injected", what, false);
}

function ripen(flight: Flight, workload: Workload, pod: Pod): Move | undefined {
  const { run, pace, method, successors } = flight;
  const { name, uid } = pod.metadata;
  const since = successors.readySince(pod);
  // A budget counts a pod as soon as it is Ready; only the workload's own rollouts wait for minReadySeconds.
  const settle = method === "evict" ? (workload.controller?.spec.minReadySeconds ?? 0) * SECOND : 0;
  const wait = flight.soaked ? settle : Math.max(settle, pace.soak);
  if (since === undefined || !run.pulse.hasCome(since + wait)) {
    flight.waitingFor = `pod ${workload.namespace}/${name} to ${since === undefined ? "be Ready" : "soak"}`;
    return undefined;
  }
  if (!flight.soaked && pace.soak > 0) return () => confirmSoak(flight, pod);
  flight.soaked = true;
  flight.passed.add(uid);
  flight.excused = false;
  run.pulse.poke();
  return undefined;
}

/** A watch can die silently, so its silence proves no health. */
async function confirmSoak(flight: Flight, pod: Pod): Promise<void> {
  const fresh = await flight.run.cluster.get<Pod>(RESOURCES.Pod, pod.metadata);
  if (fresh?.metadata.uid !== pod.metadata.uid || isTerminating(fresh)) return flight.successors.dismiss(pod);
  flight.freshHarm = flight.successors.examine(fresh);
  flight.soaked = !flight.freshHarm;
}

function isLeaving({ fleet }: LiveRun, name: string | undefined): boolean {
  const node = fleet.node(name);
  if (!node || !isReady(node)) return true;
  return node.spec?.unschedulable === true || (node.spec?.taints ?? []).some(({ key }) => LEAVING_TAINTS.test(key));
}

/** A successor that is lost to a node which is new, draining or down gets one more try. */
function meet(flight: Flight, workload: Workload, pod: Pod, harm: Harm): Move {
  const { run } = flight;
  const { nodeName } = pod.spec;
  run.ledger.harmed.add(pod.metadata.uid);
  flight.passed.delete(pod.metadata.uid);
  const leaving = nodeName !== undefined && isLeaving(run, nodeName);
  const excusable = leaving || (nodeName !== undefined && run.isNewNode(nodeName));
  if (!excusable || flight.excused || !canDiscard(flight, workload, pod)) {
    const now = run.clock.now();
    const lasted = Math.round(now - (flight.successors.readySince(pod) ?? now));
    const blameless = leaving && { detail: `${harm.detail} That node is being drained or down.`, blamed: false };
    return { outcome: "failed", harm: { ...harm, lasted, ...blameless } };
  }
  return async () => {
    const discarded = await discard(run, pod);
    const overdue = run.clock.now() > flight.progressAt + milliseconds(run.policy.podTimeout);
    flight.excused = discarded || overdue;
    if (!discarded) return;
    flight.successors.dismiss(pod);
    flight.progressAt = run.clock.now();
    flight.notes.push(
      `A new pod was lost to node ${pod.spec.nodeName}, which is new, being drained or down, and was tried again.`,
    );
  };
}

export function canDiscard(flight: Flight, workload: Workload, pod: Pod): boolean {
  const others = flight.serving(workload).filter((each) => each !== pod);
  return !isReady(pod) || others.length > 0 || allowsDowntime(flight.run, workload);
}

/**
 * Removes a pod that this run created; false if that must be tried again. An overdrawn budget refuses to evict even a
 * crashing pod, so one that is not Ready is deleted, as long as it has not changed since.
 */
export async function discard({ cluster, clock }: LiveRun, pod: Pod): Promise<boolean> {
  const { namespace, name, uid, resourceVersion } = pod.metadata;
  try {
    if (isReady(pod)) await cluster.evict({ namespace, name, uid });
    else await cluster.delete(RESOURCES.Pod, { namespace, name }, { uid, resourceVersion });
    return true;
  } catch (error) {
    if (isApiError(error, 404)) return true;
    if (!isApiError(error, 403, 409, 429, 500)) throw error;
    await sleep(clock, isApiError(error, 409) ? SECOND / 10 : SECOND);
    return false;
  }
}

/** Bounds the wait for a pod. `waiting` says whether one is awaited at all. */
export function awaitPod(flight: Flight, workload: Workload, waiting: boolean, extra = 0): Move | undefined {
  const { clock, pulse, policy } = flight.run;
  if (!waiting) {
    flight.progressAt = Infinity;
    return undefined;
  }
  // Where a successor comes only once the old pod has stopped, stopping and starting each get the whole timeout.
  const stopping = workload.allPods.filter((pod) => flight.isOld(pod) && isTerminating(pod)).length;
  const inTurn = workload.kind !== "Deployment" || flight.method === "recreate";
  if (inTurn && stopping < flight.stopping) flight.progressAt = clock.now();
  flight.stopping = stopping;
  flight.progressAt = Math.max(Math.min(flight.progressAt, clock.now()), flight.successors.lastReadyAt);
  if (!pulse.hasCome(flight.progressAt + milliseconds(policy.podTimeout) + extra)) return undefined;
  const late = flight.successors.of(workload).find((pod) => isLive(pod) && !isReady(pod));
  if (late) return meet(flight, workload, late, neverReady(late, workload, policy.podTimeout));
  const sick = workload.pods.find((pod) => flight.isOld(pod) && flight.trusts(pod) && !isReady(pod));
  if (!sick) return { outcome: "failed", harm: noSuccessor(workload, policy.podTimeout) };
  return {
    outcome: "skipped",
    reason: "unhealthy",
    detail: `Its old pod ${sick.metadata.name} stopped being Ready by itself, so the rest were left; repair it first.`,
  };
}

/** A workload is restarted only if its new pods carry what was asked for. */
export function arrival({ run, successors }: Flight, workload: Workload): Ending {
  const standings = successors.of(workload).map((pod) => run.injector.standing(pod));
  const short = standings.find((standing) => typeof standing === "object");
  return short ? { outcome: "skipped", ...short } : { outcome: standings.length > 0 ? "restarted" : "current" };
}
