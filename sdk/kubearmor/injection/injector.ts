import { controllerOf } from "../../fleet/pod.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL } from "../../model/names.ts";
import type { Skip, GoalStatus } from "../../model/reasons.ts";
import type { Injector } from "../../restart/injectors/injector.ts";
import { Receipts } from "../receipts.ts";
import type { AgentNodes } from "./nodes.ts";
import { controllerSettings } from "./path.ts";
import { declaredEnforcer, type Pools } from "./pools.ts";
import { mixedNodesSkip } from "./prediction.ts";
import { caveatsOf, type Gap, gapsOf, hasGap, LOST_PROFILE, whyStuck } from "./protection.ts";
import { describeHolds } from "./startup-taint.ts";

/** The gaps that a new pod would not have. */
const isMendedByRestart = (gaps: Gap[]): boolean => hasGap(gaps, "stuck-profile", "no-profile", "lost-profile");

/** The gaps that leave a pod out of its enforcer's reach, and that a new pod would have too. */
const isOutOfReach = (gaps: Gap[]): boolean => hasGap(gaps, "no-enforcer", "opted-out", "operator-recreates");

/** What `where: { confined }` selects by. It asks what the pod has been given, whatever the state of its agent. */
export function isConfined(pod: Pod, nodes: AgentNodes): boolean {
  const gaps = gapsOf(pod, nodes);
  return !isMendedByRestart(gaps) && !isOutOfReach(gaps);
}

/** `assumed` is the enforcer that a preview supposes while no node is labelled, unless a node's pool says. */
export function kubearmorInjector(
  nodes: AgentNodes,
  assumed?: "apparmor" | "bpf",
  pools: Pools = [],
): Omit<Injector, "concerns"> {
  const supposed = nodes.labelled ? undefined : assumed;
  const supposedOn = (node: string | undefined): string | undefined =>
    supposed && (declaredEnforcer(pools, nodes.node(node)?.metadata.labels) ?? supposed);

  const gapsFor = (pod: Pod): Gap[] => gapsOf(pod, nodes, { assumed: supposedOn(pod.spec.nodeName) });
  const stuck = (pod: Pod): string | undefined =>
    supposedOn(pod.spec.nodeName) === "apparmor" ? undefined : whyStuck(pod, nodes);

  // A run asks about each pod at every step of its workload. A changed pod is a new object.
  let statuses = new WeakMap<Pod, GoalStatus>();
  nodes.onChange(() => (statuses = new WeakMap()));

  function statusOf(pod: Pod): GoalStatus {
    let known = statuses.get(pod);
    if (!known) statuses.set(pod, (known = statusNow(pod)));
    return known;
  }

  function statusNow(pod: Pod): GoalStatus {
    const gaps = gapsFor(pod);
    if (hasGap(gaps, "part-of-kubearmor")) return gaps[0] as Skip;
    // No restart helps a pod that has no node yet. A plan counts no such pod as having reached its goal.
    if (pod.spec.nodeName === undefined) return "current";
    if (isMendedByRestart(gaps)) return "stale";
    return isOutOfReach(gaps) ? (gaps[0] as Skip) : "current";
  }

  function shortfall(pod: Pod): Skip | undefined {
    // A profile can outlast its agent, so an agent is assumed only on BPF-LSM, where the install is all that a pod needs.
    const gaps = supposedOn(pod.spec.nodeName) === "bpf" ? gapsFor(pod) : gapsOf(pod, nodes);
    return isMendedByRestart(gaps) ? undefined : (gaps[0] as Skip | undefined);
  }

  /**
   * Where only a pod's creation gives it a profile, the dry run is sent unchanged. A DaemonSet's pod is made for one
   * node.
   */
  const isJudgedAtCreation = (pod: Pod, node: string | undefined): boolean =>
    controllerSettings(nodes.fleet)?.creationOnly === true &&
    nodes.enforcerOf(node) === "apparmor" &&
    controllerOf(pod)?.kind !== "DaemonSet";

  return {
    assumptions: supposed ? [assumption(supposed, pools)] : [],
    statusOf,
    shortfall,
    caveats: (now) => [...caveatsOf(nodes, new Receipts(nodes, () => now)), ...describeHolds(nodes.holds(now))],
    loss: (pod) => (hasGap(gapsFor(pod), "lost-profile") ? LOST_PROFILE : undefined),
    probeNodes: () => nodes.appArmorNodes(),
    stuck,
    predictSkip: (workload, pod) => (stuck(pod) === undefined ? mixedNodesSkip(nodes, workload, pod) : undefined),
    aimProbe: (pod, node) => (isJudgedAtCreation(pod, node) ? pod : aimProbe(pod, node)),
    landProbe,
    nodeSelector: { [ENFORCER_LABEL]: "apparmor" },
    trouble: () => nodes.trouble(),
  };
}

function assumption(enforcer: string, pools: Pools): string {
  const unless = pools.length > 0 ? ", unless nodePools says otherwise" : "";
  return `No node is labelled with its enforcer yet, so each is counted as ${enforcer === "bpf" ? "BPF-LSM" : "AppArmor"}${unless}.`;
}

/**
 * A pod that names its node gets what a Binding to that node would give it. Upstream's controller then makes a
 * container that has its own profile invalid, which a scheduled pod never meets, so such containers are left out.
 */
export function aimProbe(pod: Pod, nodeName: string | undefined): Pod {
  const plain = pod.spec.containers.filter(({ securityContext }) => !securityContext?.appArmorProfile);
  // A gated pod may not have a node.
  const { schedulingGates, ...spec } = pod.spec;
  return { ...pod, spec: { ...spec, nodeName, containers: plain.length > 0 ? plain : spec.containers } };
}

/**
 * A real pod's Binding would give a profile to the sidecars that later webhooks add, so those are not held against the
 * dry run.
 */
function landProbe(admitted: Pod, sent: Pod, node: string | undefined): Pod {
  if (admitted.spec.nodeName === undefined) return { ...admitted, spec: { ...admitted.spec, nodeName: node } };
  const containers = admitted.spec.containers.filter(({ name }) =>
    sent.spec.containers.some((own) => own.name === name),
  );
  return { ...admitted, spec: { ...admitted.spec, containers } };
}
