/** Turns injection off for a failed workload, or every later pod of it would be harmed again. */
import { sleep } from "../../model/clock.ts";
import { SECOND } from "../../model/duration.ts";
import { messageOf } from "../../model/errors.ts";
import { excerpt } from "../../model/wording.ts";
import { allowsDowntime } from "../../plan/candidate.ts";
import { holdValues, type HoldValues } from "../../plan/hold.ts";
import { surgeObstacle } from "../../plan/method.ts";
import { rollsByItself } from "../../plan/objections.ts";
import type { Workload } from "../../plan/workload.ts";
import { awaitAdmission } from "../observe/admission.ts";
import { heldFields, holdPatch, releasePatch, type Editor } from "./fields.ts";
import type { Flight } from "./flight.ts";
import { LeaseLostError } from "../record/lease.ts";
import { timingFields } from "./stamp.ts";

const STATEFUL_SET_MARGIN = 5;

/** Resolves with why it could not be done. */
export async function exempt(flight: Flight, editor: Editor): Promise<string | undefined> {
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
    const former = exemption.read(workload.template?.metadata);
    if (former === exemption.value) return undefined;
    const obstacle = optOutObstacle(flight, workload);
    if (obstacle !== undefined || !workload.controller) return obstacle;
    if (former !== undefined) run.journal.record.overwritten[workload.key] = former;
    const hold = heldFields(workload.controller, optOutHold(workload, flight.pace.soak));
    entry.fields.push(...hold.filter(({ field }) => !entry.fields.some((held) => held.field === field)));
    await flight.record();
    const spec = { ...holdPatch(entry.fields), template: { metadata: exemption.patch(true) } };
    await editor.edit(() => ({ spec }), workload.controller);
    return undefined;
  } catch (error) {
    if (error instanceof LeaseLostError) throw error;
    return `that was refused (${excerpt(messageOf(error))})`;
  }
}

/** Takes an opt-out off again, in the one patch that also ends its hold. */
export async function undoOptOut({ run, entry, workload }: Flight, editor: Editor): Promise<void> {
  const { exemption } = run.injector;
  if (exemption?.by !== "template") return;
  const metadata = exemption.patch(false, run.journal.record.overwritten[workload.key]);
  await editor.edit((controller) => ({
    spec: { ...releasePatch(controller, timingFields(entry)), template: { metadata } },
  }));
}

/** The rollout that an opt-out starts replaces healthy pods too, so it is held until its first pod has soaked. */
function optOutHold(workload: Workload, soak: number): HoldValues {
  const { strategy, minReadySeconds = 0 } = workload.controller?.spec ?? {};
  if (strategy?.type === "RollingUpdate") return holdValues(workload, soak);
  // A StatefulSet's old pods must meet the hold too, so it is no longer than need be.
  const hold = Math.ceil(soak / SECOND) + STATEFUL_SET_MARGIN;
  return isOrdered(workload) && rollsByItself(workload) && minReadySeconds < hold ? { minReadySeconds: hold } : {};
}

function isOrdered({ kind, controller }: Workload): boolean {
  return kind === "StatefulSet" && controller?.spec.podManagementPolicy !== "Parallel";
}

/** An opt-out in the template starts the controller's own rollout, which knows nothing of budgets or soaks. */
function optOutObstacle({ run, entry }: Flight, workload: Workload): string | undefined {
  if (!workload.controller || workload.operator) return "its template belongs to an operator";
  if (!rollsByItself(workload) || entry.method !== "evict") return undefined;
  if (workload.kind === "Deployment") {
    const obstacle = surgeObstacle({ ...run, goal: run.injector, workload, stale: workload.pods });
    return obstacle && `the rollout of a changed template could not surge: ${obstacle}`;
  }
  if (isOrdered(workload)) return undefined;
  if (!allowsDowntime(run, workload)) return "its own rollout cannot be held, and could take every pod down";
  return run.fleet.budgetsOver(workload.pods).length > 0 ? "its own rollout could overdraw its budget" : undefined;
}
