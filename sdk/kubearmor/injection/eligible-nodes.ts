/** The nodes that the scheduler could choose for a pod. Room and other pods are not judged, since both change. */
import { matchesNodeSelector, selectsNode, tolerates } from "../../fleet/node-match.ts";
import type { Node, NodeSelector, PodSpec, Taint } from "../../model/kubernetes.ts";
import { requiredAffinity } from "./affinity.ts";
import { exclusionLabels } from "./exclusion.ts";
import { fitnessOnceOpen } from "./fitness.ts";
import { HOSTNAME_LABEL, isExtendedResource, type NodeGroup, type NodeIndex } from "./node-index.ts";
import type { Pools } from "./pools.ts";

export interface EligibleNodes {
  /** The nodes that would take the pod now. */
  open: NodeGroup[];
  /** The nodes that would take it if they were not cordoned, starting or unwell. */
  closed: NodeGroup[];
}

const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** Taints that Kubernetes, autoscalers and network plugins put on a node for a while. */
const PASSING =
  /^(node\.(cloudprovider\.)?kubernetes\.io|karpenter\.sh|readiness\.k8s\.io|(startup|ignore|status)-taint\.cluster-autoscaler\.kubernetes\.io)\/|ClusterAutoscaler$|not-ready$/;

/** An extended resource that is served through dynamic resource allocation, and so is in no node's `allocatable`. */
const DEVICE_CLASS = "deviceclass.resource.kubernetes.io/";

/** Whether the pod needs devices that the nodes do not show, and so can go to fewer nodes than `eligibleNodes` says. */
export function claimsDevices(spec: PodSpec): boolean {
  return Boolean(spec.resourceClaims?.length) || extendedResources(spec).some((name) => name.startsWith(DEVICE_CLASS));
}

/** `volumes` are the node affinities of the pod's PersistentVolumes. */
export function eligibleNodes(
  spec: PodSpec,
  nodes: NodeIndex,
  volumes: NodeSelector[] = [],
  pools: Pools = [],
): EligibleNodes {
  const resources = extendedResources(spec).filter((resource) => !resource.startsWith(DEVICE_CLASS));
  const eligible: EligibleNodes = { open: [], closed: [] };
  const [keys, named] = mentions(spec, volumes);
  const isStartup = ({ key }: Taint): boolean => nodes.startupTaints.has(key);
  const poolLabels = nodes.startupTaints.size > 0 ? pools.flatMap(({ nodeSelector }) => Object.keys(nodeSelector)) : [];
  for (const group of nodes.groups([...exclusionLabels(pools), ...poolLabels, ...keys], named)) {
    const { node } = group;
    const fits =
      selectsNode(spec, node) &&
      volumes.every((volume) => matchesNodeSelector(volume, node)) &&
      resources.every((resource) => node.status?.allocatable?.[resource] !== undefined);
    if (!fits) continue;
    const taints = barringTaints(spec, node);
    if (taints.length === 0) eligible.open.push(group);
    else if (taints.every((taint) => isStartup(taint) || PASSING.test(taint.key))) {
      eligible.closed.push(taints.some(isStartup) ? { ...group, fitness: fitnessOnceOpen(node, pools) } : group);
    }
  }
  return eligible;
}

export function barringTaints({ tolerations }: PodSpec, { spec }: Node): Taint[] {
  return [...(spec?.taints ?? []), ...(spec?.unschedulable ? [CORDON] : [])].filter(
    (taint) => taint.effect !== "PreferNoSchedule" && !tolerates(tolerations, taint),
  );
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
  return [labels.map(({ key }) => key), names.flatMap(({ values = [] }) => values)];
}

/** An extended resource always has a limit, which its request equals. */
function extendedResources({ containers, initContainers = [] }: PodSpec): string[] {
  return [...containers, ...initContainers]
    .flatMap(({ resources }) => Object.entries(resources?.limits ?? {}))
    .flatMap(([resource, amount]) => (isExtendedResource(resource) && amount !== "0" ? [resource] : []));
}
