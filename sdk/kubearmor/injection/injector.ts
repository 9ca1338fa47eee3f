import type { Pod } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL, KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import type { Skip, Standing } from "../../model/reasons.ts";
import { controllerOf } from "../../fleet/pod.ts";
import type { Injector } from "../../restart/injectors/injector.ts";
import { confinableContainers, isConfined } from "./confinement.ts";
import { mixedNodesSkip } from "./foresight.ts";
import type { AgentNodes } from "./nodes.ts";
import { controllerSettings } from "./path.ts";
import { declaredEnforcer, type Pools } from "./pools.ts";
import {
  caveats,
  gapOf,
  leftToOperator,
  LOST_PROFILE,
  noEnforcer,
  OPTED_OUT,
  PART_OF_KUBEARMOR,
  whyStuck,
} from "./protection.ts";

/** `assumed` is the enforcer that a preview supposes while no node is labelled, unless a node's pool says. */
export function kubearmorInjector(
  nodes: AgentNodes,
  assumed?: "apparmor" | "bpf",
  pools: Pools = [],
): Omit<Injector, "concerns"> {
  const supposed = nodes.labelled ? undefined : assumed;
  const supposedOn = (node: string | undefined): string | undefined =>
    supposed && (declaredEnforcer(pools, nodes.node(node)?.metadata.labels) ?? supposed);

  const hasLostProfile = (pod: Pod): boolean =>
    nodes.kernelWord(pod) === "lost" &&
    nodes.enforcerOf(pod.spec.nodeName) === "apparmor" &&
    isConfined(pod, "apparmor");

  const stuck = (pod: Pod): string | undefined => (supposed ? undefined : whyStuck(pod, nodes));

  function standing(pod: Pod): Standing {
    const { nodeName } = pod.spec;
    if (pod.metadata.labels?.[KUBEARMOR_APP_LABEL] !== undefined) return PART_OF_KUBEARMOR;
    // No restart helps a pod that has no node yet. A plan counts no such pod as having reached its goal.
    if (nodeName === undefined) return "current";
    if (stuck(pod) !== undefined) return "stale";
    const enforcer = supposedOn(nodeName) ?? nodes.enforcerOf(nodeName);
    if (isConfined(pod, enforcer)) return hasLostProfile(pod) ? "stale" : "current";
    if (enforcer !== "apparmor") return noEnforcer(pod, nodes);
    return confinableContainers(pod).length > 0 ? (leftToOperator(pod, nodes) ?? "stale") : OPTED_OUT;
  }

  function shortfall(pod: Pod): Skip | undefined {
    // Before an install on BPF-LSM, the agents are supposed along with their enforcer.
    if (supposedOn(pod.spec.nodeName) === "bpf") return undefined;
    const gap = gapOf(pod, nodes);
    return gap?.reason === "no-profile" || gap?.reason === "lost-profile" ? undefined : (gap as Skip | undefined);
  }

  /** Then the probe is the very pod that its controller would create. A DaemonSet's is made for its node. */
  const isJudgedAtCreation = (pod: Pod, node: string | undefined): boolean =>
    controllerSettings(nodes.fleet)?.creationOnly === true &&
    nodes.enforcerOf(node) === "apparmor" &&
    controllerOf(pod)?.kind !== "DaemonSet";

  return {
    assumptions: supposed ? [assumption(supposed, pools)] : [],
    standing,
    shortfall,
    caveats: () => caveats(nodes),
    loss: (pod) => (hasLostProfile(pod) ? LOST_PROFILE : undefined),
    probeNodes: () => nodes.appArmorNodes(),
    stuck,
    foresee: (workload, pod) => (stuck(pod) === undefined ? mixedNodesSkip(nodes, workload, pod) : undefined),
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

/** A Binding comes after every webhook of the pod's creation, so it also covers the sidecars that later ones add. */
function landProbe(admitted: Pod, sent: Pod, node: string | undefined): Pod {
  if (admitted.spec.nodeName === undefined) return { ...admitted, spec: { ...admitted.spec, nodeName: node } };
  const containers = admitted.spec.containers.filter(({ name }) =>
    sent.spec.containers.some((own) => own.name === name),
  );
  return { ...admitted, spec: { ...admitted.spec, containers } };
}
