import { podNamePattern } from "../../restart/injectors/pod-names.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { KubeObject, Pod } from "../../model/kubernetes.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../../model/names.ts";
import { listed } from "./obstacles.ts";
import { reachedNamespaces, type Reach } from "./injection.ts";

const ownerOf = ({ metadata }: Pod): { kind: string; name: string } | undefined =>
  metadata.ownerReferences?.find(({ controller }) => controller);

const POWERFUL = /^(?:CAP_)?(?:SYS_ADMIN|NET_ADMIN|ALL)$/;

function isPrivilegedNodeAgent(pod: Pod): boolean {
  return (
    ownerOf(pod)?.kind === "DaemonSet" &&
    pod.spec.containers.some(
      ({ name, securityContext: context }) =>
        (context?.privileged || context?.capabilities?.add?.some((added) => POWERFUL.test(added))) &&
        !context.appArmorProfile &&
        pod.metadata.annotations?.[APPARMOR_ANNOTATION_PREFIX + name] !== "unconfined",
    )
  );
}

/** Warnings of what confinement is likely to break among the pods that run now. */
export async function findHazards(cluster: Cluster, reach: Reach): Promise<string[]> {
  const namespaces = new Set<string | undefined>(await reachedNamespaces(cluster, reach));
  const exempt = new RegExp(podNamePattern(reach.exempt));
  const agents = new Set<string>();
  // Each pod is judged as its page arrives, and none is kept.
  await cluster.list<KubeObject>(RESOURCES.Pod, {}, (pod) => {
    const { namespace, name, uid } = pod.metadata;
    const isInjected = namespaces.has(namespace) && !exempt.test(`${namespace}/${name}`);
    if (isInjected && isPrivilegedNodeAgent(pod as Pod))
      agents.add(`${namespace}/DaemonSet/${ownerOf(pod as Pod)?.name}`);
    return { metadata: { name, uid } };
  });
  if (agents.size === 0) return [];
  return [
    `Confinement may break these privileged node agents when their pods are next replaced: ${listed([...agents].sort())}. ` +
      "Even with no policy, the profile denies most writes under /proc and /sys. " +
      "List them in injection.exempt, or their namespaces in excludeNamespaces.",
  ];
}
