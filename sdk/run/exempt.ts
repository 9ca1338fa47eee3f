/** Turns injection off for a failed workload, or every later pod of it would be harmed again. */
import { sleep } from "../model/clock.ts";
import { SECOND } from "../model/duration.ts";
import { messageOf } from "../model/errors.ts";
import { excerpt } from "../model/wording.ts";
import { allowsDowntime } from "../plan/candidate.ts";
import { oneAtATime } from "../plan/hold.ts";
import { surgeObstacle } from "../plan/method.ts";
import { rollsByItself } from "../plan/objections.ts";
import { mostUnavailable, type Workload } from "../plan/workload.ts";
import { awaitAdmission } from "./admission.ts";
import { heldFields, holdPatch, type Editor } from "./fields.ts";
import type { Flight } from "./flight.ts";
import { LeaseLostError } from "./lease.ts";
import { timingFields } from "./stamp.ts";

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
