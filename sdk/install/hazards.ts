import { podNamePattern } from "../injectors/kubearmor/pod-names.ts";
import { RESOURCES, type Cluster } from "../model/cluster.ts";
import type { KubeObject, Pod } from "../model/kubernetes.ts";
import { APPARMOR_ANNOTATION_PREFIX } from "../model/names.ts";
import { listed } from "./obstacles.ts";
import { reachedNamespaces, type Reach } from "./injection.ts";

interface Hazard {
  /** The built-in controller leaves such a pod alone. */
  upstreamOnly?: boolean;
  applies(pod: Pod): boolean;
  warning(workloads: string): string;
}

const profilesOf = ({ metadata }: Pod): string[] =>
  Object.entries(metadata.annotations ?? {}).flatMap(([key, value]) =>
    key.startsWith(APPARMOR_ANNOTATION_PREFIX) ? value : [],
  );

const ownerOf = ({ metadata }: Pod): { kind: string; name: string } | undefined =>
  metadata.ownerReferences?.find(({ controller }) => controller);

const HAZARDS: Hazard[] = [
  {
    applies: (pod) =>
      ownerOf(pod)?.kind === "DaemonSet" &&
      pod.spec.containers.some(
        ({ name, securityContext: context }) =>
          (context?.privileged ||
            context?.capabilities?.add?.some((added) => /^(?:CAP_)?(?:SYS_ADMIN|NET_ADMIN|ALL)$/.test(added))) &&
          !context.appArmorProfile &&
          pod.metadata.annotations?.[APPARMOR_ANNOTATION_PREFIX + name] !== "unconfined",
      ),
    warning: (workloads) =>
      `Confinement may break these privileged node agents when their pods are next replaced: ${workloads}. ` +
      "Even with no policy, the profile denies most writes under /proc and /sys. " +
      "List them in injection.exempt, or their namespaces in excludeNamespaces.",
  },
  {
    upstreamOnly: true,
    applies: (pod) => profilesOf(pod).includes(""),
    warning: (workloads) =>
      `Upstream's webhook will refuse to let new pods of these workloads be scheduled: ${workloads}. ` +
      "They have an empty AppArmor annotation. Remove it, or list them in injection.exempt.",
  },
  {
    upstreamOnly: true,
    applies: (pod) => profilesOf(pod).some((profile) => profile === "runtime/default" || profile.split("/").length > 2),
    warning: (workloads) =>
      `Upstream's webhook will rewrite the AppArmor annotation of these workloads to another profile: ${workloads}. ` +
      "It turns runtime/default into localhost/default. Use the container's appArmorProfile field, or injection.exempt.",
  },
  {
    upstreamOnly: true,
    applies: (pod) =>
      ["Localhost", "Unconfined"].includes(pod.spec.securityContext?.appArmorProfile?.type ?? "") &&
      profilesOf(pod).length === 0,
    warning: (workloads) =>
      `KubeArmor's profile will replace the pod-level appArmorProfile of these workloads: ${workloads}. ` +
      "To keep theirs, set it on each container, or list them in injection.exempt.",
  },
  {
    upstreamOnly: true,
    applies: ({ metadata }) => ["disabled", "audited"].includes(metadata.annotations?.["kubearmor-policy"] ?? ""),
    warning: (workloads) =>
      `Policies will start to be enforced on these workloads when their pods are next replaced: ${workloads}. ` +
      "Upstream's webhook overwrites their kubearmor-policy annotation, on any node. List them in injection.exempt.",
  },
];

/** What confinement is likely to break among the pods that run now, a warning for each kind of harm. */
export async function findHazards(cluster: Cluster, reach: Reach): Promise<string[]> {
  const namespaces = new Set<string | undefined>(await reachedNamespaces(cluster, reach));
  const exempt = new RegExp(podNamePattern(reach.exempt));
  const found = HAZARDS.filter(({ upstreamOnly }) => !upstreamOnly || reach.server === "upstream").map((hazard) => ({
    hazard,
    workloads: new Set<string>(),
  }));
  // Each pod is judged as its page arrives, and none is kept.
  await cluster.list<KubeObject>(RESOURCES.Pod, {}, (pod) => {
    const { namespace, name, uid } = pod.metadata;
    if (namespaces.has(namespace) && !exempt.test(`${namespace}/${name}`)) {
      for (const { hazard, workloads } of found) if (hazard.applies(pod as Pod)) workloads.add(workloadOf(pod as Pod));
    }
    return { metadata: { name, uid } };
  });
  return found.flatMap(({ hazard, workloads }) =>
    workloads.size > 0 ? hazard.warning(listed([...workloads].sort())) : [],
  );
}

/** In the form that `injection.exempt` takes. */
function workloadOf(pod: Pod): string {
  const { namespace, labels } = pod.metadata;
  const { kind, name } = ownerOf(pod) ?? { kind: "Pod", name: pod.metadata.name };
  const suffix = `-${labels?.["pod-template-hash"]}`;
  const isDeployment = kind === "ReplicaSet" && name.endsWith(suffix);
  return isDeployment ? `${namespace}/Deployment/${name.slice(0, -suffix.length)}` : `${namespace}/${kind}/${name}`;
}
