/** The scheduler's hard constraints between a new pod and the pods that are already there. */
import type { Fleet } from "../../fleet/fleet.ts";
import { selectsNode, untoleratedTaint } from "../../fleet/node-match.ts";
import { isFinished, isLive } from "../../fleet/pod.ts";
import type { Workload } from "../../fleet/workload.ts";
import type { Node, Pod, PodAffinityTerm, PodSpec } from "../../model/kubernetes.ts";
import { matchesSelector } from "../../model/selector.ts";

/** The moment at which a new pod is placed. */
export interface Moment {
  /** The old pods that the new pod replaces. In a surge there are none. */
  leaving: readonly Pod[];
  /** Whether a pod is out of the way by then. */
  isGone(pod: Pod): boolean;
}

export interface Constraint {
  /** What a sentence calls the constraint. */
  name: string;
  allows(node: Node, moment: Moment): boolean;
}

interface Subject {
  fleet: Fleet;
  workload: Workload;
  spec: PodSpec;
  /** Whether the new pod is of a new revision, which terms with `pod-template-hash` count apart. */
  newRevision: boolean;
}

export function constraintsOn(subject: Subject): Constraint[] {
  return [...hostPorts(subject), ...antiAffinity(subject), ...affinity(subject), ...spread(subject)];
}

function portsOf({ containers, hostNetwork }: PodSpec): string[] {
  return containers
    .flatMap(({ ports = [] }) => ports)
    .filter(({ hostPort }) => hostPort ?? hostNetwork)
    .map(({ hostPort, containerPort, protocol = "TCP" }) => `${hostPort ?? containerPort}/${protocol}`);
}

function hostPorts({ fleet, spec }: Subject): Constraint[] {
  return portsOf(spec).map((port) => ({
    name: `its host port ${port}`,
    allows: (node, moment) =>
      !fleet
        .podsWithHostPorts(node.metadata.name)
        .some((pod) => !moment.isGone(pod) && !isFinished(pod) && portsOf(pod.spec).includes(port)),
  }));
}

function domainOf(node: Node | undefined, { topologyKey }: PodAffinityTerm): string | undefined {
  return node?.metadata.labels?.[topologyKey];
}

function namespacesOf({ fleet, workload }: Subject, { namespaces = [], namespaceSelector }: PodAffinityTerm): string[] {
  if (!namespaceSelector) return namespaces.length > 0 ? namespaces : [workload.namespace];
  const selected = fleet.all("Namespace").filter(({ metadata }) => matchesSelector(namespaceSelector, metadata.labels));
  return [...new Set([...namespaces, ...selected.map(({ metadata }) => metadata.name)])];
}

function podsByDomain(subject: Subject, term: PodAffinityTerm): Map<string | undefined, Pod[]> {
  const { fleet, workload, newRevision } = subject;
  const { labelSelector, matchLabelKeys } = term;
  const byRevision = matchLabelKeys?.includes("pod-template-hash");
  if (!labelSelector || (byRevision && newRevision)) return new Map();
  const pods = byRevision ? workload.allPods : namespacesOf(subject, term).flatMap((name) => fleet.within("Pod", name));
  const matching = pods.filter((pod) => !isFinished(pod) && matchesSelector(labelSelector, pod.metadata.labels));
  const byDomain = Map.groupBy(matching, (pod) => domainOf(fleet.node(pod.spec.nodeName), term));
  byDomain.delete(undefined);
  return byDomain;
}

function antiAffinity(subject: Subject): Constraint[] {
  const terms = subject.spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return terms.map((term) => {
    const pods = podsByDomain(subject, term);
    return {
      name: `its required anti-affinity on ${term.topologyKey}`,
      allows: (node, moment) => pods.get(domainOf(node, term))?.every((pod) => moment.isGone(pod)) ?? true,
    };
  });
}

function affinity(subject: Subject): Constraint[] {
  const terms = subject.spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return terms.map((term) => {
    const pods = podsByDomain(subject, term);
    const selectsItself = matchesSelector(term.labelSelector ?? {}, subject.workload.pods[0]?.metadata.labels);
    return {
      name: `its required affinity on ${term.topologyKey}`,
      allows(node, moment) {
        const stays = (each: Pod[] | undefined): boolean => each?.some((pod) => !moment.isGone(pod)) ?? false;
        // The scheduler lets the first pod of a group with affinity to itself go to any node.
        const isFirst = (): boolean =>
          selectsItself && domainOf(node, term) !== undefined && !pods.values().some(stays);
        return stays(pods.get(domainOf(node, term))) || isFirst();
      },
    };
  });
}

/** Terminating pods never count towards a spread, so an old pod is out of it as soon as it is evicted. */
function spread(subject: Subject): Constraint[] {
  const { fleet, spec } = subject;
  const terms = spec.topologySpreadConstraints?.filter((term) => term.whenUnsatisfiable === "DoNotSchedule") ?? [];
  return terms.map((term) => {
    const members = new Map(
      podsByDomain(subject, term)
        .entries()
        .map(([domain, pods]) => [domain, new Set(pods.filter(isLive))]),
    );
    // By default a tainted or cordoned node's domain still counts, though no pod can go there.
    const counts = (node: Node): boolean =>
      domainOf(node, term) !== undefined &&
      selectsNode(spec, node) &&
      (term.nodeTaintsPolicy !== "Honor" || !untoleratedTaint(spec, node));
    const domains = new Set([...fleet.all("Node").filter(counts)].map((node) => domainOf(node, term)));
    const size = (domain: string | undefined, leaving: readonly Pod[]): number =>
      (members.get(domain)?.size ?? 0) - leaving.filter((pod) => members.get(domain)?.has(pod)).length;
    const smallest = domains.size < (term.minDomains ?? 1) ? 0 : Math.min(...[...domains].map((it) => size(it, [])));
    return {
      name: `its topology spread on ${term.topologyKey}`,
      allows(node, { leaving }) {
        const left = leaving
          .map((pod) => domainOf(fleet.node(pod.spec.nodeName), term))
          .filter((it) => domains.has(it));
        const least = Math.min(smallest, ...[...new Set(left)].map((domain) => size(domain, leaving)));
        return domainOf(node, term) !== undefined && size(domainOf(node, term), leaving) + 1 - least <= term.maxSkew;
      },
    };
  });
}
