// The checks by which a kubelet refuses a pod that was bound to its node. A refused pod is Failed, for good.
import type { SimulatedNode } from "./nodes.ts";
import { appArmorProfile, selects } from "./pods.ts";

export interface Refusal {
  reason: string;
  message: string;
}

export const NODE_AFFINITY: Refusal = {
  reason: "NodeAffinity",
  message: "Pod was rejected: Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector",
};

export const NO_APPARMOR: Refusal = {
  reason: "AppArmor",
  message: "Pod was rejected: Cannot enforce AppArmor: AppArmor is not enabled on the host",
};

/** Any profile but Unconfined needs AppArmor, even the runtime's default. */
export const lacksAppArmor = (pod: any, { kernel }: SimulatedNode): boolean =>
  !kernel.options.appArmor &&
  [...(pod.spec.initContainers ?? []), ...pod.spec.containers].some(
    (container) => (appArmorProfile(pod, container)?.type ?? "Unconfined") !== "Unconfined",
  );

export function fitsAffinity({ spec }: any, { metadata: { name, labels } }: any): boolean {
  const matches = ({ matchExpressions = [], matchFields = [] }: any) =>
    matchExpressions.length + matchFields.length > 0 &&
    selects({ matchExpressions }, labels) &&
    selects({ matchExpressions: matchFields }, { "metadata.name": name });
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return selects({ matchLabels: spec.nodeSelector }, labels) && (terms?.some(matches) ?? true);
}
