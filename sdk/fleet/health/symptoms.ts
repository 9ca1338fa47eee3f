/** What is wrong with a pod, as a reason code and a sentence. */
import { quotedArgument } from "../../model/argument-names.ts";
import { MINUTE, SECOND } from "../../model/duration.ts";
import type { ContainerStatus, Pod } from "../../model/kubernetes.ts";
import type { FAILURE_REASONS } from "../../model/reasons.ts";
import { excerpt, plural } from "../../model/wording.ts";
import { conditionOf, containerStatuses, isTerminating, restartCount, runningContainers } from "../pod.ts";
import { isKind, type Workload } from "../workload.ts";

export interface Harm {
  reason: (typeof FAILURE_REASONS)[number];
  detail: string;
  /** Whether the change may be the cause. An image that cannot be pulled, for one, is the template's fault. */
  blamed: boolean;
  podUid?: string;
}

/** A container may die once or twice while what it depends on starts. */
const RESTARTS_BEFORE_READY = 2;
const PROFILE_ERRORS = /^(?:CreateContainerError|RunContainerError|AppArmor|Blocked)$/;
const TEMPLATE_ERRORS = /^(?:ErrImage|ImagePullBackOff|InvalidImageName|CreateContainerConfigError)/;

export function harmTo(pod: Pod, reason: Harm["reason"], what: string, blamed = true): Harm {
  const { metadata, spec } = pod;
  const place = spec.nodeName ? ` on node ${spec.nodeName}` : "";
  return { reason, detail: `Its new pod ${metadata.name}${place} ${what}.`, blamed, podUid: metadata.uid };
}

function quote(reason: string | undefined, message: string | undefined): string {
  return excerpt([reason, message].filter(Boolean).join(": "));
}

function isInjected(workload: Workload | undefined, container: string): boolean {
  const { containers = [], initContainers = [] } = workload?.template?.spec ?? {};
  return ![...containers, ...initContainers].some(({ name }) => name === container);
}

function describeCrash({ name, state, lastState }: ContainerStatus): string {
  const { exitCode, reason } = state?.terminated ?? lastState?.terminated ?? {};
  const facts = [state?.waiting?.reason, reason, exitCode !== undefined && `exit code ${exitCode}`].filter(Boolean);
  return `container ${name}${facts.length > 0 ? `: ${facts.join(", ")}` : " restarted"}`;
}

function hasDied({ state }: ContainerStatus): boolean {
  return state?.waiting?.reason === "CrashLoopBackOff" || Boolean(state?.terminated?.exitCode);
}

/** Harm that needs no time to tell, in a pod that has not been Ready. */
export function failedToStart(pod: Pod): Harm | undefined {
  const { phase, reason, message } = pod.status ?? {};
  const looping = containerStatuses(pod).find(
    (status) =>
      status.state?.waiting?.reason === "CrashLoopBackOff" ||
      status.restartCount > RESTARTS_BEFORE_READY ||
      (phase === "Failed" && reason === undefined && hasDied(status)),
  );
  if (looping) return harmTo(pod, "crashed", `crashed (${describeCrash(looping)})`);
  if (phase !== "Failed") return undefined;
  return harmTo(pod, "cannot-start", `failed (${quote(reason ?? phase, message)})`, PROFILE_ERRORS.test(reason ?? ""));
}

/** An error that the kubelet retries for ever. It is normal for a moment, while an agent loads a profile. */
export function stuckStarting(pod: Pod, workload?: Workload): Harm | undefined {
  for (const { name, state } of containerStatuses(pod)) {
    const { reason = "", message } = state?.waiting ?? {};
    if (!PROFILE_ERRORS.test(reason) && !TEMPLATE_ERRORS.test(reason)) continue;
    const blamed = PROFILE_ERRORS.test(reason) || isInjected(workload, name);
    return harmTo(pod, "cannot-start", `cannot start container ${name} (${quote(reason, message)})`, blamed);
  }
  const { reason, message } = pod.status ?? {};
  return reason === "AppArmor" ? harmTo(pod, "cannot-start", `cannot start (${quote(reason, message)})`) : undefined;
}

/** For a pod that was Ready and no longer is, or has restarted since. */
export function relapse(pod: Pod, restarted: boolean): Harm {
  const statuses = containerStatuses(pod);
  const crashed =
    statuses.find(hasDied) ?? (restarted ? statuses.find((status) => status.restartCount > 0) : undefined);
  if (crashed) return harmTo(pod, "crashed", `crashed after it became Ready (${describeCrash(crashed)})`);
  return failedToStart(pod) ?? harmTo(pod, "lost-readiness", "became Ready and then failed its readiness probe");
}

