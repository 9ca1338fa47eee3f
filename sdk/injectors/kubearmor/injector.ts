import type { Pod } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL, KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import type { Skip, Standing } from "../../model/reasons.ts";
import type { Injector } from "../injector.ts";
import { confinableContainers, isConfined } from "./confinement.ts";
import type { AgentNodes } from "./nodes.ts";
import { gapOf, LOST_PROFILE, noEnforcer, OPTED_OUT, PART_OF_KUBEARMOR } from "./protection.ts";

/** `assumed` is the enforcer that a preview supposes while no node is labelled. */
export function kubearmorInjector(nodes: AgentNodes, assumed?: "apparmor" | "bpf"): Omit<Injector, "concerns"> {
  const supposed = nodes.labelled ? undefined : assumed;

  const hasLostProfile = (pod: Pod): boolean =>
    nodes.kernelWord(pod) === "lost" &&
    nodes.enforcerOf(pod.spec.nodeName) === "apparmor" &&
    isConfined(pod, "apparmor");

  function standing(pod: Pod): Standing {
    const { nodeName } = pod.spec;
    if (pod.metadata.labels?.[KUBEARMOR_APP_LABEL] !== undefined) return PART_OF_KUBEARMOR;
    // The webhook acts when a pod is bound to a node, which this one has still to be.
    if (nodeName === undefined) return "current";
    const enforcer = supposed ?? nodes.enforcerOf(nodeName);
    if (isConfined(pod, enforcer)) return hasLostProfile(pod) ? "stale" : "current";
    if (enforcer === "apparmor") return confinableContainers(pod).length > 0 ? "stale" : OPTED_OUT;
    return noEnforcer(pod, nodes);
  }

  function shortfall(pod: Pod): Skip | undefined {
    // Before an install on BPF-LSM, the agents are supposed along with their enforcer.
    if (supposed === "bpf") return undefined;
    const gap = gapOf(pod, nodes);
    return gap?.reason === "no-profile" || gap?.reason === "lost-profile" ? undefined : (gap as Skip | undefined);
  }

  return {
    assumptions: supposed
      ? [
          `No node is labelled with its enforcer yet, so each is counted as ${supposed === "bpf" ? "BPF-LSM" : "AppArmor"}.`,
        ]
      : [],
    standing,
    shortfall,
    loss: (pod) => (hasLostProfile(pod) ? LOST_PROFILE : undefined),
    probeNodes: () => nodes.appArmorNodes(),
    aimProbe,
    nodeSelector: { [ENFORCER_LABEL]: "apparmor" },
    trouble: () => nodes.trouble(),
  };
}

/**
 * The webhook leaves a pod without a node alone. Given a node, it makes a container that has its own profile invalid,
 * which a scheduled pod never meets, so such containers are left out.
 */
export function aimProbe(pod: Pod, nodeName: string | undefined): Pod {
  const plain = pod.spec.containers.filter(({ securityContext }) => !securityContext?.appArmorProfile);
  // A gated pod may not have a node.
  const { schedulingGates, ...spec } = pod.spec as Pod["spec"] & { schedulingGates?: unknown };
  return { ...pod, spec: { ...spec, nodeName, containers: plain.length > 0 ? plain : spec.containers } };
}
