/** A pure account of each workload's protection. */
import { effectiveProfile } from "../injection/confinement.ts";
import { isExempt } from "../injection/exempt-pods.ts";
import { kubearmorInjector } from "../injection/injector.ts";
import type { AgentNodes } from "../injection/nodes.ts";
import { gapOf } from "../injection/protection.ts";
import { isMeantToBeConfined, type Installed } from "../install/installed.ts";
import type { WorkloadCoverage } from "../../model/coverage.ts";
import type { KubeObject, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { NO_PODS, type Skip } from "../../model/reasons.ts";
import { selects, type SelectingPolicy } from "../../model/security-policy/selects.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import { isOfPreflight } from "../../restart/plan/assess.ts";
import { allWorkloads, type Workload } from "../../fleet/workload.ts";

export type Policy = KubeObject & SelectingPolicy & { spec?: { action?: string } };

export interface Facts {
  fleet: Fleet;
  nodes: AgentNodes;
  installed: Installed;
  /** Absent if they could not be read. */
  policies?: Policy[];
}

interface Reason {
  reason: string;
  detail: string;
}

const HAS_NO_PODS: Reason = { reason: NO_PODS, detail: "No pod of it is on a node, so there is nothing to judge." };

const NOT_INJECTED: Reason = {
  reason: "not-injected",
  detail:
    "Its namespace is the system's or the provider's, or the webhook is not registered for it, so its pods get no profile.",
};

const EXEMPT: Reason = {
  reason: "exempt",
  detail:
    "The webhook leaves it out: injection.exempt names it, or a restart rolled it back. Take it out of that list, or " +
    "run `npx pulumi-kubearmor retry`.",
};

/** Volumes are not read, so there is no telling which nodes such a pod could go to. */
const hasClaim = ({ spec }: Pod): boolean => spec.volumes?.some((volume) => volume.persistentVolumeClaim) ?? false;

const distinct = <T>(values: T[]): T[] => [...new Set(values)].sort();

export const enforcerName = (nodes: AgentNodes, name: string): string => nodes.enforcerOf(name) ?? "unknown";

export function coverWorkloads(facts: Facts): WorkloadCoverage[] {
  const injector = kubearmorInjector(facts.nodes);
  const policiesIn = facts.policies && Map.groupBy(facts.policies, ({ metadata }) => metadata.namespace);
  return allWorkloads(facts.fleet)
    .filter((workload) => !isOfPreflight(workload))
    .sort((a, b) => (a.key < b.key ? -1 : 1))
    .map((workload) => {
      const policies = policiesIn && [
        ...(policiesIn.get(workload.namespace) ?? []),
        ...(policiesIn.get(undefined) ?? []),
      ];
      return {
        ...protection(facts, workload, (pod) => (hasClaim(pod) ? undefined : injector.foresee?.(workload, pod))),
        ...(policies && { policies: selecting(policies, workload) }),
      };
    });
}

function protection(facts: Facts, workload: Workload, foresee: (pod: Pod) => Skip | undefined): WorkloadCoverage {
  const { fleet, nodes, installed } = facts;
  const { namespace, kind, name } = workload;
  const pods = workload.pods.filter(({ spec }) => spec.nodeName !== undefined);
  const home = fleet.namespace(namespace);
  const meant = home !== undefined && isMeantToBeConfined(installed, home);
  // A restart is no way out where the new pod would get no profile either. One pod speaks for all.
  const whyNoNewProfile = (pod: Pod): Reason | undefined => {
    if (!meant) return NOT_INJECTED;
    return isExempt(installed.webhook?.webhooks ?? [], pod) ? EXEMPT : foresee(pod);
  };
  const gaps = pods.flatMap((pod) => {
    const gap = gapOf(pod, nodes, installed.untracked);
    return gap ? [{ pod, gap }] : [];
  });
  const bare = gaps.find(({ gap }) => gap.reason === "no-profile");
  const deeper = bare && whyNoNewProfile(bare.pod);
  const unprotected = gaps.map(({ pod: { metadata, spec }, gap }) => ({
    name: metadata.name,
    node: spec.nodeName ?? "",
    ...((gap.reason === "no-profile" && deeper) || gap),
  }));
  const first = pods.length === 0 ? HAS_NO_PODS : unprotected[0];
  const hosts = distinct(pods.map(({ spec }) => spec.nodeName ?? ""));
  const isOwn = pods.some(({ metadata }) => metadata.labels?.[KUBEARMOR_APP_LABEL] !== undefined);
  return {
    namespace,
    kind,
    name,
    inScope: meant && pods.length > 0 && !isOwn,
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
function selecting(policies: Policy[], { namespace, pods, template }: Workload): WorkloadCoverage["policies"] {
  const subjects = (pods.length > 0 || !template ? pods : [template]).map(({ metadata, spec }) => ({
    namespace,
    labels: metadata?.labels,
    containers: spec.containers.map(({ name }) => name),
  }));
  return policies
    .filter((policy) => subjects.some((subject) => selects(policy, subject)))
    .map(({ metadata, spec }) => ({
      kind: metadata.namespace ? "KubeArmorPolicy" : "KubeArmorClusterPolicy",
      name: metadata.name,
      ...(spec?.action && { action: spec.action }),
    }));
}
