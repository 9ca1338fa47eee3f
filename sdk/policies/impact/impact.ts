/** What policies would do in a cluster as it is now. */
import { type AgentConfig, wouldBeHeard } from "../../kubearmor/agent-config.ts";
import { type Gap, hasGap } from "../../kubearmor/injection/protection.ts";
import { fieldsOf, type NodesByEnforcer, unenforcedOn, unknownTo } from "../../kubearmor/unenforced.ts";
import { cached } from "../../model/cached.ts";
import { displaces } from "../../model/security-policy/effects.ts";
import { flatten, type FlatRule, type PolicyObject, visibilityFor } from "../../model/security-policy/flatten.ts";
import { appliesToNode } from "../../model/security-policy/selects.ts";
import { listSome, plural } from "../../model/wording.ts";
import { idleLists, ineffectiveRules } from "./no-effect.ts";
import { foreignLists, nameOf, overlaps } from "./overlaps.ts";
import { keysOf, namespacesOf, perReach, reachesIn, type Replicas } from "./reach.ts";
import type { ClusterSnapshot } from "./snapshot.ts";

export interface Impact {
  summary: string;
  warnings: string[];
}

/** A policy's warnings, by their kind. */
type Warnings = Partial<
  Record<"idle" | "ignored" | "unheard" | "ineffective" | "posture" | "overlap" | "newer" | "namesake", string[]>
>;

/** In a set, the further warnings of one kind are counted. */
const MOST_OF_A_KIND = 3;

/** `stored` are the cluster's policies, with which its Allow list may overlap. */
export function impactOf(policy: PolicyObject, snapshot: ClusterSnapshot, stored: PolicyObject[] = []): Impact {
  const summary = policy.spec.nodeSelector
    ? `It selects ${describeNodes(nodesOf(policy, snapshot), snapshot)}`
    : `It selects ${describeReach(reachesIn(snapshot).of(policy), snapshot)}`;
  return { summary, warnings: Object.values(warningsOn(policy, snapshot, othersFor([policy], stored))).flat() };
}

/** One summary for all, and each warning once, with the policies of which it holds. */
export function impactOfSet(policies: PolicyObject[], snapshot: ClusterSnapshot, stored: PolicyObject[] = []): Impact {
  const { pods = [], nodes = [] } = Object.groupBy(policies, ({ spec }) => (spec.nodeSelector ? "nodes" : "pods"));
  const reach = new Set<Replicas>();
  for (const own of new Set(pods.map((policy) => reachesIn(snapshot).of(policy))))
    own.forEach((each) => reach.add(each));
  const names = [...new Set(nodes.flatMap((policy) => nodesOf(policy, snapshot)))];
  const select = ({ length }: PolicyObject[], what: string): string =>
    `${length.toLocaleString("en-US")} ${length === 1 ? `policy for ${what} selects` : `policies for ${what} select`}`;
  const summary = [
    pods.length > 0 && `Its ${select(pods, "pods")} ${describeReach([...reach], snapshot)}`,
    nodes.length > 0 && `Its ${select(nodes, "nodes")} ${describeNodes(names, snapshot)}`,
  ];
  const others = othersFor(policies, stored);
  const all = policies.flatMap((policy) =>
    Object.entries(warningsOn(policy, snapshot, others)).flatMap(([kind, texts]) =>
      texts.map((text) => ({ kind, text, name: nameOf(policy) })),
    ),
  );
  const warnings = [...Map.groupBy(all, ({ kind }) => kind).values()].map(joinWarnings);
  return { summary: summary.filter(Boolean).join(" "), warnings };
}

function joinWarnings(ofOneKind: { text: string; name: string }[]): string {
  const namesOf = (some: { name: string }[]): string => listSome([...new Set(some.map(({ name }) => name))]);
  const alike = [...Map.groupBy(ofOneKind, ({ text }) => text)].sort(([, a], [, b]) => b.length - a.length);
  const rest = alike.slice(MOST_OF_A_KIND).flatMap(([, group]) => group);
  return [
    ...alike.slice(0, MOST_OF_A_KIND).map(([text, group]) => `${namesOf(group)}: ${text}`),
    ...(rest.length > 0 ? [`There are warnings of this kind for ${namesOf(rest)} too.`] : []),
  ].join("\n");
}

