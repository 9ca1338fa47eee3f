/**
 * The node affinity that keeps a pod with a profile off the nodes that could not load it. It is all `NotIn`, because
 * an autoscaler makes no node for a pod that requires a label which the node's template lacks.
 */
import { ENFORCER_LABELS, type EnforcerLabel } from "../../model/enforcer.ts";
import type { NodeSelector, NodeSelectorTerm, PodSpec } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL } from "../../model/names.ts";
import { matchesSelector } from "../../model/selector.ts";
import type { NodeGroup } from "./node-index.ts";

type Requirement = NonNullable<NodeSelectorTerm["matchExpressions"]>[number];
export type Shunning = Record<keyof NodeSelectorTerm, Requirement[]>;

const notIn = (key: string, ...values: string[]): Requirement => ({ key, operator: "NotIn", values });

const PENDING: EnforcerLabel = "apparmor-pending";
const OTHER_KINDS = ENFORCER_LABELS.filter((label) => !label.startsWith("apparmor"));

/** Nodes that can have no agent, and so never get an enforcer label. */
const AGENTLESS = [
  notIn("kubernetes.io/os", "windows"),
  notIn("eks.amazonaws.com/compute-type", "fargate"),
  notIn("type", "virtual-kubelet"),
];

/** Karpenter makes no node for a pod whose affinity names nodes. */
const KARPENTER_LABEL = "karpenter.sh/nodepool";
const MOST_NAMED = 20;

/** The labels that `shunningOf` reads. */
export const SHUNNING_LABELS = [ENFORCER_LABEL, KARPENTER_LABEL, ...AGENTLESS.map(({ key }) => key)];

export function requiredAffinity({ affinity }: PodSpec): NodeSelector | undefined {
  return affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
}

export const isPending = ({ node }: NodeGroup): boolean => node.metadata.labels?.[ENFORCER_LABEL] === PENDING;

const admits = (matchExpressions: Requirement[], { node }: NodeGroup): boolean =>
  matchesSelector({ matchExpressions }, node.metadata.labels);

/**
 * What keeps a pod off the nodes of other kinds, and off `unfit`; undefined if nothing safely can. Nodes whose agents
 * are down are shunned by their label if `pending`, and otherwise by name.
 */
export function shunningOf(unfit: NodeGroup[], reach: NodeGroup[], pending: boolean): Shunning | undefined {
  const matchExpressions = [
    notIn(ENFORCER_LABEL, ...OTHER_KINDS, ...(pending ? [PENDING] : [])),
    ...AGENTLESS.filter((requirement) => unfit.some((group) => !admits([requirement], group))),
  ];
  const unlabelled = unfit.filter((group) => admits(matchExpressions, group));
  const count = unlabelled.reduce((sum, { size }) => sum + size, 0);
  const karpenter = reach.some(({ node }) => node.metadata.labels?.[KARPENTER_LABEL] !== undefined);
  if (count > (karpenter ? 0 : MOST_NAMED)) return undefined;
  const names = unlabelled.flatMap((group) => group.names()).sort();
  // A field's requirement takes exactly one value.
  return { matchExpressions, matchFields: names.map((name) => notIn("metadata.name", name)) };
}

const isEmpty = ({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm): boolean =>
  matchExpressions.length + matchFields.length === 0;

function term(matchExpressions: Requirement[], matchFields: Requirement[]): NodeSelectorTerm {
  return { ...(matchExpressions.length > 0 && { matchExpressions }), ...(matchFields.length > 0 && { matchFields }) };
}

/** Terms are alternatives, so each gets it; but not an empty one, which matches no node and would then match most. */
export function withShunning(selector: NodeSelector | undefined, shunning: Shunning): NodeSelector {
  const extend = ({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm): NodeSelectorTerm =>
    term([...matchExpressions, ...shunning.matchExpressions], [...matchFields, ...shunning.matchFields]);
  const terms = selector?.nodeSelectorTerms.map((each) => (isEmpty(each) ? each : extend(each)));
  return { nodeSelectorTerms: terms ?? [extend({})] };
}

const isOurs = ({ key, operator, values = [] }: Requirement): boolean =>
  key === ENFORCER_LABEL && operator === "NotIn" && OTHER_KINDS.every((label, index) => values[index] === label);

/** Whether `withShunning` made it. */
export function hasShunning(selector: NodeSelector | undefined): selector is NodeSelector {
  return selector?.nodeSelectorTerms.some(({ matchExpressions }) => matchExpressions?.some(isOurs)) ?? false;
}

/** Takes out the requirement on the enforcer. The others stay, since the pod's owner could have written them too. */
export function withoutShunning({ nodeSelectorTerms }: NodeSelector): NodeSelector | undefined {
  const terms = nodeSelectorTerms.map(({ matchExpressions = [], matchFields = [] }) =>
    term(
      matchExpressions.filter((requirement) => !isOurs(requirement)),
      matchFields,
    ),
  );
  const wasAllOurs = terms.some((each, index) => isEmpty(each) && !isEmpty(nodeSelectorTerms[index] ?? {}));
  return wasAllOurs ? undefined : { nodeSelectorTerms: terms };
}

export function withRequiredAffinity(spec: PodSpec, required: NodeSelector | undefined): PodSpec {
  const nodeAffinity = { ...spec.affinity?.nodeAffinity, requiredDuringSchedulingIgnoredDuringExecution: required };
  return { ...spec, affinity: { ...spec.affinity, nodeAffinity } };
}
