/** The actions on a workload's own object, and on the webhook. */
import { LeaseLostError } from "../../../engine/record/lease.ts";
import { controllerOf } from "../../../fleet/pod.ts";
import { sleep } from "../../../model/clock.ts";
import { RESOURCES } from "../../../model/cluster.ts";
import { SECOND } from "../../../model/duration.ts";
import { isApiError, messageOf } from "../../../model/errors.ts";
import type { Controller } from "../../../model/kubernetes.ts";
import { excerpt } from "../../../model/wording.ts";
import { awaitAdmission } from "../../observe/admission.ts";
import { DELETED } from "../../plan/objections.ts";
import { easePatch, holdPatch, releasePatch } from "../fields.ts";
import { isOld } from "../machine/state.ts";
import type { Answer } from "../machine/transition.ts";
import { isStamped, replacing, unstamping } from "../template.ts";
import type { Handler } from "./context.ts";
import { refusalOf } from "./pods.ts";

export const stamp: Handler<"stamp"> = async ({ run, editor, state: { entry, workload } }, { metadata }) => {
  const spec = { ...holdPatch(entry.fields), template: { metadata } };
  try {
    let outdated = false;
    const result = await editor.edit((controller) => {
      const mayStart = controller.metadata.generation === entry.generation && !run.stops.current && !run.gates.closed;
      // A Deployment that already has the stamp got it from our own first attempt, whose answer was lost.
      outdated = !mayStart && !isStamped(controller, entry);
      return mayStart ? { spec } : undefined;
    }, workload.controller);
    if (!result) return { type: "refused", outcome: { outcome: "skipped", ...DELETED } };
    return outdated ? { type: "refused", outcome: { outcome: "planned" } } : { type: "stamped" };
  } catch (error) {
    if (!isApiError(error, 400, 403, 422)) throw error;
    return { type: "refused", outcome: refusalOf(error) };
  }
};

export const edit: Handler<"edit"> = async ({ editor, state }, { hold = [], ease = [], release = [], metadata }) => {
  await editor.edit((controller) => {
    const fields = { ...holdPatch(hold), ...easePatch(controller, ease), ...releasePatch(controller, release) };
    return { spec: { ...fields, ...(metadata && { template: { metadata } }) } };
  }, state.workload.controller);
  return undefined;
};

export const undoSurge: Handler<"undo-surge"> = async ({ editor, state: { entry, workload } }) => {
  await editor.edit((controller) => unstamping(controller, entry), workload.controller);
  return undefined;
};

/** Takes the template from the old pods' ReplicaSet, as `kubectl rollout undo` does. */
export const revertTemplate: Handler<"revert-template"> = async ({ run, editor, state }) => {
  const { allPods, namespace } = state.workload;
  const [owner] = allPods.filter((pod) => isOld(state, pod)).map(controllerOf);
  const replicaSet =
    owner && (await run.cluster.get<Controller>(RESOURCES.ReplicaSet, { namespace, name: owner.name }));
  const old = structuredClone(replicaSet?.spec.template);
  delete old?.metadata?.labels?.["pod-template-hash"];
  await editor.edit(({ spec }) => ({
    spec: { template: old ? replacing(spec.template, old) : { metadata: state.entry.undo } },
  }));
  return undefined;
};

export const exempt: Handler<"exempt"> = async ({ run, state: { workload } }, action) => {
  const { exemption } = run.injector;
  if (exemption?.by !== "webhook") return undefined;
  if (!action.exempt) return exemption.set(workload, false).then(() => undefined);
  return unlessRefused(async () => {
    await exemption.set(workload, true);
    // The API server takes a moment to see a changed webhook. Where no dry run can show that, a second is allowed for it.
    if (!(await awaitAdmission(run, workload, "bare"))) await sleep(run.clock, SECOND);
  });
};

export const roll: Handler<"roll"> = ({ run: { record }, editor, state }, { metadata, overwrites }) =>
  unlessRefused(async () => {
    const { workload, entry } = state;
    if (overwrites !== undefined) {
      record.update({ overwritten: { ...record.view.overwritten, [workload.key]: overwrites } });
      await record.save();
    }
    await editor.edit(() => ({ spec: { ...holdPatch(entry.fields), template: { metadata } } }), workload.controller);
  });

async function unlessRefused(write: () => Promise<void>): Promise<Answer | undefined> {
  try {
    await write();
    return undefined;
  } catch (error) {
    if (error instanceof LeaseLostError) throw error;
    return { type: "not-exempted", obstacle: `that was refused (${excerpt(messageOf(error))})` };
  }
}
