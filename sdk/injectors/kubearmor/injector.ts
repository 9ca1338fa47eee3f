import type { Pod } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL, KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import type { Standing } from "../../model/reasons.ts";
import type { Injector } from "../injector.ts";
import { confinableContainers, isConfined } from "./confinement.ts";
import type { AgentNodes } from "./nodes.ts";

const PART_OF_KUBEARMOR: Standing = {
  reason: "part-of-kubearmor",
  detail: "It is part of KubeArmor, which does not confine itself.",
};

const OPTED_OUT: Standing = {
  reason: "opted-out",
  detail: "Each of its containers names its own AppArmor profile; remove that to have KubeArmor confine it.",
};

/** `assumed` is the enforcer that a preview supposes while no node is labelled. */
export function kubearmorInjector(nodes: AgentNodes, assumed?: "apparmor" | "bpf"): Omit<Injector, "concerns"> {
  const supposed = nodes.labelled ? undefined : assumed;

  function standing(pod: Pod): Standing {
    const { nodeName } = pod.spec;
    if (pod.metadata.labels?.[KUBEARMOR_APP_LABEL] !== undefined) return PART_OF_KUBEARMOR;
    // The webhook acts when a pod is bound to a node, which this one has still to be.
    if (nodeName === undefined) return "current";
    const enforcer = supposed ?? nodes.enforcerOf(nodeName);
    if (isConfined(pod, enforcer)) return "current";
    if (enforcer === "apparmor") return confinableContainers(pod).length > 0 ? "stale" : OPTED_OUT;
    return {
      reason: "no-enforcer",
      detail: `It runs on node ${nodeName}, where KubeArmor has no enforcer; enable AppArmor or BPF-LSM there, or move it.`,
    };
  }

  return {
    assumptions: supposed
      ? [
          `No node is labelled with its enforcer yet, so each is counted as ${supposed === "bpf" ? "BPF-LSM" : "AppArmor"}.`,
        ]
      : [],
    standing,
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
