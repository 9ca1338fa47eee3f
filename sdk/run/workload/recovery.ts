/** After a failure: waits for the workload to be whole again, and removes its harmed pods for clean ones. */
import { milliseconds, SECOND } from "../../model/duration.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { STAMP_ANNOTATION } from "../../model/names.ts";
import { budgetState } from "../../plan/budget.ts";
import { isRolling } from "../../plan/objections.ts";
import { isReady } from "../../plan/pod.ts";
import type { Workload } from "../../plan/workload.ts";
import type { LiveRun } from "../live/context.ts";
import { releasePatch, type Editor } from "./fields.ts";
import { drive, type Flight, type Move } from "./flight.ts";
import { canDiscard, discard } from "./oversight.ts";
import { isStamped, timingFields } from "./stamp.ts";
import { Successors } from "../health/successors.ts";

/** "relapsed": a pod that was created with injection off failed as well. */
export type Recovery = "whole" | "relapsed" | "unfinished";

/** With `replace`, injection is already off for the workload. */
export async function recover(flight: Flight, editor: Editor, { replace }: { replace: boolean }): Promise<Recovery> {
  const { run, entry, pace } = flight;
  const optOut = replace && run.injector.exemption?.by === "template" ? run.injector.exemption : undefined;
  const hasOptOut = (pod: Pod): boolean => optOut !== undefined && optOut.read(pod.metadata) === optOut.value;
  const before = flight.look()?.allPods.filter((pod) => !flight.isOld(pod) && !hasOptOut(pod)) ?? [];
  const suspects = new Set(before.map(({ metadata }) => metadata.uid));
  const clean = new Successors(run, [...entry.oldPods, ...suspects]);
  // Healthy pods follow an opt-out, so it takes the whole soak. Otherwise only the blame is at stake.
  const soak = optOut ? pace.soak : Math.min(pace.soak, 2 * (entry.harm?.lasted ?? 0));
  const rounds = optOut || entry.stamp !== undefined ? Math.max(1, entry.replicas) : 1;
  const deadline = run.clock.now() + milliseconds(run.policy.podTimeout) * rounds + 2 * pace.soak;
  const soakedAt = run.clock.now() + pace.soak;
  // A Deployment's old ReplicaSet would bring the harmed pod back; its rollout removes that pod instead.
  const replaces = replace && !(optOut && flight.workload.kind === "Deployment");
  let proven = false;

  const look = (workload: Workload): Move<{ recovery: Recovery }> | undefined => {
    const harmed = workload.pods.filter((pod) => replaces && suspects.has(pod.metadata.uid) && isHarmed(flight, pod));
    const { next, spared } = nextToRemove(flight, workload, harmed);
    if (next) return () => remove(run, next);
    const newcomers = clean.of(workload).filter((pod) => !optOut || hasOptOut(pod));
    if (newcomers.some((pod) => clean.examine(pod, workload))) {
      // Once an opt-out's rollout is released, taking it back would only start another.
      return { recovery: optOut && proven ? "unfinished" : "relapsed" };
    }
    if (!proven && newcomers.length > 0) {
      proven = newcomers.some((pod) => run.pulse.hasCome((clean.readySince(pod) ?? Infinity) + soak));
      if (!proven) return undefined;
      if (optOut) return () => releaseHold(flight, editor);
    }
    // A Ready pod that no budget will ever spare is watched for one soak, and then left to serve.
    const cleared = harmed.length === 0 || (!spared && run.pulse.hasCome(soakedAt));
    return cleared && isWhole(workload) ? { recovery: "whole" } : undefined;
  };

  const { recovery } = await drive(run, (): Move<{ recovery: Recovery }> | undefined => {
    const workload = flight.look();
    if (!workload) return { recovery: "unfinished" };
    if (run.pulse.hasCome(deadline)) return { recovery: optOut && !proven ? "relapsed" : "unfinished" };
    flight.waitingFor = `the rollback of ${workload.key}`;
    return hasSeenOurWrites(workload, editor) ? look(workload) : undefined;
  });
  return recovery;
}

function isWhole(workload: Workload): boolean {
  return workload.pods.length === workload.replicas && workload.pods.every(isReady) && !isRolling(workload);
}

async function releaseHold(flight: Flight, editor: Editor): Promise<void> {
  const hold = timingFields(flight.entry);
  await editor.edit((controller) => ({ spec: releasePatch(controller, hold) }), flight.workload.controller);
}

/** One that is not Ready goes first: that costs nothing, and it may be what keeps a budget closed to the others. */
function nextToRemove(flight: Flight, workload: Workload, harmed: Pod[]): { next?: Pod; spared: boolean } {
  const spared = harmed.filter((pod) => isSpared(flight.run, pod));
  const next = harmed.find((pod) => !isReady(pod)) ?? spared.find((pod) => canDiscard(flight, workload, pod));
  return { next, spared: spared.length > 0 };
}

/** Until its controller has, a removed pod would come back from the template as it was. */
function hasSeenOurWrites({ controller }: Workload, { latest }: Editor): boolean {
  return (controller?.status?.observedGeneration ?? 0) >= (latest?.metadata.generation ?? 0);
}

function isHarmed(flight: Flight, pod: Pod): boolean {
  const { run, entry } = flight;
  const { uid, annotations } = pod.metadata;
  // The controller itself removes the pods of a surge that was undone.
  const stamped = entry.stamp !== undefined && annotations?.[STAMP_ANNOTATION] === entry.stamp;
  if (stamped && !isStamped(flight.workload.controller, entry)) return false;
  if (run.ledger.harmed.has(uid) || uid === entry.harm?.podUid || !isReady(pod)) return true;
  // A run that was killed in mid-rollback cannot tell a clean pod from an unsoaked one but by injection.
  return !flight.trusts(pod) && run.injector.standing(pod) === "current";
}

function isSpared({ fleet }: LiveRun, pod: Pod): boolean {
  const states = fleet.budgetsOver([pod]).map((budget) => budgetState(fleet, budget));
  return states.length < 2 && states.every(({ ready, minimum }) => ready > minimum);
}

async function remove(run: LiveRun, pod: Pod): Promise<void> {
  if (!(await discard(run, pod))) return;
  // Until the watch has seen the pod go, it would be removed again and again.
  const deadline = run.clock.now() + SECOND;
  await run.pulse.until(() => {
    const seen = run.fleet.get("Pod", pod.metadata.uid);
    return !seen || seen.metadata.deletionTimestamp !== undefined || run.pulse.hasCome(deadline) || undefined;
  });
}
