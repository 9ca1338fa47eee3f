import { type Gap, gapsOf, hasGap } from "../../kubearmor/injection/protection.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Affected, Restrictions } from "../rollout/change.ts";
import type { Findings } from "./findings.ts";
import type { Need } from "./probes.ts";
import { unauditable, kindsToHear } from "./restriction.ts";

export interface WorkloadNeed extends Need {
  workload: string;
}

/** No policy blocks anything in such a pod, so the trial need not hear it. */
const isNeverEnforced = (gaps: Gap[]): boolean => hasGap(gaps, "part-of-kubearmor", "not-enforced");

/** The kinds of operation that the agent would have to report of this pod, and are not among `visible`. */
export function unseenKinds(pod: Pod, reach: Restrictions, visible: string[]): string[] {
  if (isNeverEnforced(gapsOf(pod, reach.nodes, reach.config))) return [];
  return [...new Set(reach.ofPod(pod).flatMap(kindsToHear))].filter((kind) => !visible.includes(kind));
}

/** The kinds of alert that must be heard from each of a workload's nodes. What cannot be heard is added to `findings`. */
export function needsOf(
  { workload: { key: workload, namespace }, pods }: Affected,
  { nodes, config }: Restrictions,
  findings: Findings,
): WorkloadNeed[] {
  if (findings.accepts({ workload })) return [];
  return pods.flatMap(({ pod, restrictions }) => {
    const gaps = gapsOf(pod, nodes, config);
    if (isNeverEnforced(gaps)) return [];
    const [gap] = gaps;
    if (gap) findings.doubt({ workload, cause: `It is not protected (${gap.reason}). ${gap.detail}` });
    for (const { resource, what } of restrictions.flatMap(unauditable)) {
      findings.doubt({ workload, resource, cause: `The agent cannot audit ${what}.` });
    }
    const kinds = [...new Set(restrictions.flatMap(kindsToHear))];
    return kinds.length > 0 ? [{ workload, namespace, node: pod.spec.nodeName ?? "", kinds }] : [];
  });
}
