/** Whether a pod that has no node yet can be given a profile without being stranded, and by what affinity. */
import { type Amounts, requestsOf, thousandths } from "../../fleet/resources.ts";
import type { NewPod, Node, NodeSelector, PodSpec } from "../../model/kubernetes.ts";
import { requiredAffinity, type Exclusion } from "./affinity.ts";
import type { DecisionContext, Volumes } from "./context.ts";
import { claimsDevices, eligibleNodes } from "./eligible-nodes.ts";
import { exclusionOf } from "./exclusion.ts";
import { type Fitness, takesProfiles } from "./fitness.ts";
import type { NodeGroup } from "./node-index.ts";
import { isAppliedAgain, isBare } from "./owners.ts";
import { mayGetBpfNode, needsAppArmorPool } from "./pools.ts";

type Omission = "no-apparmor" | "mixed-nodes" | "agents-down";

/** A pod that needs room, or a node of its own, is assumed to find one among this many. */
const PLENTY_OF_NODES = 10;
/** If at most this share of the nodes, or a single one, enforce nothing, they count as broken and not as another kind. */
const STRAY_SHARE = 0.1;
/** A pod that asks for no more than this is taken to find room on any node. */
const SMALL: Amounts = { cpu: thousandths("100m"), memory: thousandths("128Mi") };

const total = (groups: NodeGroup[]): number => groups.reduce((sum, { size }) => sum + size, 0);
const only = (groups: NodeGroup[], ...wanted: Fitness[]): NodeGroup[] =>
  groups.filter(({ fitness }) => wanted.includes(fitness));

/**
 * The exclusion with which the pod can have a profile, or why it can have none. It is empty if the affinity must not
 * change.
 */
export function place(pod: NewPod, context: DecisionContext): Exclusion | Omission {
  const { nodes, volumes, pools } = context;
  const claims = claimsOf(pod, volumes);
  const { open, closed } = eligibleNodes(pod.spec, nodes, claims.ties, pools);
  // With every node closed, the pod is waiting for one of them, or for a new one like them.
  const judged = open.some(({ fitness }) => fitness !== "joining") ? open : closed;
  const { omission, isFinal } = judgeNodes(pod, judged, context);
  if (isFinal) return omission;

  const fit = judged.filter(takesProfiles);
  const lost = only(judged, "down", "unserved", "other");
  const needed = claims.mayBeTied ? Infinity : nodesNeeded(pod, omission === "mixed-nodes");
  if (lost.length > 0 && (total(fit) < needed || fitsOnly(pod.spec, lost, fit))) return omission;

  const all = [...open, ...closed];
  // A closed node whose agent is down is usually dead or leaving, so it is excluded only when no node is open.
  const unfit = [...only(judged, "down"), ...only(all, "unserved", "other")];
  if (requiredAffinity(pod.spec) && isAppliedAgain(pod.metadata)) {
    if (unfit.length > 0) return omission;
    return mayGetBpfNode(pod.spec, pools) ? "mixed-nodes" : [];
  }
  return exclusionOf(unfit, all, pools) ?? omission;
}

/** Why the pod would get no profile, and whether the kinds of its nodes alone decide that. */
function judgeNodes(
  { spec }: NewPod,
  judged: NodeGroup[],
  { mixedNodes, pools }: DecisionContext,
): { omission: Omission; isFinal: boolean } {
  const count = (fitness: Fitness): number => total(only(judged, fitness));
  const [fit, down, unserved] = [total(judged.filter(takesProfiles)), count("down"), count("unserved")];
  if (fit + down === 0) {
    return { omission: "no-apparmor", isFinal: unserved + count("other") > 0 || !needsAppArmorPool(spec, pools) };
  }
  const isMixed =
    count("other") > 0 ||
    unserved > Math.max(1, STRAY_SHARE * fit) ||
    // The pod's devices may be only on the nodes of a pool that has none yet.
    (claimsDevices(spec) && mayGetBpfNode(spec, pools));
  // With most agents down, the few nodes that are left could not hold every pod.
  if (down + (isMixed ? 0 : unserved) > fit) return { omission: "agents-down", isFinal: true };
  if (!isMixed) return { omission: "agents-down", isFinal: false };
  return { omission: "mixed-nodes", isFinal: mixedNodes === "skip" || claimsDevices(spec) };
}

/** Whether the pod must run beside other pods, or spreads over domains that would count even if it could not go there. */
function needsEveryNode({ affinity, topologySpreadConstraints = [] }: PodSpec): boolean {
  return (
    Boolean(affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.length) ||
    topologySpreadConstraints.some(
      ({ whenUnsatisfiable, minDomains = 1, nodeAffinityPolicy }) =>
        whenUnsatisfiable === "DoNotSchedule" && (minDomains > 1 || nodeAffinityPolicy === "Ignore"),
    )
  );
}

function keepsApart({ affinity, containers, hostNetwork }: PodSpec): boolean {
  return (
    Boolean(affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.length) ||
    containers.some(({ ports }) => ports?.some(({ hostPort }) => hostPort ?? hostNetwork))
  );
}

const exceeds = (requests: Amounts, limit: (resource: string) => number): boolean =>
  Object.keys(SMALL).some((resource) => (requests[resource] ?? 0) > limit(resource));

/** How many nodes must remain for a pod before it may be kept off the others. Infinity if it may need any one of them. */
function nodesNeeded({ metadata, spec }: NewPod, steered: boolean): number {
  if (needsEveryNode(spec) || claimsDevices(spec)) return Infinity;
  // Whoever lifts a gate may first narrow the pod to a pool of their choice.
  if (spec.schedulingGates?.length) return steered ? Infinity : PLENTY_OF_NODES;
  // Free room is not known, and a bare pod has no siblings to serve while it waits for some.
  const needsRoom = isBare(metadata) && exceeds(requestsOf(spec), (resource) => SMALL[resource] ?? 0);
  return needsRoom || keepsApart(spec) ? PLENTY_OF_NODES : 1;
}

/**
 * Whether the pod is too large for every node that it would keep, even an empty one, and not for those that it would
 * lose.
 */
function fitsOnly(spec: PodSpec, lost: NodeGroup[], kept: NodeGroup[]): boolean {
  const requests = requestsOf(spec);
  const holds = ({ status }: Node): boolean =>
    !exceeds(requests, (resource) => thousandths(status?.allocatable?.[resource]));
  const anyHolds = (groups: NodeGroup[]): boolean => groups.some((group) => group.members().some(holds));
  return anyHolds(lost) && !anyHolds(kept);
}

/** The nodes that the pod's volumes tie it to, and whether a claim that has no volume yet could tie it further. */
function claimsOf({ metadata, spec }: NewPod, volumes: Volumes): { ties: NodeSelector[]; mayBeTied: boolean } {
  const bound = (spec.volumes ?? [])
    .filter(({ persistentVolumeClaim, ephemeral }) => persistentVolumeClaim ?? ephemeral)
    .map(({ persistentVolumeClaim: claim }) => claim && volumes.boundTo(metadata.namespace ?? "", claim.claimName));
  return {
    ties: bound.flatMap((volume) => volume?.nodes ?? []),
    mayBeTied: bound.includes(undefined) && volumes.anyFreeAndTied(),
  };
}
