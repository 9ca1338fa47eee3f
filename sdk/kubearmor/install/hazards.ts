import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { KubeObject, Pod } from "../../model/kubernetes.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../../model/names.ts";
import { podNamePattern } from "../../restart/injectors/pod-names.ts";
import { controllingOwner, isBuiltInOwner } from "../injection/owners.ts";
import { reachedNamespaces, type WebhookScope } from "./injection.ts";
import { listed } from "./obstacles.ts";

const POWERFUL = /^(?:CAP_)?(?:SYS_ADMIN|NET_ADMIN|ALL)$/;

function isPrivileged({ metadata, spec }: Pod): boolean {
  return spec.containers.some(
    ({ name, securityContext: context }) =>
      (context?.privileged || context?.capabilities?.add?.some((added) => POWERFUL.test(added))) &&
      !context.appArmorProfile &&
      metadata.annotations?.[APPARMOR_ANNOTATION_PREFIX + name] !== "unconfined",
  );
}

/** Warnings of what confinement is likely to break among the pods that run now. */
export async function findHazards(cluster: Cluster, scope: WebhookScope): Promise<string[]> {
  const namespaces = new Set<string | undefined>(await reachedNamespaces(cluster, scope));
  const exempt = new RegExp(podNamePattern(scope.exempt));
  const agents = new Set<string>();
  // Each pod is judged as its page arrives, and none is kept.
  await cluster.list<KubeObject>(RESOURCES.Pod, {}, (pod) => {
    const { namespace, name, uid } = pod.metadata;
    const isInjected = namespaces.has(namespace) && !exempt.test(`${namespace}/${name}`);
    const owner = controllingOwner(pod.metadata);
    const isNodeAgent = owner?.kind === "DaemonSet" && isBuiltInOwner(owner);
    if (isInjected && isNodeAgent && isPrivileged(pod as Pod)) agents.add(`${namespace}/DaemonSet/${owner.name}`);
    return { metadata: { name, uid } };
  });
  if (agents.size === 0) return [];
  return [
    `Confinement may break these privileged node agents when their pods are next replaced: ${listed([...agents].sort())}. ` +
      "Even with no policy, the profile denies most writes under /proc and /sys. " +
      "List them in injection.exempt, or their namespaces in excludeNamespaces.",
  ];
}
