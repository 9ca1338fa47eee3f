import type { Exemption } from "../../injectors/injector.ts";
import { command } from "../../model/wording.ts";
import { isRolling, rollsByItself } from "../../plan/objections.ts";
import { isReady } from "../../plan/pod.ts";
import { exempt, undoOptOut } from "./exempt.ts";
import { releasePatch, stillHeld, type Editor } from "./fields.ts";
import type { Flight } from "./flight.ts";
import type { Harm } from "../record/record.ts";
import { recover } from "./recovery.ts";
import { isStamped, timingFields } from "./stamp.ts";

export interface Aftermath {
  rolledBack: boolean;
  /** It stays skipped until `retry`. */
  held: boolean;
  /** What was done, and what is left. */
  detail: string;
}

/** Puts a failed workload back as far as that can be done safely. Every step may be repeated after a kill. */
export async function rollBack(flight: Flight, editor: Editor, harm: Harm): Promise<Aftermath> {
  const { run, entry } = flight;
  if (flight.away.length === 0) flight.away.push("");

  const undone = await undoSurge(flight, editor, harm);
  const exemption = run.policy.rollback && harm.blamed ? run.injector.exemption : undefined;
  const { result, said } = exemption ? await turnOff(flight, editor, exemption, undone) : {};
  // A rollout whose pods merely lack the injection finishes by itself.
  const settles = undone || (harm.reason === "not-injected" && entry.stamp !== undefined);
  if (settles && (result ?? "refused") === "refused") await recover(flight, editor, { replace: false });

  const sentences = [
    undone && "The surge was undone with the old pod still serving.",
    said,
    ...(await leave(flight, editor)),
  ];
  const rolledBack = undone || result === "exempt";
  const held = rolledBack && harm.blamed && result !== "blameless";
  return { rolledBack, held, detail: sentences.filter(Boolean).join(" ") };
}

/** Exempts the workload and sees it recover. */
async function turnOff(
  flight: Flight,
  editor: Editor,
  exemption: Exemption,
  undone: boolean,
): Promise<{ result: "exempt" | "refused" | "blameless"; said: string }> {
  // An opt-out starts a rollout of its own, which must not meet the one that is being undone.
  const optsOut = exemption.by === "template" && exemption.read(flight.workload.template?.metadata) !== exemption.value;
  if (undone && optsOut) await recover(flight, editor, { replace: false });
  const obstacle = await exempt(flight, editor);
  if (obstacle !== undefined) {
    return { result: "refused", said: `It could not be exempted from injection, as ${obstacle}.` };
  }
  const recovery = await recover(flight, editor, { replace: true });
  if (recovery === "relapsed") {
    await (exemption.by === "webhook" ? exemption.set(flight.workload, false) : undoOptOut(flight, editor));
    if (undone && exemption.by === "template") await recover(flight, editor, { replace: false });
    return { result: "blameless", said: "A pod without injection failed too, so injection is not the cause." };
  }
  const how = exemption.by === "template" ? ` by ${exemption.key} on its template` : "";
  const pods = exemption.by === "template" && rollsByItself(flight.workload) ? "pods" : !undone && "harmed pods";
  const replaced = recovery === "whole" && pods ? `, and its ${pods} were replaced with clean ones` : "";
  return { result: "exempt", said: `It is now exempt from injection${how}${replaced}.` };
}

/** Takes the stamp off while the old pods are all still there, which removes only the new one. */
async function undoSurge(flight: Flight, editor: Editor, harm: Harm): Promise<boolean> {
  const { entry, run } = flight;
  const workload = flight.look();
  if (entry.method !== "surge" || !workload) return false;
  // An autoscaler may have raised the size since.
  const size = Math.min(entry.replicas, workload.replicas);
  if (workload.pods.filter((pod) => flight.isOld(pod)).length < size) return false;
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
  const undo = command("kubectl", "rollout", "undo", ...target);
  if (rolling) said.push(`Its rollout is unfinished; ${undo} takes it back.`);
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