interface Others {
  /** The Allow lists of other resources. */
  foreign: PolicyObject[];
  byName: Map<string, PolicyObject[]>;
}

const othersFor = (own: PolicyObject[], stored: PolicyObject[]): Others => ({
  foreign: foreignLists(own, stored),
  byName: Map.groupBy(stored, ({ metadata }) => metadata.name),
});

function namesakes(policy: PolicyObject, { byName }: Others): string[] {
  const other = byName.get(policy.metadata.name)?.find((each) => displaces(policy, each));
  if (!other) return [];
  return [
    `The ${other.kind} ${nameOf(other)} has the same name. The agent tells a cluster policy from others by name alone, ` +
      "so one can displace the other on a node. Rename one.",
  ];
}

function warningsOn(policy: PolicyObject, snapshot: ClusterSnapshot, others: Others): Warnings {
  const rules = flatten(policy.spec);
  const own = policy.spec.nodeSelector
    ? nodeWarnings(policy, rules, snapshot)
    : podWarnings(policy, rules, snapshot, others.foreign);
  return {
    ...own,
    namesake: namesakes(policy, others),
    newer: snapshot.config ? unknownTo(snapshot.config, policy, rules) : [],
  };
}

function describeReach(reach: Replicas[], { config, nodes }: ClusterSnapshot): string {
  if (reach.length === 0) return "no workload.";
  const keys = workloadsOf(reach);
  const whom = `${plural(keys.length, "workload")} in ${plural(namespacesOf(reach).length, "namespace")} (${listSome(keys)})`;
  if (!config || !nodes.labelled) return `${whom}. None is protected yet, as KubeArmor is not running.`;
  const count = countProtected(reach);
  return `${whom}, of which ${count} ${count === 1 ? "is" : "are"} protected.`;
}

/** An Audit rule needs no enforcer and no profile, but only an agent that is up and tracks the namespace. */
const isAudited = (gap: Gap<string> | undefined): boolean =>
  !gap || !hasGap([gap], "no-agent", "agent-down", "untracked");

const workloadsOf = perReach(keysOf);
const runningIn = perReach((reach) => reach.filter(({ pods }) => pods.length > 0));
const watchedIn = perReach((reach) => runningIn(reach).filter(({ gaps }) => gaps.some(isAudited)));
const hostsOf = perReach((reach) => [
  ...new Set(reach.flatMap(({ pods }) => pods.map(({ spec }) => spec.nodeName ?? ""))),
]);
const countProtected = perReach(
  (reach) => keysOf(runningIn(reach)).length - keysOf(reach.filter(({ gaps }) => gaps.some(Boolean))).length,
);
const causesOfNone = new WeakMap<Replicas[], string>();

function podWarnings(
  policy: PolicyObject,
  rules: FlatRule[],
  snapshot: ClusterSnapshot,
  foreign: PolicyObject[],
): Warnings {
  const { config } = snapshot;
  const reaches = reachesIn(snapshot);
  const reach = reaches.of(policy);
  if (reach.length === 0) return { idle: [cached(causesOfNone, reach, () => whyNone(policy, snapshot))] };
  const always = { ineffective: ineffectiveRules(policy, rules, reaches), overlap: overlaps(policy, foreign, reaches) };
  if (!config) return always;
  const posture = idleLists(rules, reach, { ...snapshot, config });
  if (!snapshot.nodes.labelled) return { ...always, posture };

  const onlyAudits = rules.every(({ action }) => action === "Audit");
  const hasEffect = reach.some(({ gaps }) => gaps.some((gap) => (onlyAudits ? isAudited(gap) : !gap)));
  return {
    idle: !hasEffect && runningIn(reach).length > 0 ? [whyIdle(reach)] : [],
    ignored: unenforcedOn(
      byEnforcer(() => hostsOf(reach), snapshot),
      rules,
    ),
    unheard: unseen(rules, () => namespacesOf(watchedIn(reach)), { ...snapshot, config }),
    ...always,
    posture,
  };
}

