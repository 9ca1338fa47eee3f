/** The scheduler's hard constraints, as far as they decide whether one more pod of a workload has anywhere to go. */
import type { LabelSelector, Node, Pod, PodSpec } from "../model/kubernetes.ts";
import { matchesSelector } from "../model/selector.ts";
import type { Fleet } from "./fleet.ts";
import { selectsNode, untoleratedTaint } from "./node-match.ts";
import { isFinished, isLive, isReady } from "./pod.ts";
import type { Workload } from "./workload.ts";

interface Constraint {
  /** What it is called in a sentence. */
  name: string;
  allows(node: Node): boolean;
}

/** The pod to place: one of a new revision beside the old pods, or one in the place of `leaving`. */
interface Newcomer {
  fleet: Fleet;
  workload: Workload;
  spec: PodSpec;
  leaving?: Pod;
}

/** Says why one more pod could not be scheduled. Room on the nodes is not judged: an autoscaler may add some. */
export function whyNoNode(fleet: Fleet, workload: Workload, leaving?: Pod): string | undefined {
  if (!workload.template) return undefined;
  const newcomer = { fleet, workload, spec: workload.template.spec, leaving };
  const constraints = [...hostPorts(newcomer), ...antiAffinity(newcomer), ...spread(newcomer)];
  const violated = new Set<string>();
  const fits = (node: Node | undefined): boolean => {
    if (!node || !isOpenTo(newcomer.spec, node)) return false;
    const constraint = constraints.find((each) => !each.allows(node));
    if (constraint) violated.add(constraint.name);
    return !constraint;
  };
  // Trying its present nodes first spares most workloads a walk over the cluster.
  if (workload.pods.some((pod) => fits(fleet.node(pod.spec.nodeName))) || fleet.all("Node").some(fits))
    return undefined;
  if (violated.size === 0) return "no schedulable node matches its node selector and tolerations";
  return `no node is left by ${[...violated].join(" and ")}`;
}

function isOpenTo(spec: PodSpec, node: Node): boolean {
  if (spec.nodeName) return spec.nodeName === node.metadata.name;
  return isReady(node) && !node.spec?.unschedulable && selectsNode(spec, node) && !untoleratedTaint(spec, node);
}

function portsOf({ containers, hostNetwork }: PodSpec): string[] {
  return containers
    .flatMap(({ ports = [] }) => ports)
    .filter(({ hostPort }) => hostPort ?? hostNetwork)
    .map(({ hostPort, containerPort, protocol = "TCP" }) => `${hostPort ?? containerPort}/${protocol}`);
}

function hostPorts({ fleet, spec, leaving }: Newcomer): Constraint[] {
  return portsOf(spec).map((port) => ({
    name: `its host port ${port}`,
    allows: (node) =>
      !fleet
        .podsWithHostPorts(node.metadata.name)
        .some((pod) => pod !== leaving && !isFinished(pod) && portsOf(pod.spec).includes(port)),
  }));
}

interface Term {
  topologyKey: string;
  labelSelector?: LabelSelector;
  matchLabelKeys?: string[];
}

function podsByDomain({ fleet, workload, leaving }: Newcomer, term: Term): Map<string | undefined, Pod[]> {
  const { labelSelector, topologyKey, matchLabelKeys } = term;
  const byRevision = matchLabelKeys?.includes("pod-template-hash");
  if (!labelSelector || (byRevision && !leaving)) return new Map();
  const pods = (byRevision ? workload.pods : fleet.within("Pod", workload.namespace)).filter(
    (pod) => pod !== leaving && matchesSelector(labelSelector, pod.metadata.labels) && isLive(pod),
  );
  return Map.groupBy(pods, (pod) => fleet.node(pod.spec.nodeName)?.metadata.labels?.[topologyKey]);
}

function antiAffinity(newcomer: Newcomer): Constraint[] {
  const terms = newcomer.spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return terms.map((term) => {
    const taken = podsByDomain(newcomer, term);
    return {
      name: `its required anti-affinity on ${term.topologyKey}`,
      allows: ({ metadata }) => {
        const domain = metadata.labels?.[term.topologyKey];
        return domain === undefined || !taken.has(domain);
      },
    };
  });
}

function spread(newcomer: Newcomer): Constraint[] {
  const { fleet, spec } = newcomer;
  const terms = spec.topologySpreadConstraints?.filter((term) => term.whenUnsatisfiable === "DoNotSchedule") ?? [];
  return terms.map((term) => {
    const pods = podsByDomain(newcomer, term);
    // By default a tainted or cordoned node's domain still counts, though no pod can go there.
    const counts = (node: Node): boolean =>
      selectsNode(spec, node) && (term.nodeTaintsPolicy !== "Honor" || !untoleratedTaint(spec, node));
    const domainOf = (node: Node): string | undefined => node.metadata.labels?.[term.topologyKey];
    const domains = new Set(fleet.all("Node").filter(counts).map(domainOf));
    domains.delete(undefined);
    const size = (domain: string | undefined): number => pods.get(domain)?.length ?? 0;
    const least = domains.size < (term.minDomains ?? 1) ? 0 : Math.min(...[...domains].map(size));
    return {
      name: `its topology spread on ${term.topologyKey}`,
      allows: (node) => domainOf(node) !== undefined && size(domainOf(node)) + 1 - least <= term.maxSkew,
    };
  });
}
