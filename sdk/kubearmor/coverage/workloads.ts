/** A pure account of each workload's protection. */
import { allWorkloads, type Workload } from "../../fleet/workload.ts";
import { cached } from "../../model/cached.ts";
import { isBlocking, type Shortfall, type WorkloadCoverage } from "../../model/coverage.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { NO_PODS } from "../../model/reasons.ts";
import { isOfPreflight } from "../../restart/plan/assess.ts";
import type { AgentConfig } from "../agent-config.ts";
import { effectiveProfile } from "../injection/confinement.ts";
import type { AgentNodes } from "../injection/nodes.ts";
import { hasGap } from "../injection/protection.ts";
import { isMeantToBeConfined, type StoredPolicy } from "../install/installed.ts";
import type { Receipts } from "../receipts.ts";
import { type Facts, firstGaps } from "./gaps.ts";
import { Levels, type Standing, weakest } from "./levels.ts";
import { Selections } from "./selections.ts";
import { leavesDoubt, UNEVEN } from "./shortfalls.ts";

const HAS_NO_PODS = { reason: NO_PODS, detail: "No pod of it is on a node, so there is nothing to judge." };

const distinct = <T>(values: T[]): T[] => [...new Set(values)].sort();

export const enforcerName = (nodes: AgentNodes, name: string): string => nodes.enforcerOf(name) ?? "unknown";

export interface CoverageFacts extends Facts {
  receipts: Receipts;
  config: AgentConfig;
}

/** `all` is absent if the policies could not be read. */
export function coverWorkloads(facts: CoverageFacts, all?: StoredPolicy[]): WorkloadCoverage[] {
  const selections = new Selections(all ?? []);
  const levels = new Levels(facts.nodes, facts.receipts, facts.config);
  return allWorkloads(facts.nodes.fleet)
    .filter((workload) => !isOfPreflight(workload))
    .sort((a, b) => (a.key < b.key ? -1 : 1))
    .map((workload) => {
      const standingsOf = (pod: Pod): Standing[] => {
        const selection = selections.of(workload.namespace, pod);
        return pod.spec.containers.map((container) =>
          levels.of(pod, container, selection.get(container.name) ?? [], workload.template?.spec),
        );
      };
      return { ...cover(facts, workload, standingsOf), ...(all && { policies: selecting(selections, workload) }) };
    });
}

function cover(facts: CoverageFacts, workload: Workload, standingsOf: (pod: Pod) => Standing[]): WorkloadCoverage {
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
  const judged = pods.flatMap((pod, index) => (gaps[index] ? [] : standingsOf(pod).map((each) => ({ pod, ...each }))));
  const isOwn = hasGap(unprotected, "part-of-kubearmor");
  return {
    namespace,
    kind,
    name,
    inScope: isMeantToBeConfined(installed, nodes.fleet.namespace(namespace)) && pods.length > 0 && !isOwn,
    level: first ? "unconfined" : weakest(judged.map(({ level }) => level)),
    protected: !first,
    ...(first ? { reason: first.reason, detail: first.detail } : { evidence: evidenceFor(pods, facts) }),
    shortfalls: shortfallsOf(judged),
    pods: pods.length,
    unprotectedPods: unprotected.map(({ detail, ...pod }) => pod),
    nodes: hosts,
    enforcers: distinct(hosts.map((host) => enforcerName(nodes, host))),
    agentsUp: hosts.every((host) => nodes.agentState(host) === "up"),
    containers: containersOf(pods),
  };
}

function shortfallsOf(judged: (Standing & { pod: Pod })[]): Shortfall[] {
  const blocksInPart = judged.some(({ level }) => isBlocking(level));
  const found = new Map<string, Shortfall>();
  for (const { pod, level, causes } of judged) {
    const isUnexplained = blocksInPart && !isBlocking(level) && !causes.some(leavesDoubt);
    for (const cause of isUnexplained ? [...causes, UNEVEN] : causes) {
      const { pods } = cached(found, cause.detail, () => ({ ...cause, pods: [] }));
      // A pod's containers come one after another.
      if (pods.at(-1)?.name !== pod.metadata.name)
        pods.push({ name: pod.metadata.name, node: pod.spec.nodeName ?? "" });
    }
  }
  return [...found.values()];
}

function evidenceFor(pods: Pod[], { nodes, receipts }: CoverageFacts): WorkloadCoverage["evidence"] {
  const onAppArmor = pods.filter(({ spec }) => nodes.enforcerOf(spec.nodeName) === "apparmor");
  if (onAppArmor.some((pod) => pod.status?.phase !== "Running" || !receipts.isSeen(pod))) return "spec";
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
function selecting(selections: Selections, { namespace, pods, template }: Workload): WorkloadCoverage["policies"] {
  const subjects = pods.length > 0 || !template ? pods : [template];
  const policies = subjects.flatMap((subject) => [...selections.of(namespace, subject).values()].flat());
  return [...new Set(policies)].map(({ kind, metadata: { name }, spec: { action } }) => ({
    kind,
    name,
    ...(action && { action }),
  }));
}