export function neverReady(pod: Pod, workload: Workload | undefined, waited: string): Harm {
  if (pod.spec.nodeName)
    return stuckStarting(pod, workload) ?? harmTo(pod, "not-ready", `was not Ready after ${waited}`);
  const { reason, message } = conditionOf(pod, "PodScheduled") ?? {};
  const grew = [...pod.spec.containers, ...(pod.spec.initContainers ?? [])].some(({ name }) =>
    isInjected(workload, name),
  );
  return harmTo(pod, "unschedulable", `had no node after ${waited} (${quote(reason ?? "Pending", message)})`, grew);
}

export function noSuccessor(workload: Workload, waited: string): Harm {
  const stuck = !isKind(workload, "Deployment") && workload.allPods.find(isTerminating);
  if (stuck) {
    const { metadata, spec } = stuck;
    const detail = `Its old pod ${metadata.name} on node ${spec.nodeName} was still terminating after ${waited}; check that node and the pod's finalizers.`;
    return { reason: "stuck-terminating", detail, blamed: false };
  }
  const refusal = [workload.controller, ...workload.replicaSets]
    .flatMap((controller) => controller?.status?.conditions ?? [])
    .find(({ type, status }) => type === "ReplicaFailure" && status === "True");
  const cause = refusal ? ` (${quote(refusal.reason, refusal.message)})` : "";
  return { reason: "no-successor", detail: `No new pod was created within ${waited}${cause}.`, blamed: false };
}

export function podsLost({ pods }: Workload, ready: number, wanted: number, waited: string): Harm {
  const waiting = pods.find(({ spec }) => !spec.nodeName);
  const { reason = "Pending", message } = (waiting && conditionOf(waiting, "PodScheduled")) ?? {};
  const cause = waiting ? ` Its pod ${waiting.metadata.name} has no node (${quote(reason, message)}).` : "";
  const detail = `It had ${plural(wanted, "Ready pod")}, and after ${waited} still has only ${ready}.${cause}`;
  return { reason: "pods-lost", detail, blamed: false };
}

/** In containerd's words. */
export const MISSING_PROFILE = /apparmor profile not found/;

/** An agent that has just started is Ready long before it has worked through its node's pods, one at a time. */
export function awaitsProfile(pod: Pod): boolean {
  return containerStatuses(pod).some(({ state }) => MISSING_PROFILE.test(state?.waiting?.message ?? ""));
}

/** The sidecars that every pod of the workload has, and its template does not. */
export function injectedContainers(workload: Workload): string[] {
  const [first = [], ...rest] = workload.pods.map(({ spec }) => runningContainers(spec).map(({ name }) => name));
  return first.filter((name) => isInjected(workload, name) && rest.every((names) => names.includes(name)));
}

/** A fail-open injector that is down leaves pods that are Ready and cut off. */
export function lostContainer(pod: Pod, expected: readonly string[] = []): Harm | undefined {
  const { containers, initContainers = [] } = pod.spec;
  const name = expected.find(
    (each) => ![...containers, ...initContainers].some((container) => container.name === each),
  );
  if (name === undefined) return undefined;
  const what = `lacks container ${name}, which the old pods had: its injector may be down. If that is meant, add it to ${quotedArgument("dropContainers")}`;
  return harmTo(pod, "lost-container", what, false);
}

/** After this long without a crash, the kubelet too takes a container for sound. */
const STEADY_AFTER = 10 * MINUTE;

/** For a Ready pod that crashed after a short run, and has not yet lasted twice as long. `now` is the server's. */
export function betweenCrashes(
  pod: Pod,
  now: number,
): { name: string; restarts: number; steadyIn: number } | undefined {
  const restarts = restartCount(pod);
  if (restarts === 0) return undefined;
  const readyAt = Date.parse(conditionOf(pod, "Ready")?.lastTransitionTime ?? "");
  const lastRun = lastRunOf(pod) ?? (readyAt - Date.parse(pod.metadata.creationTimestamp ?? "")) / restarts;
  // Times are in whole seconds.
  const steadyIn = readyAt + Math.min(2 * lastRun + 2 * SECOND, STEADY_AFTER) - now;
  return lastRun < STEADY_AFTER && steadyIn > 0 ? { name: pod.metadata.name, restarts, steadyIn } : undefined;
}

function lastRunOf(pod: Pod): number | undefined {
  const runs = containerStatuses(pod)
    .map(
      ({ lastState }) =>
        Date.parse(lastState?.terminated?.finishedAt ?? "") - Date.parse(lastState?.terminated?.startedAt ?? ""),
    )
    .filter((time) => time >= 0);
  return runs.length > 0 ? Math.min(...runs) : undefined;
}

/** No policy or agent takes a container's memory or its image, and a pod that the kubelet turned away has a reason of its own. */
export function hasAnotherCause(pod: Pod, { blamed, reason }: Harm): boolean {
  const isOutOfMemory = containerStatuses(pod).some(
    ({ state, lastState }) => (state?.terminated ?? lastState?.terminated)?.reason === "OOMKilled",
  );
  return !blamed || pod.status?.reason !== undefined || (reason === "crashed" && isOutOfMemory);
}
