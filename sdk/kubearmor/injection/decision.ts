/** What a pod gets when it is created, and when it is bound. It is pure, so that a plan can predict the controller. */
import type { Labels, NewPod, PodSpec } from "../../model/kubernetes.ts";
import { APPARMOR_ANNOTATION_PREFIX, KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import type { Exclusion } from "./affinity.ts";
import { endedLoop, hasComparingOperator } from "./comparing-operators.ts";
import { confinableContainers, hasOwnKernel, ownProfile, peerInitContainers } from "./confinement.ts";
import type { MixedNodes, DecisionContext } from "./context.ts";
import { type Fitness, takesProfiles } from "./fitness.ts";
import { place } from "./placement.ts";
import { profileNamer } from "./profile-name.ts";

export const MIXED_NODES = ["skip", "steer"] as const satisfies MixedNodes[];
export type { MixedNodes };

/** Why a pod gets no profile. docs/controller.md explains each. */
export type Omission =
  | "left-alone"
  | "own-profile"
  | "operator-recreates"
  | "unnamed"
  | "too-large"
  | "no-apparmor"
  | "mixed-nodes"
  | "agents-down"
  | "binding-refused";

/** `profiles` holds a profile's name for each container that lacks one. */
export type Decision = { outcome: "injected"; profiles: Labels; exclusion?: Exclusion } | { outcome: Omission };

/**
 * The API server refuses a pod whose annotations pass 256 KiB. The last 8 are left for our note on its affinity, and
 * for those that the network plugin must add before the pod can start.
 */
const MOST_ANNOTATION_BYTES = 248 * 1024;

export function decideAtCreation(pod: NewPod, context: DecisionContext): Decision {
  if (pod.spec.nodeName) return decideOnNode(pod, pod.spec.nodeName, context);
  const decision = profilesFor(pod, context);
  if (decision.outcome !== "injected") return decision;
  const exclusion = place(pod, context);
  return typeof exclusion === "string" ? { outcome: exclusion } : { ...decision, exclusion };
}

/** For a pod whose node is known: one that is created with a `nodeName`, or is being bound. */
export function decideOnNode(pod: NewPod, node: string, context: DecisionContext): Decision {
  const omission = omissionOn(context.nodes.get(node)?.fitness);
  return omission ? { outcome: omission } : profilesFor(pod, context);
}

export function omissionOn(fitness: Fitness | undefined): Omission | undefined {
  if (fitness && takesProfiles({ fitness })) return undefined;
  return fitness === "down" ? "agents-down" : "no-apparmor";
}

function profilesFor(pod: NewPod, { loops, now }: DecisionContext): Decision {
  if (isLeftAlone(pod)) return { outcome: "left-alone" };
  const wanted = [...confinableContainers(pod), ...peerInitContainers(pod)];
  const lacking = wanted.filter((container) => ownProfile(pod, container) === undefined);
  if (lacking.length === 0) return { outcome: "own-profile" };
  const { metadata } = pod;
  if (hasComparingOperator(metadata) || endedLoop(metadata) || loops?.verdictOn(metadata)) {
    return { outcome: "operator-recreates" };
  }
  const nameOf = profileNamer(pod, now);
  const profiles: Labels = {};
  for (const container of lacking) {
    const name = nameOf(container);
    if (name === undefined) return { outcome: "unnamed" };
    profiles[container.name] = name;
  }
  const bytes = annotationBytes({ ...metadata.annotations, ...profileAnnotations(profiles) });
  return bytes > MOST_ANNOTATION_BYTES ? { outcome: "too-large" } : { outcome: "injected", profiles };
}

export function profileAnnotations(profiles: Labels): Labels {
  return Object.fromEntries(
    Object.entries(profiles).map(([container, name]) => [APPARMOR_ANNOTATION_PREFIX + container, `localhost/${name}`]),
  );
}

const annotationBytes = (annotations: Labels): number =>
  Object.entries(annotations).reduce((sum, [key, value]) => sum + Buffer.byteLength(key) + Buffer.byteLength(value), 0);

/** A mirror pod only shows a static pod, which runs as its file on the node says. */
export const isMirror = ({ metadata: { annotations = {} } }: NewPod): boolean =>
  "kubernetes.io/config.mirror" in annotations;

function isLeftAlone(pod: NewPod): boolean {
  const { labels = {} } = pod.metadata;
  return KUBEARMOR_APP_LABEL in labels || isMirror(pod) || runsElsewhere(pod.spec, labels);
}

/** Whether the pod runs on something other than a node's own Linux kernel. */
function runsElsewhere(spec: PodSpec, labels: Labels): boolean {
  const { os, nodeSelector = {}, schedulerName, tolerations = [] } = spec;
  return [
    (os?.name ?? nodeSelector["kubernetes.io/os"]) === "windows",
    schedulerName === "fargate-scheduler" || "eks.amazonaws.com/fargate-profile" in labels,
    tolerations.some(({ key }) => key === "virtual-kubelet.io/provider"),
    hasOwnKernel(spec),
  ].includes(true);
}
