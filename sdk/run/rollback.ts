import { sleep } from "../model/clock.ts";
import { milliseconds, SECOND } from "../model/duration.ts";
import { messageOf } from "../model/errors.ts";
import type { Pod } from "../model/kubernetes.ts";
import { command, excerpt } from "../model/wording.ts";
import { budgetState } from "../plan/budget.ts";
import { allowsDowntime } from "../plan/candidate.ts";
import { oneAtATime } from "../plan/hold.ts";
import { surgeObstacle } from "../plan/method.ts";
import { isRolling, rollsByItself } from "../plan/objections.ts";
import { isReady } from "../plan/pod.ts";
import { mostUnavailable, type Workload } from "../plan/workload.ts";
import { awaitAdmission } from "./admission.ts";
import type { LiveRun } from "./context.ts";
import { heldFields, holdPatch, releasePatch, stillHeld, type Editor } from "./fields.ts";
import { drive, type Flight, type Move } from "./flight.ts";
import { LeaseLostError } from "./lease.ts";
import { canDiscard, discard } from "./oversight.ts";
import type { Harm } from "./record.ts";
import { isStamped, timingFields } from "./stamp.ts";
import { Successors } from "./successors.ts";

export interface Aftermath {
  rolledBack: boolean;
  /** It stays skipped until `retry`. */
  held: boolean;
  /** What was done, and what is left. */
  detail: string;
}

interface Recovery {
  healthy: boolean;
  /** A pod created with injection off failed as well. */
  cleanPodHarm?: Harm;
}

/** Puts a failed workload back as far as that can be done safely. Every step may be repeated after a kill. */
export async function rollBack(flight: Flight, editor: Editor, harm: Harm): Promise<Aftermath> {
  const { run, entry } = flight;
  const { exemption } = run.injector;
  const mayExempt = run.policy.rollback && harm.blamed;
  const said: string[] = [];
  if (flight.away.length === 0) flight.away.push("");

  const undone = await undoSurge(flight, editor, harm);
  if (undone) said.push("The surge was undone, and no old pod was lost.");
  if (undone && mayExempt && exemption?.by === "template") await recover(flight, editor, { replace: false });
  const obstacle = mayExempt && exemption ? await exempt(flight, editor) : undefined;
  let exempted = mayExempt && exemption !== undefined && obstacle === undefined;
  if (obstacle !== undefined) said.push(`It could not be exempted from injection, as ${obstacle}.`);

  const settles = undone || exempted || (harm.reason === "not-injected" && entry.stamp !== undefined);
  const { healthy, cleanPodHarm } = settles ? await recover(flight, editor, { replace: exempted && !undone }) : {};
  if (exempted && cleanPodHarm && exemption?.by === "webhook") {
    await exemption.set(flight.workload, (exempted = false));
    said.push("A pod without injection failed too, so injection is not the cause.");
  } else if (exempted) {
    const how = exemption?.by === "template" ? ` by ${exemption.key} on its template` : "";
    said.push(
      `It is now exempt from injection${how}${healthy && !undone ? ", and its harmed pods were replaced" : ""}.`,
    );
  }
  said.push(...(await leave(flight, editor)));
  const rolledBack = undone || exempted;
  return { rolledBack, held: rolledBack && harm.blamed && !(cleanPodHarm && !exempted), detail: said.join(" ") };
}

/** Takes the stamp off while the old pods are all still there, which removes only the new one. */
async function undoSurge(flight: Flight, editor: Editor, harm: Harm): Promise<boolean> {
  const { entry, run } = flight;
  const workload = flight.look();
  if (entry.method !== "surge" || !workload) return false;
  if (workload.pods.filter((pod) => flight.isOld(pod)).length < workload.replicas) return false;
  // Even with rollback off, a pod that shows Ready between crashes must not be left to displace the old one.
  const couldTakeOver = harm.reason === "crashed" || harm.reason === "lost-readiness";
  if (!run.policy.rollback && !couldTakeOver) return false;
  // One patch does both: ending the hold first would let the old pod go.
  await editor.edit((controller) => {
    if (!isStamped(controller, entry)) return undefined;
    return { spec: { ...releasePatch(controller, timingFields(entry)), template: { metadata: entry.undo } } };
  }, workload.controller);
  return true;
}

/** Resolves with why it could not be done. */
async function exempt(flight: Flight, editor: Editor): Promise<string | undefined> {
  const { run, entry } = flight;
  const { exemption } = run.injector;
  const workload = flight.look();
  if (!workload || !exemption) return "it was deleted";
  try {
    if (exemption.by === "webhook") {
      await exemption.set(workload, true);
      // The API server takes a moment to see a changed webhook. Without a template to try, that is waited out.
      if (!(await awaitAdmission(run, workload, "bare"))) await sleep(run.clock, SECOND);
      return undefined;
    }
    const obstacle = optOutObstacle(flight, workload);
    if (obstacle !== undefined || !workload.controller) return obstacle;
    if (workload.controller.spec.strategy?.type === "RollingUpdate" && entry.method === "evict") {
      entry.fields.push(...heldFields(workload.controller, oneAtATime(workload)));
      await flight.record();
    }
    const strategy = entry.fields.filter((field) => !timingFields(entry).includes(field));
    const spec = { ...holdPatch(strategy), template: { metadata: exemption.patch(true) } };
    await editor.edit(() => ({ spec }), workload.controller);
    return undefined;
  } catch (error) {
    if (error instanceof LeaseLostError) throw error;
    return `that was refused (${excerpt(messageOf(error))})`;
  }
}

