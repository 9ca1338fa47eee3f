/** The controller's own decision, asked of the pod that would replace a running one. */
import type { Pod } from "../../model/kubernetes.ts";
import type { Skip } from "../../model/reasons.ts";
import type { Fleet } from "../../plan/fleet.ts";
import type { Workload } from "../../plan/workload.ts";
import { decideAtCreation, type MixedNodes, type NewPod, type Volumes } from "./decision.ts";
import type { AgentNodes } from "./nodes.ts";
import { creationOnly } from "./path.ts";

const WAYS_OUT: Record<MixedNodes, string> = {
  skip: 'set injection.mixedNodes to "steer", or give it a nodeSelector for nodes of one kind',
  steer: "it could not safely be steered, so give it a nodeSelector for nodes of one kind",
};

/** Why a restart would leave `pod`, which runs on an AppArmor node, as likely as not without a profile. */
export function mixedNodesSkip(nodes: AgentNodes, workload: Workload, pod: Pod): Skip | undefined {
  const { fleet } = nodes;
  const mixedNodes = creationOnly(fleet);
  // A DaemonSet's pod is made for one node.
  if (!mixedNodes || workload.kind === "DaemonSet") return undefined;
  const surroundings = { nodes: nodes.index, volumes: volumesOf(fleet), mixedNodes, now: Date.now() };
  if (decideAtCreation(successorOf(workload, pod), surroundings).outcome !== "mixed-nodes") return undefined;
  return {
    reason: "mixed-nodes",
    detail:
      "Only some of the nodes that its pods could go to enforce with AppArmor, and on this version of Kubernetes a " +
      `pod gets its profile before its node is known, so it gets none; ${WAYS_OUT[mixedNodes]}.`,
  };
}

/** The running pod shows what admission and its controller add to the template. */
function successorOf({ template }: Workload, { metadata, spec }: Pod): NewPod {
  const { nodeSelector, tolerations, volumes } = spec;
  const base = template?.spec ?? { ...spec, nodeName: undefined };
  return { metadata, spec: { ...base, nodeSelector, tolerations, volumes } };
}

/** A running pod's claims are all bound. */
function volumesOf(fleet: Fleet): Volumes {
  return {
    boundTo: (namespace, claim) => ({
      nodes: fleet.volume(fleet.claim(namespace, claim)?.spec.volumeName)?.spec?.nodeAffinity?.required,
    }),
    anyFreeAndTied: () => false,
  };
}
