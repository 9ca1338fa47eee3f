/** Which pods a policy applies to, as KubeArmor's agent decides it. Its rules differ from those of a label selector. */
import type { Labels, Node, PodTemplate } from "../kubernetes.ts";

interface Expression {
  key?: string;
  operator?: string;
  values?: string[];
}

/** A KubeArmorPolicy if it has a namespace, else a KubeArmorClusterPolicy. */
export interface SelectingPolicy {
  metadata: { namespace?: string };
  spec?: { selector?: { matchLabels?: Labels; matchExpressions?: Expression[] } };
}

export interface SelectedPod {
  namespace: string;
  labels?: Labels;
  /** The names of its regular containers. */
  containers: readonly string[];
}

/** In `matchLabels`, it is no label: its value, such as "[app, proxy]", names containers. */
export const CONTAINER_KEY = "kubearmor.io/container.name";
/** The agent drops these from a pod before it compares. */
const UNSEEN_LABELS = ["pod-template-hash", "pod-template-generation", "controller-revision-hash"];

/** The containers of `pod` that `policy` applies to; none if it does not select the pod. */
export function selectedContainers(policy: SelectingPolicy, pod: SelectedPod): string[] {
  const { metadata, spec } = policy;
  const { matchLabels = {}, matchExpressions = [] } = spec?.selector ?? {};
  if (!reachesNamespace(policy, pod.namespace)) return [];
  const identities = identitiesOf(pod);
  if (!selectsLabels(matchExpressions, identities)) return [];
  // A cluster policy has no matchLabels.
  return metadata.namespace ? matchingContainers(matchLabels, identities, pod) : [...pod.containers];
}

/** Whether it can select a pod there. */
export function reachesNamespace({ metadata, spec }: SelectingPolicy, namespace: string): boolean {
  if (metadata.namespace) return metadata.namespace === namespace;
  return selectsNamespace(spec?.selector?.matchExpressions ?? [], namespace);
}

export function selects(policy: SelectingPolicy, pod: SelectedPod): boolean {
  return selectedContainers(policy, pod).length > 0;
}

/** Whether the policy applies to this pod, or to the pods of this template. */
export function appliesTo(policy: SelectingPolicy, namespace: string, { metadata, spec }: PodTemplate): boolean {
  return selects(policy, { namespace, labels: metadata?.labels, containers: spec.containers.map(({ name }) => name) });
}

/** The labels that a policy can select a pod by, each as `key=value`. */
export const selectableLabels = (labels: Labels = {}): string[] =>
  Object.entries(labels)
    .filter(([key]) => !UNSEEN_LABELS.includes(key))
    .map(([key, value]) => `${key}=${value}`);

/** Hundreds of policies may ask about one pod. */
const knownIdentities = new WeakMap<SelectedPod, Set<string>>();

function identitiesOf(pod: SelectedPod): Set<string> {
  let identities = knownIdentities.get(pod);
  if (!identities) {
    identities = new Set([`namespaceName=${pod.namespace}`, ...selectableLabels(pod.labels)]);
    knownIdentities.set(pod, identities);
  }
  return identities;
}

function matchingContainers(matchLabels: Labels, identities: Set<string>, pod: SelectedPod): string[] {
  const { [CONTAINER_KEY]: list = "", ...labels } = matchLabels;
  if (!Object.entries(labels).every(([key, value]) => identities.has(`${key}=${value}`))) return [];
  // The agent cuts off the first and the last character, whether or not they are brackets.
  const named = list.slice(1, -1).split(",").filter(Boolean);
  return pod.containers.filter((container) => named.length === 0 || named.some((name) => name.trim() === container));
}

/** The values of all `In` expressions add up, and then every `NotIn` is ignored. */
function selectsNamespace(expressions: Expression[], namespace: string): boolean {
  const having = (wanted: string): Expression[] =>
    expressions.filter(({ key, operator }) => key === "namespace" && operator === wanted);
  const names = ({ values }: Expression): boolean => values?.includes(namespace) ?? false;
  return having("In").length > 0 ? having("In").some(names) : !having("NotIn").some(names);
}

/** Whichever of `In` and `NotIn` comes first decides alone, with its values over all expressions. */
function selectsLabels(expressions: Expression[], identities: Set<string>): boolean {
  const byLabel = expressions.filter(
    ({ key, operator, values }) => key === "label" && (operator === "In" || operator === "NotIn") && values?.length,
  );
  const matches = ({ values = [] }: Expression): boolean => values.some((value) => identities.has(value));
  const firstIn = byLabel.findIndex(({ operator }) => operator === "In");
  if (firstIn === 0) return byLabel.some((expression) => expression.operator === "In" && matches(expression));
  return !byLabel.slice(0, firstIn < 0 ? undefined : firstIn).some(matches);
}

/** Whether a host or network policy applies to the node. */
export function appliesToNode({ nodeSelector }: { nodeSelector?: { matchLabels?: Labels } }, node: Node): boolean {
  const wanted = Object.entries(nodeSelector?.matchLabels ?? {});
  return wanted.length > 0 && wanted.every((pair) => hasLabel(node, pair));
}

/** The agent reads a hostname as a list, in which * is any, and a hostnamereg as a pattern, which we take to match. */
function hasLabel({ metadata: { labels = {}, name } }: Node, [key, value]: [string, string]): boolean {
  if (/^kube(?:rnetes|armor)\.io\/hostnamereg$/.test(key)) return true;
  if (!/^kube(?:rnetes|armor)\.io\/hostname$/.test(key)) return labels[key] === value;
  return value.split(",").some((host) => host === "*" || host === (labels["kubernetes.io/hostname"] ?? name));
}
