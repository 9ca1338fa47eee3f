/** What a policy would do in a cluster as it is now. */
import type { Workload } from "../../fleet/workload.ts";
import { type AgentConfig, wouldBeHeard } from "../../kubearmor/agent-config.ts";
import { firstGaps } from "../../kubearmor/coverage/gaps.ts";
import { type Gap, hasGap } from "../../kubearmor/injection/protection.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { flatten, type FlatRule, type PolicyObject, visibilityFor } from "../../model/security-policy/flatten.ts";
import { appliesToNode, appliesTo } from "../../model/security-policy/selects.ts";
import { listSome, plural } from "../../model/wording.ts";
import type { ClusterSnapshot } from "./snapshot.ts";
import { fieldsOf, type NodesByEnforcer, unenforcedOn, unknownTo } from "../../kubearmor/unenforced.ts";

export interface Impact {
  summary: string;
  warnings: string[];
}

interface Selected {
  workload: Workload;
  /** Those that have a node. */
  pods: Pod[];
}

type Judged = Selected & { gaps: (Gap<string> | undefined)[] };

/** An Audit rule needs no enforcer and no profile, but only an agent that is up and tracks the namespace. */
const isAudited = (gap: Gap<string> | undefined): boolean =>
  !gap || !hasGap([gap], "no-agent", "agent-down", "untracked");

export function impactOf(policy: PolicyObject, snapshot: ClusterSnapshot): Impact {
  const rules = flatten(policy.spec);
  const { summary, warnings } = policy.spec.nodeSelector
    ? nodeImpact(policy, rules, snapshot)
    : podImpact(policy, rules, snapshot);
  return { summary, warnings: [...warnings, ...(snapshot.config ? unknownTo(snapshot.config, policy, rules) : [])] };
}

function podImpact(policy: PolicyObject, rules: FlatRule[], snapshot: ClusterSnapshot): Impact {
  const selected = select(policy, snapshot);
  const { config } = snapshot;
  if (selected.length === 0) return { summary: "It selects no workload.", warnings: [whyNone(policy, snapshot)] };
  const namespaces = [...new Set(selected.map(({ workload }) => workload.namespace))];
  const names = listSome(selected.map(({ workload }) => workload.key));
  const reach = `It selects ${plural(selected.length, "workload")} in ${plural(namespaces.length, "namespace")} (${names})`;
  if (!config || !snapshot.nodes.labelled) {
    return { summary: `${reach}. None is protected yet, as KubeArmor is not running.`, warnings: [] };
  }

  const facts = { ...snapshot, installed: { ...snapshot.installed, untracked: config.untracked } };
  const running = selected
    .filter(({ pods }) => pods.length > 0)
    .map(({ workload, pods }) => ({ workload, pods, gaps: firstGaps(facts, workload, pods) }));
  const protectedCount = running.filter(({ gaps }) => gaps.every((gap) => !gap)).length;
  const watched = running.filter(({ gaps }) => gaps.some(isAudited));
  const onlyAudits = rules.every(({ action }) => action === "Audit");
  const hasEffect = onlyAudits ? watched.length > 0 : running.some(({ gaps }) => gaps.includes(undefined));
  const nodes = running.flatMap(({ pods }) => pods.map(({ spec }) => spec.nodeName ?? ""));
  return {
    summary: `${reach}, of which ${protectedCount} ${protectedCount === 1 ? "is" : "are"} protected.`,
    warnings: [
      ...(running.length > 0 && !hasEffect ? [whyIdle(running)] : []),
      ...unenforcedOn(byEnforcer(nodes, snapshot), rules),
      ...unseen(rules, [...new Set(watched.map(({ workload }) => workload.namespace))], { ...snapshot, config }),
    ],
  };
}

/** A workload with no pods at present is judged by its template. */
function select(policy: PolicyObject, { workloads }: ClusterSnapshot): Selected[] {
  const { namespace } = policy.metadata;
  const candidates = namespace ? (workloads.get(namespace) ?? []) : [...workloads.values()].flat();
  return candidates.flatMap((workload) => {
    const pods = workload.pods.filter((pod) => appliesTo(policy, workload.namespace, pod));
    const template = workload.pods.length === 0 && workload.template;
    const isSelected = pods.length > 0 || (template && appliesTo(policy, workload.namespace, template));
    return isSelected ? [{ workload, pods: pods.filter(({ spec }) => spec.nodeName) }] : [];
  });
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

function whyIdle(running: Judged[]): string {
  const examples = new Map(
    running.map(({ workload, gaps: [gap] }) => [gap?.reason, `  ${workload.key}: ${gap?.detail}`]),
  );
  return ["It does nothing at present, as none of the pods that it selects is protected.", ...examples.values()].join(
    "\n",
  );
}

function byEnforcer(names: string[], { nodes }: ClusterSnapshot): NodesByEnforcer {
  const having = (enforcer: string): string[] =>
    [...new Set(names)].filter((name) => nodes.enforcerOf(name) === enforcer).sort();
  return { apparmor: having("apparmor"), bpf: having("bpf") };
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
  namespaces: string[],
  snapshot: ClusterSnapshot & { config: AgentConfig },
): string[] {
  const { nodes, config } = snapshot;
  return auditsByKind(rules).flatMap(([kind, audits]) => {
    const silent = namespaces.filter((name) => !wouldBeHeard(kind, nodes.fleet.namespace(name), config));
    if (silent.length === 0) return [];
    return (
      `Auditing ${fieldsOf(audits)} raises no alert in ${listSome(silent)}, as the visibility there lacks "${kind}". ` +
      "Add it to the install's visibility, or to the namespace's in namespacePostures."
    );
  });
}

function nodeImpact(policy: PolicyObject, rules: FlatRule[], snapshot: ClusterSnapshot): Impact {
  const { config } = snapshot;
  const nodes = [...snapshot.nodes.fleet.all("Node")].filter((node) => appliesToNode(policy.spec, node));
  const names = nodes.map(({ metadata }) => metadata.name);
  const enforcing = byEnforcer(names, snapshot);
  const count = enforcing.apparmor.length + enforcing.bpf.length;
  const summary = `It selects ${plural(names.length, "node")}, of which ${count} ${count === 1 ? "has" : "have"} an enforcer.`;
  if (names.length === 0)
    return { summary, warnings: ["It does nothing at present, as its nodeSelector matches no node."] };
  if (!config || policy.kind !== "KubeArmorHostPolicy") return { summary, warnings: [] };
  if (!config.hostPolicies) {
    return { summary, warnings: ["It does nothing, as host policies are off. Give the install hostPolicies: true."] };
  }
  const silent = auditsByKind(rules)
    .filter(([kind]) => !config.hostVisibility.includes(kind))
    .map(([kind, audits]) => `Auditing ${fieldsOf(audits)} raises no alert, as hostVisibility lacks "${kind}".`);
  return { summary, warnings: [...unenforcedOn(enforcing, rules), ...silent] };
}
