import type { Pod, PodTemplate } from "../model/kubernetes.ts";
import { selects, type SelectingPolicy } from "../model/security-policy/selects.ts";

/** Whether the policy applies to this pod, or to the pods of this template. */
export function appliesTo(policy: SelectingPolicy, namespace: string, { metadata, spec }: Pod | PodTemplate): boolean {
  return selects(policy, { namespace, labels: metadata?.labels, containers: spec.containers.map(({ name }) => name) });
}
