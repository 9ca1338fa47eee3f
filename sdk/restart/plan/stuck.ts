/** Pods that can never start with what they were given. They serve nobody, so replacing them costs nothing. */
import type { Pod } from "../../model/kubernetes.ts";
import type { Skip } from "../../model/reasons.ts";
import { command } from "../../model/wording.ts";
import type { Candidate } from "./candidate.ts";

export function stuckSkip({ metadata: { namespace = "", name } }: Pod, why: string): Skip {
  return {
    reason: "stuck-profile",
    detail: `${why}; replace it, with ${command("kubectl", "delete", "pod", "-n", namespace, name)}.`,
  };
}

export function areAllStuck({ goal, stale }: Candidate): boolean {
  return stale.every((pod) => goal.stuck?.(pod) !== undefined);
}

/** A skipped workload with a stuck pod is reported as stuck, since that matters more than the reason for the skip. */
export function firstStuck({ goal, stale }: Candidate): Skip | undefined {
  for (const pod of stale) {
    const why = goal.stuck?.(pod);
    if (why !== undefined) return stuckSkip(pod, why);
  }
  return undefined;
}
