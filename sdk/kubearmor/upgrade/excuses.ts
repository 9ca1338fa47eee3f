/** Among thousands of pods some always fail. These are the failures that say nothing of an agent. */
import type { StepPlan } from "../../engine/steps.ts";
import { runsToCompletion } from "../../fleet/health/baseline.ts";
import { readyTransition } from "../../fleet/health/pod-history.ts";
import { failedToStart, hasAnotherCause } from "../../fleet/health/symptoms.ts";
import { isLeaving } from "../../fleet/node-states.ts";
import { containerStatuses, controllerOf, isLive, isReady } from "../../fleet/pod.ts";
import { SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { isOld, poolOf } from "./agents.ts";
import type { Setting } from "./setting.ts";

/** `beganAt` tells when a node's step did, by the server's clock. */
export function excusesOf(setting: Setting, beganAt: (node: string) => number): StepPlan["excuses"] {
  return (pod, harm, workload) => {
    if (hasAnotherCause(pod, harm)) return true;
    // Jobs fail for reasons of their own all day. One whose container cannot be started still counts.
    const isOwnCrash = runsToCompletion(workload, pod) || crashedBefore(pod, beganAt(pod.spec.nodeName ?? ""));
    if (harm.reason === "crashed" && isOwnCrash) return true;
    const siblings = setting.session.fleet.ownedBy("Pod", controllerOf(pod)?.uid ?? "");
    if (siblings.some((other) => fellSick(setting, other) && isUnderOldAgent(setting, other))) return true;
    return harm.reason !== "cannot-start" && isUntried(setting, pod, siblings);
  };
}

/** A later process counts a workload's restarts from the first step that reached it, which may be before this node's. */
function crashedBefore(pod: Pod, beganAt: number): boolean {
  const ends = containerStatuses(pod).flatMap(({ lastState }) => lastState?.terminated?.finishedAt ?? []);
  return isReady(pod) && ends.length > 0 && ends.every((time) => Date.parse(time) < beganAt - SECOND);
}

/** In this run, and by no fault of its node's. Under an old agent too, the cause is elsewhere, such as in a database. */
function fellSick({ session: { fleet, record } }: Setting, pod: Pod): boolean {
  if (isReady(pod) || !isLive(pod) || isLeaving(fleet, pod.spec.nodeName)) return false;
  const changedAt = Date.parse(readyTransition(pod) ?? "");
  const hasRelapsed = changedAt > Date.parse(pod.status?.startTime ?? "") + SECOND;
  return changedAt >= Date.parse(record.view.startedAt) - SECOND && (hasRelapsed || failedToStart(pod) !== undefined);
}

function isUnderOldAgent({ agents, request }: Setting, { spec }: Pod): boolean {
  const agent = agents.agentOn(spec.nodeName);
  return agent !== undefined && request.pools.some((pool) => pool.name === poolOf(agent) && isOld(agent, pool));
}

/** A revision that was deployed in mid-run, and works nowhere. */
function isUntried({ session: { fleet, record } }: Setting, pod: Pod, siblings: Pod[]): boolean {
  const owner = fleet.get("ReplicaSet", controllerOf(pod)?.uid ?? "");
  return (
    Date.parse(owner?.metadata.creationTimestamp ?? "") >= Date.parse(record.view.startedAt) && !siblings.some(isReady)
  );
}
