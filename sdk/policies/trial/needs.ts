import { gapOf } from "../../injectors/kubearmor/protection.ts";
import type { Affected, Reach } from "../rollout/change.ts";
import type { Findings } from "./findings.ts";
import type { Need } from "./probes.ts";
import { beyondHearing, kindsToHear } from "./restriction.ts";

export interface WorkloadNeed extends Need {
  workload: string;
}

/** What it takes to hear a workload. Whatever rules that out from the start becomes a doubt in `findings`. */
export function needsOf(
  { workload: { key: workload, namespace }, pods }: Affected,
  { nodes, config }: Reach,
  findings: Findings,
): WorkloadNeed[] {
  if (findings.accepts({ workload })) return [];
  return pods.flatMap(({ pod, restrictions }) => {
    const gap = gapOf(pod, nodes, config.untracked);
    // No policy is ever enforced on these.
    if (gap?.reason === "part-of-kubearmor" || gap?.reason === "not-enforced") return [];
    if (gap) findings.doubt({ workload, cause: `It is not protected (${gap.reason}). ${gap.detail}` });
    for (const { resource, what } of restrictions.flatMap(beyondHearing)) {
      findings.doubt({ workload, resource, cause: `The agent cannot audit ${what}.` });
    }
    const kinds = [...new Set(restrictions.flatMap(kindsToHear))];
    return kinds.length > 0 ? [{ workload, namespace, node: pod.spec.nodeName ?? "", kinds }] : [];
  });
}
