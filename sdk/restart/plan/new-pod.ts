/** What is known of a workload's next pod before it exists, and which nodes it could be on if they were empty. */
import { matchesNodeSelector, selectsNode, tolerates } from "../../fleet/node-match.ts";
import { isReady } from "../../fleet/pod.ts";
import { largest, requestsOf, type Amounts } from "../../fleet/resources.ts";
import { isKind, type Workload } from "../../fleet/workload.ts";
import type { Node, NodeSelector, Pod, PodSpec, Taint } from "../../model/kubernetes.ts";
import type { Situation } from "./candidate.ts";
import { volumesOf } from "./volumes.ts";

export type PlacementFacts = Pick<Situation, "fleet" | "admissions">;

export interface NewPod {
  spec: PodSpec;
  requests: Amounts;
  /** The pod may preempt the pods whose priority is below this. */
  preemptsBelow: number;
}

/** The template, with what admission gave an old pod and a dry run: defaults, sidecars, priority, tolerations. */
export function newPodOf({ admissions }: PlacementFacts, workload: Workload): NewPod {
  const old = workload.pods[0]?.spec ?? { containers: [] };
  const template = workload.template?.spec ?? asTemplate(old);
  const admitted = admissions?.get(workload.key)?.spec;
  const { priority = 0, preemptionPolicy } = admitted ?? old;
  const tolerations = [template, old].flatMap((spec) => spec.tolerations ?? []);
  return {
    spec: { ...template, priority, tolerations, nodeSelector: { ...old.nodeSelector, ...template.nodeSelector } },
    requests: largest([template, old, ...(admitted ? [admitted] : [])].map(requestsOf)),
    preemptsBelow: preemptionPolicy === "Never" ? -Infinity : priority,
  };
}

/** A custom resource that keeps a pod on each node, as Kruise's DaemonSet does, names that node in the pod's affinity. */
function pinOf({ affinity }: PodSpec): NodeSelector | undefined {
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return required?.nodeSelectorTerms.some(({ matchFields }) => matchFields?.length) ? required : undefined;
}

/** One pod's spec, less what holds for that pod alone. */
function asTemplate(spec: PodSpec): PodSpec {
  return {
    ...spec,
    nodeName: undefined,
    ...(pinOf(spec) && { affinity: { ...spec.affinity, nodeAffinity: undefined } }),
  };
}

const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

/** Why a pod with this spec is not scheduled on the node, as a clause that follows the node's name. */
export function whyClosed(spec: PodSpec, node: Node): string | undefined {
  if (spec.nodeName && spec.nodeName !== node.metadata.name) return "is not the one that it names";
  if (!isReady(node)) return "is not Ready";
  // A pod that names its node never meets the scheduler.
  const effects = spec.nodeName ? ["NoExecute"] : ["NoExecute", "NoSchedule"];
  const taints = [...(node.spec?.unschedulable ? [CORDON] : []), ...(node.spec?.taints ?? [])];
  const taint = taints.find((each) => effects.includes(each.effect) && !tolerates(spec.tolerations, each));
  if (taint) return taint.key === CORDON.key ? "is cordoned" : `has the taint ${taint.key}, which it does not tolerate`;
  return selectsNode(spec, node) ? undefined : "no longer matches its node selector or affinity";
}

/** What keeps an old pod's successor to some nodes, beyond its template. */
export interface Tie {
  /** The cause, should no node be left. */
  name: string;
  allows(node: Node): boolean;
}

/** `evicted` is the one pod that an eviction takes. A stamp has none, and the first pod stands for all. */
export function tiesOf({ fleet }: PlacementFacts, workload: Workload, evicted: Pod | undefined): Tie[] {
  const pod = evicted ?? workload.pods[0];
  if (!pod) return [];
  const isNodeOf = (pods: Pod[]) => (node: Node) => pods.some(({ spec }) => spec.nodeName === node.metadata.name);
  if (isKind(workload, "DaemonSet")) return [{ name: "each pod belongs on one node", allows: isNodeOf([pod]) }];
  const tie = (name: string, selector: NodeSelector | undefined): Tie[] =>
    selector ? [{ name, allows: (node) => matchesNodeSelector(selector, node) }] : [];
  // Devices are not read, so the only ones known to be free are those that the old pods give up.
  const devices = {
    name: "the devices that it claims are known only on its own node",
    allows: isNodeOf(evicted ? [evicted] : workload.pods),
  };
  return [
    ...tie("each pod belongs on one node", workload.template ? undefined : pinOf(pod.spec)),
    ...(pod.spec.resourceClaims?.length ? [devices] : []),
    ...volumesOf(fleet, pod).flatMap(({ metadata, spec }) =>
      tie(`its volume ${metadata.name} ties it to some nodes`, spec?.nodeAffinity?.required),
    ),
  ];
}
