/** What agents that write no receipts, as those of 0.2.0, leave for the update that replaces them. */
import { isLive } from "../../fleet/pod.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import type { Container, Controller, Pod, PodTemplate } from "../../model/kubernetes.ts";
import { RECEIPT_ANNOTATION } from "../../model/receipt.ts";
import { isHalfway } from "../agents.ts";
import { effectiveProfile, hasKubeArmorProfile } from "../injection/confinement.ts";
import { isAgent } from "../injection/fitness.ts";
import { hasDigest, topOwner } from "../injection/profile-name.ts";

export interface EarlierAgents {
  /** The nodes that have one. */
  nodes: Set<string>;
  /** The workloads there that have the loose profile although they are not privileged, as `NAMESPACE/NAME`. */
  loose: string[];
}

const isEarlier = ({ metadata }: PodTemplate): boolean => metadata?.annotations?.[RECEIPT_ANNOTATION] === undefined;

/** An update that stopped halfway has changed the template, and not yet every pod. */
const mayHaveEarlier = (daemonSet: Controller): boolean => isEarlier(daemonSet.spec.template) || isHalfway(daemonSet);

/** Such an agent takes a container with any added capability for privileged, under the name of its own formula. */
function isLoose(pod: Pod, container: Container): boolean {
  const { privileged, capabilities } = container.securityContext ?? {};
  const name = effectiveProfile(pod, container)?.split("/")[1] ?? "";
  return !privileged && Boolean(capabilities?.add?.length) && hasKubeArmorProfile(pod, container) && !hasDigest(name);
}

/** Of its containers, it keeps the loose ones. */
function slim(pod: Pod): Pod {
  const { name, namespace, uid, labels, ownerReferences, deletionTimestamp, annotations } = pod.metadata;
  return {
    metadata: {
      name,
      namespace,
      uid,
      labels,
      ownerReferences,
      deletionTimestamp,
      ...(isAgent(pod) && { annotations }),
    },
    spec: { nodeName: pod.spec.nodeName, containers: pod.spec.containers.filter((each) => isLoose(pod, each)) },
    status: { phase: pod.status?.phase },
  };
}

/** Reads the cluster's pods only if `agents`, the installed DaemonSets, may have such pods. */
export async function readEarlierAgents(cluster: Cluster, agents: Controller[]): Promise<EarlierAgents> {
  const pods = agents.some(mayHaveEarlier) ? (await cluster.list(RESOURCES.Pod, {}, slim)).filter(isLive) : [];
  const nodes = new Set(
    pods.filter((pod) => isAgent(pod) && isEarlier(pod)).flatMap(({ spec }) => spec.nodeName ?? []),
  );
  const loose = pods
    .filter(({ spec }) => spec.containers.length > 0 && nodes.has(spec.nodeName ?? ""))
    .map(({ metadata }) => `${metadata.namespace}/${topOwner(metadata, Date.now())}`);
  return { nodes, loose: [...new Set(loose)].sort() };
}
