import type { Skip } from "../../model/reasons.ts";
import type { ObservedRun } from "../context.ts";
import type { Situation } from "../plan/candidate.ts";
import { refusedAdmission } from "../plan/objections.ts";
import type { PlannedWorkload } from "../plan/stages.ts";
import { tryWorkload } from "./admission.ts";
import { tryStamp } from "./stamp-trial.ts";

/**
 * Repeats a workload's dry runs when its turn has come, which may be hours after the plan. What they show of its new
 * pod's size is left in `situation` for the steps to come.
 */
export async function recheck(
  run: ObservedRun,
  situation: Situation,
  step: Pick<PlannedWorkload, "workload" | "method">,
): Promise<Skip | undefined> {
  const { workload, method } = step;
  const [admission, stamp] = await Promise.all([
    tryWorkload(run, workload),
    method === "evict" ? undefined : tryStamp(run.cluster, workload),
  ]);
  if (admission.verdict === "refused") return refusedAdmission(admission.message);
  // A quota may be full of the run's own spare pods. A webhook that has stopped injecting must halt the run, as the
  // first new pod will, and not have every workload skipped.
  if (admission.verdict === "injected" && admission.spec) situation.admissions?.set(workload.key, admission);
  if (stamp?.verdict !== "rewritten") return undefined;
  return {
    reason: "pending-change",
    detail: `Since the plan, a webhook has begun to change its template along with the stamp (${stamp.changed}); the next run plans for that.`,
  };
}
