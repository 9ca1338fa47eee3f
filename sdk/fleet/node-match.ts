/** Whether a pod's own requirements admit a node. Readiness, cordons, `nodeName` and room are the caller's to judge. */
import type { Node, NodeSelector, NodeSelectorTerm, PodSpec, Taint, Toleration } from "../model/kubernetes.ts";
import { matchesSelector } from "../model/selector.ts";

type Requirements = Pick<PodSpec, "nodeSelector" | "affinity" | "tolerations">;

/** As for the scheduler, a term with no requirement matches no node. */
function matchesTerm({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm, { metadata }: Node): boolean {
  return (
    matchExpressions.length + matchFields.length > 0 &&
    matchesSelector({ matchExpressions }, metadata.labels) &&
    matchesSelector({ matchExpressions: matchFields }, { "metadata.name": metadata.name })
  );
}

/** A node need match only one of a selector's terms. An absent selector matches every node. */
export function matchesNodeSelector(selector: NodeSelector | undefined, node: Node): boolean {
  return selector?.nodeSelectorTerms.some((term) => matchesTerm(term, node)) ?? true;
}

/** Whether the node meets a pod's `nodeSelector` and its required node affinity. */
export function selectsNode({ nodeSelector, affinity }: Requirements, node: Node): boolean {
  return (
    matchesSelector({ matchLabels: nodeSelector }, node.metadata.labels) &&
    matchesNodeSelector(affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution, node)
  );
}

function toleratesValue({ operator, value = "" }: Toleration, taint: Taint): boolean {
  if (operator === "Gt") return parseInt(taint.value ?? "", 10) > parseInt(value, 10);
  if (operator === "Lt") return parseInt(taint.value ?? "", 10) < parseInt(value, 10);
  return operator === "Exists" || value === (taint.value ?? "");
}

export function tolerates(tolerations: readonly Toleration[] = [], taint: Taint): boolean {
  return tolerations.some(
    (toleration) =>
      (!toleration.key || toleration.key === taint.key) &&
      (!toleration.effect || toleration.effect === taint.effect) &&
      toleratesValue(toleration, taint),
  );
}

/** The first taint that keeps a new pod off the node. */
export function untoleratedTaint({ tolerations }: Requirements, node: Node): Taint | undefined {
  return node.spec?.taints?.find((taint) => taint.effect !== "PreferNoSchedule" && !tolerates(tolerations, taint));
}