/** An opt-out in the template starts the controller's own rollout, which knows nothing of budgets. */
function optOutObstacle({ run, entry }: Flight, workload: Workload): string | undefined {
  if (!workload.controller || workload.operator) return "its template belongs to an operator";
  if (!rollsByItself(workload) || entry.method !== "evict") return undefined;
  if (workload.kind === "Deployment") {
    const obstacle = surgeObstacle({ ...run, goal: run.injector, workload, stale: workload.pods });
    return obstacle && `the rollout of a changed template could not surge: ${obstacle}`;
  }
  if (mostUnavailable(workload) >= workload.replicas && !allowsDowntime(run, workload)) {
    return "its own rollout would take every pod down at once";
  }
  const budgeted = run.fleet.budgetsOver(workload.pods).length > 0;
  return budgeted && mostUnavailable(workload) > 1 ? "its own rollout could overdraw its budget" : undefined;
}

/** Waits for the workload to be whole again. With `replace`, its harmed pods are removed for clean ones. */
async function recover(flight: Flight, editor: Editor, { replace }: { replace: boolean }): Promise<Recovery> {
  const { run, entry } = flight;
  const before = flight.look()?.allPods ?? [];
  const suspects = new Set(before.filter((pod) => !flight.isOld(pod)).map(({ metadata }) => metadata.uid));
  const clean = new Successors(run, [...entry.oldPods, ...suspects]);
  const byTemplate = run.injector.exemption?.by === "template";
  const rounds = byTemplate || entry.stamp !== undefined ? Math.max(1, entry.replicas) : 1;
  const deadline = run.clock.now() + milliseconds(run.policy.podTimeout) * rounds;
  const soakedAt = run.clock.now() + flight.pace.soak;

  const isHarmed = (pod: Pod): boolean =>
    suspects.has(pod.metadata.uid) &&
    (run.ledger.harmed.has(pod.metadata.uid) ||
      pod.metadata.uid === entry.harm?.podUid ||
      !isReady(pod) ||
      // A run that was killed in mid-rollback cannot tell a clean pod from an unsoaked one but by injection.
      (!flight.trusts(pod) && run.injector.standing(pod) === "current"));

  return drive(run, (): Move<Recovery> | undefined => {
    const workload = flight.look();
    if (!workload || run.pulse.hasCome(deadline)) return { healthy: false };
    flight.waitingFor = `the rollback of ${workload.key}`;
    const { metadata, status } = workload.controller ?? {};
    const written = editor.latest?.metadata.generation ?? 0;
    if (Math.min(metadata?.generation ?? 0, status?.observedGeneration ?? 0) < written) return undefined;
    // A Deployment's old ReplicaSet would bring the harmed pod back; its rollout removes that pod instead.
    const harmed = replace && !(byTemplate && workload.kind === "Deployment") ? workload.pods.filter(isHarmed) : [];
    // One that is not Ready goes first: that costs nothing, and it may be what keeps a budget closed to the others.
    const spared = harmed.filter((pod) => isSpared(run, pod));
    const next = harmed.find((pod) => !isReady(pod)) ?? spared.find((pod) => canDiscard(flight, workload, pod));
    if (next) return async () => void ((await discard(run, next)) && (await gone(flight, next)));
    for (const pod of clean.of(workload)) {
      const cleanPodHarm = clean.examine(pod, workload);
      if (cleanPodHarm && !byTemplate) return { healthy: false, cleanPodHarm };
    }
    const whole = workload.pods.length === workload.replicas && workload.pods.every(isReady);
    // A Ready pod that no budget will ever spare is watched for one soak, and then left to serve.
    const cleared = harmed.length === 0 || (spared.length === 0 && run.pulse.hasCome(soakedAt));
    return whole && cleared && !isRolling(workload) ? { healthy: true } : undefined;
  });
}

function isSpared({ fleet }: LiveRun, pod: Pod): boolean {
  const states = fleet.budgetsOver([pod]).map((budget) => budgetState(fleet, budget));
  return states.length < 2 && states.every(({ ready, minimum }) => ready > minimum);
}

/** Until the watch has seen the pod go, it would be removed again and again. */
function gone({ run }: Flight, { metadata }: Pod): Promise<true> {
  const deadline = run.clock.now() + SECOND;
  return run.pulse.until(() => {
    const pod = run.fleet.get("Pod", metadata.uid);
    return !pod || pod.metadata.deletionTimestamp !== undefined || run.pulse.hasCome(deadline) || undefined;
  });
}

/** Restores its fields, and says what is left. */
async function leave(flight: Flight, editor: Editor): Promise<string[]> {
  const { entry } = flight;
  const workload = flight.look();
  if (!workload) return [];
  const { namespace, kind, name, controller, replicas } = workload;
  const target = ["-n", namespace, `${kind.toLowerCase()}/${name}`];
  // In the middle of a rollout, its own strategy would take healthy pods down.
  const rolling = controller !== undefined && isRolling(workload);
  const restorable = rolling ? timingFields(entry) : entry.fields;
  await editor.restore(restorable, controller);

  const said: string[] = [];
  if (rolling)
    said.push(`Its rollout is unfinished; ${command("kubectl", "rollout", "undo", ...target)} takes it back.`);
  const kept = controller ? stillHeld(controller, entry.fields).filter((field) => !restorable.includes(field)) : [];
  if (kept.length > 0) {
    const patch = JSON.stringify({ spec: controller && releasePatch(controller, kept) });
    said.push(`Afterwards, ${command("kubectl", "patch", ...target, "-p", patch)} restores its strategy.`);
  }
  const unready = workload.pods.find((pod) => !isReady(pod));
  const ready = workload.pods.filter(isReady).length;
  if (ready < replicas) {
    const look = unready ? ["-n", namespace, `pod/${unready.metadata.name}`] : target;
    said.push(`It is left with ${ready} of ${replicas} pods Ready; see ${command("kubectl", "describe", ...look)}.`);
  }
  return said;
}
