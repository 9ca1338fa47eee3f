/** After a failure: waits for the workload to be whole again, and removes its harmed pods for clean ones. */
import { milliseconds, SECOND } from "../model/duration.ts";
import type { Pod } from "../model/kubernetes.ts";
import { budgetState } from "../plan/budget.ts";
import { isRolling } from "../plan/objections.ts";
import { isReady } from "../plan/pod.ts";
import type { Workload } from "../plan/workload.ts";
import type { LiveRun } from "./context.ts";
import type { Editor } from "./fields.ts";
import { drive, type Flight, type Move } from "./flight.ts";
import { canDiscard, discard } from "./oversight.ts";
import { Successors } from "./successors.ts";

/** "relapsed": a pod that was created with injection off failed as well. */
export type Recovery = "whole" | "relapsed" | "unfinished";

/** With `replace`, injection is already off for the workload. */
export async function recover(flight: Flight, editor: Editor, { replace }: { replace: boolean }): Promise<Recovery> {
  const { run, entry } = flight;
  const before = flight.look()?.allPods ?? [];
  const suspects = new Set(before.filter((pod) => !flight.isOld(pod)).map(({ metadata }) => metadata.uid));
  const clean = new Successors(run, [...entry.oldPods, ...suspects]);
  const byTemplate = run.injector.exemption?.by === "template";
  const rounds = byTemplate || entry.stamp !== undefined ? Math.max(1, entry.replicas) : 1;
  const deadline = run.clock.now() + milliseconds(run.policy.podTimeout) * rounds;
  const soakedAt = run.clock.now() + flight.pace.soak;
  // A Deployment's old ReplicaSet would bring the harmed pod back; its rollout removes that pod instead.
  const replaces = replace && !(byTemplate && flight.workload.kind === "Deployment");

  const { recovery } = await drive(run, (): Move<{ recovery: Recovery }> | undefined => {
    const workload = flight.look();
    if (!workload || run.pulse.hasCome(deadline)) return { recovery: "unfinished" };
    flight.waitingFor = `the rollback of ${workload.key}`;
    if (!hasSeenOurWrites(workload, editor)) return undefined;
    const harmed = workload.pods.filter((pod) => replaces && suspects.has(pod.metadata.uid) && isHarmed(flight, pod));
    // One that is not Ready goes first: that costs nothing, and it may be what keeps a budget closed to the others.
    const spared = harmed.filter((pod) => isSpared(run, pod));
    const next = harmed.find((pod) => !isReady(pod)) ?? spared.find((pod) => canDiscard(flight, workload, pod));
    if (next) return () => remove(run, next);
    if (!byTemplate && clean.of(workload).some((pod) => clean.examine(pod, workload))) return { recovery: "relapsed" };
    const whole = workload.pods.length === workload.replicas && workload.pods.every(isReady);
    // A Ready pod that no budget will ever spare is watched for one soak, and then left to serve.
    const cleared = harmed.length === 0 || (spared.length === 0 && run.pulse.hasCome(soakedAt));
    return whole && cleared && !isRolling(workload) ? { recovery: "whole" } : undefined;
  });
  return recovery;
}

/** Until its controller has, a removed pod would come back from the template as it was. */
function hasSeenOurWrites({ controller }: Workload, { latest }: Editor): boolean {
  return (controller?.status?.observedGeneration ?? 0) >= (latest?.metadata.generation ?? 0);
}

function isHarmed(flight: Flight, pod: Pod): boolean {
  const { run, entry } = flight;
  const { uid } = pod.metadata;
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
