/** The nodes that the scheduler could choose for a pod. Room and other pods are not judged, since both change. */
import type { NodeSelector, PodSpec, Taint } from "../../model/kubernetes.ts";
import { matchesNodeSelector, selectsNode, tolerates } from "../../plan/node-match.ts";
import { requiredAffinity, SHUNNING_LABELS } from "./affinity.ts";
import { HOSTNAME_LABEL, isExtendedResource, type NodeGroup, type NodeIndex } from "./node-index.ts";

export interface Reach {
  /** Those that would take the pod now. */
  open: NodeGroup[];
  /** Those that would, were they not cordoned, starting or unwell. */
  closed: NodeGroup[];
}

const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** Taints that Kubernetes, autoscalers and network plugins put on a node for a while. */
const PASSING = /^(node\.(cloudprovider\.)?kubernetes\.io|karpenter\.sh)\/|ClusterAutoscaler$|not-ready$/;

/** `volumes` are the node affinities of the pod's PersistentVolumes. */
export function reachOf(spec: PodSpec, nodes: NodeIndex, volumes: NodeSelector[] = []): Reach {
  const resources = extendedResources(spec);
  const reach: Reach = { open: [], closed: [] };
  for (const group of nodes.groups(...mentions(spec, volumes))) {
    const { node } = group;
    const fits =
      selectsNode(spec, node) &&
      volumes.every((volume) => matchesNodeSelector(volume, node)) &&
      resources.every((resource) => node.status?.allocatable?.[resource] !== undefined);
    if (!fits) continue;
    const taints = [...(node.spec?.taints ?? []), ...(node.spec?.unschedulable ? [CORDON] : [])].filter(
      (taint) => taint.effect !== "PreferNoSchedule" && !tolerates(spec.tolerations, taint),
    );
    if (taints.length === 0) reach.open.push(group);
    else if (taints.every(({ key }) => PASSING.test(key))) reach.closed.push(group);
  }
  return reach;
}

/** The labels that the pod and its volumes ask about, and the nodes that they name. */
function mentions(spec: PodSpec, volumes: NodeSelector[]): [keys: string[], named: string[]] {
  const terms = [requiredAffinity(spec), ...volumes].flatMap((selector) => selector?.nodeSelectorTerms ?? []);
  const labels = [
    ...Object.entries(spec.nodeSelector ?? {}).map(([key, value]) => ({ key, values: [value] })),
    ...terms.flatMap(({ matchExpressions = [] }) => matchExpressions),
  ];
  const names = [
    ...labels.filter(({ key }) => key === HOSTNAME_LABEL),
    ...terms.flatMap(({ matchFields = [] }) => matchFields),
  ];
  return [[...SHUNNING_LABELS, ...labels.map(({ key }) => key)], names.flatMap(({ values = [] }) => values)];
}

/** An extended resource always has a limit, which its request equals. */
function extendedResources({ containers, initContainers = [] }: PodSpec): string[] {
  return [...containers, ...initContainers]
    .flatMap(({ resources }) => Object.entries(resources?.limits ?? {}))
    .flatMap(([resource, amount]) => (isExtendedResource(resource) && amount !== "0" ? [resource] : []));
}
