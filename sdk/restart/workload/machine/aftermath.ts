/** The end of a rollback: which fields can be restored, what was done, and what is left. */
import { isReady } from "../../../fleet/pod.ts";
import type { Workload } from "../../../fleet/workload.ts";
import { quotedArgument } from "../../../model/argument-names.ts";
import type { Pod } from "../../../model/kubernetes.ts";
import { command, listSome } from "../../../model/wording.ts";
import { isRolling, rollsByItself } from "../../plan/objections.ts";
import type { HeldField } from "../../record.ts";
import { releasePatch, stillHeld, timingFields } from "../fields.ts";
import { hasFailed, isHarmed, isSeenInjected } from "./recovery.ts";
import { isOld, type Failure, type RollingBack } from "./state.ts";
import { finish, type Observation, type Transition } from "./transition.ts";

export function finishRollback(state: RollingBack, seen: Observation): Transition {
  const { entry } = state;
  const { harm } = entry;
  const { workload } = seen;
  // Restored in the middle of a rollout, the workload's own strategy would take healthy pods down.
  const rolling = workload.controller !== undefined && isRolling(workload);
  const timing = harm.reason === "template-changed" ? [] : timingFields(entry);
  const restore = rolling || harm.reason === "template-changed" ? timing : entry.fields;
  const kept = entry.fields.filter((field) => !restore.includes(field));
  const left = podsLeft(state, seen);
  const sentences = [
    state.undone && "The surge was undone with the old pod still serving.",
    exemptionResult(state, seen, left),
    stopFirstAdvice(state),
    rolling &&
      `Its rollout is unfinished; ${command("kubectl", "rollout", "undo", ...target(workload))} takes it back.`,
    keptFields(workload, kept),
    keptPods(left),
    missingPods(workload),
  ];
  const outcome = failure(state, sentences.filter(Boolean).join(" "));
  // An exemption undoes nothing for a pod that failed and is still there.
  const harmStays = left.some((pod) => hasFailed(state, pod));
  return finish(state, { ...outcome, rolledBack: outcome.rolledBack && !harmStays }, restore);
}

export function failure({ entry: { harm }, result, undone, failedAt }: RollingBack, aftermath: string): Failure {
  const blameless = result === "blameless";
  const rolledBack = undone || result === "exempt";
  const staysSkipped = rolledBack && harm.blamed && !blameless;
  const detail = `${harm.detail} ${aftermath}`.trim();
  return { outcome: "failed", reason: harm.reason, detail, aftermath, rolledBack, staysSkipped, blameless, failedAt };
}

function target({ namespace, apiVersion, kind, name, controller }: Workload): string[] {
  // Without its group, a custom kind may be taken for a built-in one.
  const type = controller ? kind : `${kind}.${apiVersion.split("/")[0]}`;
  return ["-n", namespace, `${type.toLowerCase()}/${name}`];
}

function exemptionResult(state: RollingBack, seen: Observation, left: Pod[]): string | undefined {
  const { result, obstacle, undone, whole } = state;
  const { exemption } = seen.injector;
  if (result === "refused") return `It could not be exempted from injection, as ${obstacle}.`;
  if (result === "blameless") return "A pod without injection failed too, so injection is not the cause.";
  if (result !== "exempt") return undefined;
  const byTemplate = exemption?.by === "template";
  const how = byTemplate ? ` by ${exemption.key} on its template` : "";
  const pods = byTemplate && rollsByItself(seen.workload) ? "pods" : !undone && "harmed pods";
  const replaced = whole && pods && left.length === 0 ? `, and its ${pods} were replaced with clean ones` : "";
  return `It is now exempt from injection${how}${replaced}.`;
}

/** A pod that was never Ready beside the old one may only have been waiting for a lock that the old one holds. */
export function mayHaveWaitedForOldPod({ entry: { harm } }: RollingBack): boolean {
  return !harm.lasted && (harm.reason === "not-ready" || harm.reason === "crashed");
}

function stopFirstAdvice(state: RollingBack): string | undefined {
  const { entry, result, workload } = state;
  if (entry.method !== "surge" || !mayHaveWaitedForOldPod(state) || result === "exempt") return undefined;
  return `If its new pod waits for something that the old one holds, such as a lock, add "${workload.namespace}/${workload.name}" to ${quotedArgument("stopFirst")}.`;
}

function keptFields(workload: Workload, kept: HeldField[]): string | undefined {
  const { controller } = workload;
  if (!controller || stillHeld(controller, kept).length === 0) return undefined;
  const patch = JSON.stringify({ spec: releasePatch(controller, kept) });
  return `Afterwards, ${command("kubectl", "patch", ...target(workload), "-p", patch)} restores its strategy.`;
}

function podsLeft(state: RollingBack, seen: Observation): Pod[] {
  if (state.result !== "exempt") return [];
  // A pod may have failed for want of a node.
  const isInjected = (pod: Pod): boolean =>
    hasFailed(state, pod) ? seen.injector.statusOf(pod) === "current" : isSeenInjected(pod, seen);
  return seen.workload.pods.filter((pod) => !isOld(state, pod) && isInjected(pod) && isHarmed(state, seen, pod));
}

function keptPods(pods: Pod[]): string | undefined {
  if (pods.length === 0) return undefined;
  const names = listSome(pods.map(({ metadata }) => metadata.name));
  const [noun, pronoun] = pods.length > 1 ? ["pods", "them"] : ["pod", "it"];
  return `Its injected ${noun} ${names} could not be spared; delete ${pronoun} when you can accept that.`;
}

function missingPods(workload: Workload): string | undefined {
  const { pods, replicas, namespace } = workload;
  const unready = pods.find((pod) => !isReady(pod));
  const ready = pods.filter(isReady).length;
  if (ready >= replicas) return undefined;
  const look = unready ? ["-n", namespace, `pod/${unready.metadata.name}`] : target(workload);
  return `It is left with ${ready} of ${replicas} pods Ready; see ${command("kubectl", "describe", ...look)}.`;
}
