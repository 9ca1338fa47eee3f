/**
 * Chooses the requirements that keep a pod with a profile off the nodes that could not load it. They are `NotIn`,
 * because an autoscaler makes no node for a pod that requires a label which the node's template lacks.
 */
import { AGENT_RUN_LABEL, enforcerState, OUTAGE_LABEL } from "../../model/enforcer.ts";
import type { Node } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL } from "../../model/names.ts";
import { matchesSelector } from "../../model/selector.ts";
import { OTHER_KINDS, type Requirement, type Exclusion } from "./affinity.ts";
import { takesProfiles } from "./fitness.ts";
import { HOSTNAME_LABEL, type NodeGroup } from "./node-index.ts";
import type { Pools } from "./pools.ts";

const notIn = (key: string, ...values: string[]): Requirement => ({ key, operator: "NotIn", values });

/** Nodes that can have no agent, and so never get an enforcer label. */
const AGENTLESS = [
  notIn("kubernetes.io/os", "windows"),
  notIn("eks.amazonaws.com/compute-type", "fargate"),
  notIn("type", "virtual-kubelet"),
];

/** Karpenter makes no node for a pod whose affinity names nodes, by field or by hostname. */
const KARPENTER_LABEL = "karpenter.sh/nodepool";
/** The labels in which Karpenter's next node may differ from the last. */
const KARPENTER_CHOICES = ["node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"];
const MOST_NAMED = 20;

const LABELS = [ENFORCER_LABEL, OUTAGE_LABEL, KARPENTER_LABEL, ...AGENTLESS.map(({ key }) => key)];

/** The labels by which `exclusionOf` needs the nodes to be grouped. */
export const exclusionLabels = (pools: Pools): string[] => [...LABELS, ...bpfPools(pools).map(({ key }) => key)];

const labelOf = (node: Node, key: string): string | undefined => node.metadata.labels?.[key];

const valuesOf = (nodes: Node[], key: string): string[] =>
  [...new Set(nodes.flatMap((node) => labelOf(node, key) ?? []))].sort();

const admits = (matchExpressions: Requirement[], node: Node): boolean =>
  matchesSelector({ matchExpressions }, node.metadata.labels);

/** A requirement for each pool that is declared to use BPF-LSM and that a single label picks. */
function bpfPools(pools: Pools): Requirement[] {
  return pools.flatMap(({ nodeSelector, enforcer }) => {
    const [label, another] = Object.entries(nodeSelector);
    return enforcer === "bpf" && label && !another && label[0] !== HOSTNAME_LABEL ? [notIn(...label)] : [];
  });
}

/** What keeps a pod off the nodes of other kinds, and off `unfit`; undefined if nothing safely can. */
export function exclusionOf(unfit: NodeGroup[], eligible: NodeGroup[], pools: Pools): Exclusion | undefined {
  const fit = eligible.filter(takesProfiles);
  const samples = unfit.map(({ node }) => node);
  const matchExpressions = [
    ...byState(samples),
    ...AGENTLESS.filter((requirement) => samples.some((node) => !admits([requirement], node))),
    // A pool that was declared as BPF-LSM is not excluded if its label is on a node that has AppArmor.
    ...bpfPools(pools).filter((pool) => fit.length > 0 && fit.every(({ node }) => admits([pool], node))),
  ];
  const rest = unfit.filter(({ node }) => admits(matchExpressions, node)).flatMap((group) => [...group.members()]);
  if (rest.length === 0) return [{ matchExpressions }];
  const isKarpenter = eligible.some(({ node }) => labelOf(node, KARPENTER_LABEL) !== undefined);
  return isKarpenter ? withoutNames(matchExpressions, rest, fit) : byName(matchExpressions, rest);
}

const termsFor = (shared: Requirement[], ways: Requirement[]): Exclusion =>
  ways.map((way) => ({ matchExpressions: [...shared, way] }));

/** Lets the pod onto these nodes once an agent has labelled them. Karpenter merges it with the `NotIn` on that label. */
const onceLabelled = (nodes: Node[]): Requirement[] =>
  valuesOf(nodes, ENFORCER_LABEL).length === 0 ? [{ key: ENFORCER_LABEL, operator: "Exists" }] : [];

function byName(matchExpressions: Requirement[], nodes: Node[]): Exclusion | undefined {
  if (nodes.length > MOST_NAMED) return undefined;
  // A field's requirement takes exactly one value.
  const matchFields = nodes
    .map(({ metadata }) => metadata.name)
    .sort()
    .map((name) => notIn("metadata.name", name));
  return [{ matchExpressions, matchFields }, ...termsFor(matchExpressions, onceLabelled(nodes))];
}

/**
 * Karpenter accepts no node names, so a node is excluded by its last agent's label, or else by its instance type and
 * zone.
 */
function withoutNames(shared: Requirement[], nodes: Node[], fit: NodeGroup[]): Exclusion | undefined {
  const runs = valuesOf(nodes, AGENT_RUN_LABEL);
  const matchExpressions = runs.length > 0 ? [...shared, notIn(AGENT_RUN_LABEL, ...runs)] : shared;
  const rest = nodes.filter((node) => admits(matchExpressions, node));
  if (rest.length === 0) return [{ matchExpressions }];
  // Karpenter tries the terms in order. The first must exclude these nodes, or it would count on their room and add none.
  const ways = [...unlike(rest), ...onceLabelled(rest)];
  const good = fit.flatMap((group) => [...group.members()]);
  const kept = good.filter((node) => ways.some((way) => admits([way], node)));
  // A few nodes could not hold every pod, and Karpenter may have no other type or zone to add.
  return kept.length > 0 && 2 * kept.length >= good.length ? termsFor(matchExpressions, ways) : undefined;
}

/** Excludes nodes by labels that the sidecar replaces when their agent is up, so the pod may go there from then on. */
function byState(unfit: Node[]): Requirement[] {
  const placeholders = valuesOf(
    unfit.filter((node) => !enforcerState(node)),
    ENFORCER_LABEL,
  );
  const kinds = notIn(ENFORCER_LABEL, ...OTHER_KINDS, ...placeholders);
  const outages = valuesOf(
    unfit.filter((node) => admits([kinds], node)),
    OUTAGE_LABEL,
  );
  return outages.length > 0 ? [kinds, notIn(OUTAGE_LABEL, ...outages)] : [kinds];
}

/** Requirements of which each alone keeps a pod off all these nodes, and off some like them. */
function unlike(nodes: Node[]): Requirement[] {
  const keys = KARPENTER_CHOICES.filter((key) => nodes.every((node) => labelOf(node, key) !== undefined));
  return keys.map((key) => notIn(key, ...valuesOf(nodes, key)));
}