function whyNone({ metadata: { namespace } }: PolicyObject, { nodes: { fleet }, workloads }: ClusterSnapshot): string {
  const start = "It does nothing at present, as";
  if (!namespace) return `${start} its selector matches no pod in the cluster.`;
  if (!fleet.namespace(namespace)) return `${start} there is no namespace ${namespace} yet.`;
  const there = workloads.get(namespace) ?? [];
  if (there.length === 0) return `${start} nothing runs in ${namespace}.`;
  const labels = there.flatMap(({ template, pods }) => Object.entries((template ?? pods[0])?.metadata?.labels ?? {}));
  const examples = listSome([...new Set(labels.map((label) => label.join("=")))], 8);
  return `${start} its selector matches no pod in ${namespace}.${examples && ` The labels there are ${examples}.`}`;
}

function describeIdle(reach: Replicas[]): string {
  const examples = new Map(
    runningIn(reach).map(({ workload, gaps: [gap] }) => [gap?.reason, `  ${workload.key}: ${gap?.detail}`]),
  );
  return ["It does nothing at present, as none of the pods that it selects is protected.", ...examples.values()].join(
    "\n",
  );
}
const whyIdle = perReach(describeIdle);

/** Few policies have a rule that depends on the enforcer, so the nodes are found only when they are asked for. */
function byEnforcer(names: () => string[], { nodes }: ClusterSnapshot): NodesByEnforcer {
  return (enforcer) =>
    names()
      .filter((name) => nodes.enforcerOf(name) === enforcer)
      .sort();
}

function auditsByKind(rules: FlatRule[]): [string, FlatRule[]][] {
  const audits = Map.groupBy(
    rules.filter(({ action }) => action === "Audit"),
    visibilityFor,
  );
  return [...audits].flatMap(([kind, group]): [string, FlatRule[]][] => (kind ? [[kind, group]] : []));
}

function unseen(
  rules: FlatRule[],
  namespaces: () => string[],
  snapshot: ClusterSnapshot & { config: AgentConfig },
): string[] {
  const { nodes, config } = snapshot;
  return auditsByKind(rules).flatMap(([kind, audits]) => {
    const silent = namespaces().filter((name) => !wouldBeHeard(kind, nodes.fleet.namespace(name), config));
    if (silent.length === 0) return [];
    return (
      `Auditing ${fieldsOf(audits)} raises no alert in ${listSome(silent)}, as the visibility there lacks "${kind}". ` +
      "Add it to the install's visibility, or to the namespace's in namespacePostures."
    );
  });
}

function nodesOf({ spec }: PolicyObject, { nodes }: ClusterSnapshot): string[] {
  return [...nodes.fleet.all("Node")].filter((node) => appliesToNode(spec, node)).map(({ metadata }) => metadata.name);
}

function describeNodes(names: string[], snapshot: ClusterSnapshot): string {
  const having = byEnforcer(() => names, snapshot);
  const count = having("apparmor").length + having("bpf").length;
  return `${plural(names.length, "node")}, of which ${count} ${count === 1 ? "has" : "have"} an enforcer.`;
}

function nodeWarnings(policy: PolicyObject, rules: FlatRule[], snapshot: ClusterSnapshot): Warnings {
  const { config } = snapshot;
  const names = nodesOf(policy, snapshot);
  if (names.length === 0) return { idle: ["It does nothing at present, as its nodeSelector matches no node."] };
  if (!config || policy.kind !== "KubeArmorHostPolicy") return {};
  if (!config.hostPolicies) {
    return { idle: ["It does nothing, as host policies are off. Give the install hostPolicies: true."] };
  }
  const unheard = auditsByKind(rules)
    .filter(([kind]) => !config.hostVisibility.includes(kind))
    .map(([kind, audits]) => `Auditing ${fieldsOf(audits)} raises no alert, as hostVisibility lacks "${kind}".`);
  return {
    ignored: unenforcedOn(
      byEnforcer(() => names, snapshot),
      rules,
    ),
    unheard,
  };
}
