/** A pure account of each workload's protection. */
import { allWorkloads, type Workload } from "../../fleet/workload.ts";
import type { WorkloadCoverage } from "../../model/coverage.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { NO_PODS } from "../../model/reasons.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { appliesTo } from "../../model/security-policy/selects.ts";
import { isOfPreflight } from "../../restart/plan/assess.ts";
import { effectiveProfile } from "../injection/confinement.ts";
import type { AgentNodes } from "../injection/nodes.ts";
import { hasGap } from "../injection/protection.ts";
import { isMeantToBeConfined } from "../install/installed.ts";
import { type Facts, firstGaps } from "./gaps.ts";

const HAS_NO_PODS = { reason: NO_PODS, detail: "No pod of it is on a node, so there is nothing to judge." };

const distinct = <T>(values: T[]): T[] => [...new Set(values)].sort();

export const enforcerName = (nodes: AgentNodes, name: string): string => nodes.enforcerOf(name) ?? "unknown";

/** `all` is absent if the policies could not be read. */
export function coverWorkloads(facts: Facts, all?: PolicyObject[]): WorkloadCoverage[] {
  const policiesIn = all && Map.groupBy(all, ({ metadata }) => metadata.namespace);
  return allWorkloads(facts.nodes.fleet)
    .filter((workload) => !isOfPreflight(workload))
    .sort((a, b) => (a.key < b.key ? -1 : 1))
    .map((workload) => {
      const policies = policiesIn && [workload.namespace, undefined].flatMap((scope) => policiesIn.get(scope) ?? []);
      return { ...protection(facts, workload), ...(policies && { policies: selecting(policies, workload) }) };
    });
}

function protection(facts: Facts, workload: Workload): WorkloadCoverage {
  const { nodes, installed } = facts;
  const { namespace, kind, name } = workload;
  const pods = workload.pods.filter(({ spec }) => spec.nodeName !== undefined);
  const gaps = firstGaps(facts, workload, pods);
  const unprotected = pods.flatMap(({ metadata: { name }, spec: { nodeName: node = "" } }, index) => {
    const gap = gaps[index];
    return gap ? [{ name, node, ...gap }] : [];
  });
  const first = pods.length === 0 ? HAS_NO_PODS : unprotected[0];
  const hosts = distinct(pods.map(({ spec }) => spec.nodeName ?? ""));
  const isOwn = hasGap(unprotected, "part-of-kubearmor");
  return {
    namespace,
    kind,
    name,
    inScope: isMeantToBeConfined(installed, nodes.fleet.namespace(namespace)) && pods.length > 0 && !isOwn,
    protected: !first,
    ...(first ? { reason: first.reason, detail: first.detail } : { evidence: evidenceFor(pods, nodes) }),
    pods: pods.length,
    unprotectedPods: unprotected.map(({ detail, ...pod }) => pod),
    nodes: hosts,
    enforcers: distinct(hosts.map((host) => enforcerName(nodes, host))),
    agentsUp: hosts.every((host) => nodes.agentState(host) === "up"),
    containers: containersOf(pods),
  };
}

function evidenceFor(pods: Pod[], nodes: AgentNodes): WorkloadCoverage["evidence"] {
  const onAppArmor = pods.filter(({ spec }) => nodes.enforcerOf(spec.nodeName) === "apparmor");
  if (onAppArmor.some((pod) => pod.status?.phase !== "Running" || nodes.kernelWord(pod) === "unreported"))
    return "spec";
  return onAppArmor.length < pods.length ? "agent" : "kernel";
}

function containersOf(pods: Pod[]): WorkloadCoverage["containers"] {
  const all = pods.flatMap((pod) =>
    pod.spec.containers.map((container) => ({
      name: container.name,
      profile: effectiveProfile(pod, container) ?? null,
    })),
  );
  return [...Map.groupBy(all, ({ name }) => name)].map(([name, each]) => ({
    name,
    profiles: distinct(each.map(({ profile }) => profile)),
  }));
}

/** A workload with no pods is judged by its template. */
function selecting(policies: PolicyObject[], { namespace, pods, template }: Workload): WorkloadCoverage["policies"] {
  const subjects = pods.length > 0 || !template ? pods : [template];
  return policies
    .filter((policy) => subjects.some((subject) => appliesTo(policy, namespace, subject)))
    .map(({ kind, metadata: { name }, spec: { action } }) => ({ kind, name, ...(action && { action }) }));
}
