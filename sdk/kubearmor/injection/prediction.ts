/** Predicts what the built-in controller will do with a new pod, by running its own decision. */
import type { Fleet } from "../../fleet/fleet.ts";
import { isKind, type Workload } from "../../fleet/workload.ts";
import type { NewPod, Pod } from "../../model/kubernetes.ts";
import type { Skip } from "../../model/reasons.ts";
import type { MixedNodes, Volumes } from "./context.ts";
import { decideAtCreation, type Decision } from "./decision.ts";
import type { AgentNodes } from "./nodes.ts";
import { controllerSettings } from "./path.ts";

const WAYS_OUT: Record<MixedNodes, string> = {
  skip: 'set injection.mixedNodes to "steer", or give it a nodeSelector for nodes of one kind',
  steer: "it could not safely be steered, so give it a nodeSelector for nodes of one kind",
};

/** What the built-in controller would make of the pod now; undefined if it does not serve the webhook. */
export function predictOutcome(nodes: AgentNodes, pod: NewPod): Decision["outcome"] | undefined {
  const settings = controllerSettings(nodes.fleet);
  if (!settings) return undefined;
  const context = { ...settings, nodes: nodes.index, volumes: volumesOf(nodes.fleet), now: Date.now() };
  return decideAtCreation(pod, context).outcome;
}

/** Why a restart would leave `pod`, which runs on an AppArmor node, as likely as not without a profile. */
export function mixedNodesSkip(nodes: AgentNodes, workload: Workload, pod: Pod): Skip | undefined {
  const { creationOnly, mixedNodes = "skip" } = controllerSettings(nodes.fleet) ?? {};
  // A DaemonSet's pod is made for one node.
  if (!creationOnly || isKind(workload, "DaemonSet")) return undefined;
  if (predictOutcome(nodes, successorOf(workload, pod)) !== "mixed-nodes") return undefined;
  return {
    reason: "mixed-nodes",
    detail:
      "Only some of the nodes that its pods could go to enforce with AppArmor, and on this version of Kubernetes a " +
      `pod gets its profile before its node is known, so it gets none; ${WAYS_OUT[mixedNodes]}.`,
  };
}

/** The pod that would replace a running one: its template, with what admission and its controller added to that one. */
function successorOf({ template }: Workload, { metadata, spec }: Pod): NewPod {
  const { nodeSelector, tolerations, volumes } = spec;
  const base = template?.spec ?? { ...spec, nodeName: undefined };
  return { metadata, spec: { ...base, nodeSelector, tolerations, volumes } };
}

/** A successor uses the running pod's claims, which are all bound, so no free volume can tie it to a node. */
function volumesOf(fleet: Fleet): Volumes {
  return {
    boundTo: (namespace, claim) => ({
      nodes: fleet.volume(fleet.claim(namespace, claim)?.spec.volumeName)?.spec?.nodeAffinity?.required,
    }),
    anyFreeAndTied: () => false,
  };
}
