/**
 * On BPF-LSM the agent forgets that a namespace is untracked whenever a policy is deleted, and enforces there all that
 * selects a pod. It sends no events from there, so no trial or stage could show the harm.
 */
import type { Fleet } from "../../fleet/fleet.ts";
import { ignoredByAgent, untrackedGap } from "../../kubearmor/injection/protection.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { appliesTo } from "../../model/security-policy/selects.ts";
import { listSome } from "../../model/wording.ts";
import { mayRestrict, type PolicyChange, type Restrictions } from "./change.ts";

function isExposed(pod: Pod, { nodes, config }: Restrictions): boolean {
  const { namespace = "" } = pod.metadata;
  const { nodeName } = pod.spec;
  if (namespace === "kube-system" || nodes.enforcerOf(nodeName) !== "bpf" || ignoredByAgent(pod)) return false;
  return untrackedGap(namespace, nodes.poolOf(nodeName), config.untracked) !== undefined;
}

export function untrackedRefusals(changes: PolicyChange[], restrictions: Restrictions, fleet: Fleet): string[] {
  const exposed = fleet.all("Pod").filter((pod) => isExposed(pod, restrictions));
  const [policies, namespaces] = [new Set<string>(), new Set<string>()];
  for (const { policy } of changes.filter(({ policy }) => mayRestrict({ policy }))) {
    for (const pod of exposed) {
      const { namespace = "" } = pod.metadata;
      if (!appliesTo(policy, namespace, pod)) continue;
      policies.add(policy.metadata.name);
      namespaces.add(namespace);
    }
  }
  if (policies.size === 0) return [];
  return [
    `Pods in ${listSome([...namespaces].sort(), 10)} are selected by ${listSome([...policies])}. The agent does not ` +
      "track them, so nothing can be tried there, and yet on BPF-LSM it would enforce the rules. Exclude each such " +
      "namespace in the policy's selector or the baseline's excludeNamespaces, or take it out of untrackedNamespaces.",
  ];
}
