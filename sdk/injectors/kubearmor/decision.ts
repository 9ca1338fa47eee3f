/** What a pod gets when it is created, and when it is bound. Pure: the controller acts on it, and plans foresee it. */
import type { Labels, NodeSelector, PodSpec } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { isPending, type Shunning, shunningOf } from "./affinity.ts";
import { confinableContainers, hasOwnKernel, ownProfile } from "./confinement.ts";
import type { Fitness } from "./fitness.ts";
import type { NodeGroup, NodeIndex } from "./node-index.ts";
import { type NewMetadata, profileNameFor } from "./profile-name.ts";
import { type Reach, reachOf } from "./reach.ts";

export const MIXED_NODES = ["skip", "steer"] as const;
export type MixedNodes = (typeof MIXED_NODES)[number];

export interface NewPod {
  metadata: NewMetadata;
  spec: PodSpec;
}

export interface Volumes {
  /** The claim's PersistentVolume, if it has one yet. */
  boundTo(namespace: string, claim: string): { nodes?: NodeSelector } | undefined;
  /** Whether any volume that is tied to nodes is waiting for a claim. */
  anyFreeAndTied(): boolean;
}

/** All that a decision takes from the cluster. */
export interface Surroundings {
  nodes: NodeIndex;
  volumes: Volumes;
  mixedNodes: MixedNodes;
  now: number;
}

/** Why a pod gets no profile. docs/controller.md explains each. */
export const OMISSIONS = [
  "left-alone",
  "own-profile",
  "unnamed",
  "no-apparmor",
  "mixed-nodes",
  "agents-down",
  "binding-refused",
] as const;
export type Omission = (typeof OMISSIONS)[number];

/** `profiles` holds a profile's name for each container that lacks one. */
export type Decision = { outcome: "injected"; profiles: Labels; shunning?: Shunning } | { outcome: Omission };

/** With so many nodes to choose from, a pod that must keep apart from others is taken to find one. */
const PLENTY_OF_NODES = 10;

export function decideAtCreation(pod: NewPod, surroundings: Surroundings): Decision {
  if (pod.spec.nodeName) return decideOnNode(pod, pod.spec.nodeName, surroundings);
  const decision = profilesFor(pod, surroundings.now);
  if (decision.outcome !== "injected") return decision;
  const shunning = place(pod, surroundings);
  return typeof shunning === "string" ? { outcome: shunning } : { ...decision, shunning };
}

/** For a pod whose node is known: one that is created with a `nodeName`, or is being bound. */
export function decideOnNode(pod: NewPod, node: string, { nodes, now }: Surroundings): Decision {
  const omission = omissionOn(nodes.get(node)?.fitness);
  return omission ? { outcome: omission } : profilesFor(pod, now);
}

export function omissionOn(fitness: Fitness | undefined): Omission | undefined {
  if (fitness === "loads") return undefined;
  return fitness === "down" ? "agents-down" : "no-apparmor";
}

function profilesFor(pod: NewPod, now: number): Decision {
  if (isLeftAlone(pod)) return { outcome: "left-alone" };
  const lacking = confinableContainers(pod).filter((container) => ownProfile(pod, container) === undefined);
  if (lacking.length === 0) return { outcome: "own-profile" };
  const profiles: Labels = {};
  for (const container of lacking) {
    const name = profileNameFor(pod.metadata, container, now);
    if (name === undefined) return { outcome: "unnamed" };
    profiles[container.name] = name;
  }
  return { outcome: "injected", profiles };
}

function isLeftAlone({ metadata: { labels = {}, annotations = {} }, spec }: NewPod): boolean {
  return KUBEARMOR_APP_LABEL in labels || "kubernetes.io/config.mirror" in annotations || runsElsewhere(spec, labels);
}

/** Not on a node's own Linux kernel. */
function runsElsewhere(spec: PodSpec, labels: Labels): boolean {
  const { os, nodeSelector = {}, schedulerName, tolerations = [] } = spec;
  return [
    (os?.name ?? nodeSelector["kubernetes.io/os"]) === "windows",
    schedulerName === "fargate-scheduler" || "eks.amazonaws.com/fargate-profile" in labels,
    tolerations.some(({ key }) => key === "virtual-kubelet.io/provider"),
    hasOwnKernel(spec),
  ].includes(true);
}

const count = (groups: NodeGroup[], fitness: Fitness): number =>
  groups.reduce((sum, group) => sum + (group.fitness === fitness ? group.size : 0), 0);

/** The affinity that makes a profile safe, or why none does. */
function place(pod: NewPod, { nodes, volumes, mixedNodes }: Surroundings): Shunning | Omission {
  const claims = claimsOf(pod, volumes);
  const reach = reachOf(pod.spec, nodes, claims.ties);
  // With every node closed, the pod is waiting for one of them, or for a new one like them.
  const judged = reach.open.some(({ fitness }) => fitness !== "joining") ? reach.open : reach.closed;
  const [loads, down, other] = [count(judged, "loads"), count(judged, "down"), count(judged, "other")];
  if (loads + down === 0) return "no-apparmor";
  // With most agents down, the few nodes that are left could not hold every pod.
  if (down > loads) return "agents-down";
  const omission = other > 0 ? "mixed-nodes" : "agents-down";
  if (other > 0 && mixedNodes === "skip") return omission;
  const needed = claims.mayBeTied ? Infinity : nodesNeeded(pod.spec, other > 0);
  if (down + other > 0 && loads < needed) return omission;
  return shun(pod, reach, judged) ?? omission;
}

/** A closed node whose agent is down is mostly dead, or on its way out, so it is shunned only if it was judged by. */
function shun({ metadata, spec }: NewPod, { open, closed }: Reach, judged: NodeGroup[]): Shunning | undefined {
  const all = [...open, ...closed];
  const unfit = [
    ...judged.filter(({ fitness }) => fitness === "down"),
    ...all.filter(({ fitness }) => fitness === "other"),
  ];
  // A kubelet that restarts fails each pod whose affinity its node no longer meets, and a node may come back from a
  // reboot labelled as pending. So that label is shunned only at need, and never by a pod that nothing would replace.
  const isReplaced = metadata.ownerReferences?.some(({ controller }) => controller) ?? false;
  return shunningOf(unfit, all, isReplaced && (isGated(spec) || unfit.some(isPending)));
}

const isGated = ({ schedulingGates = [] }: PodSpec): boolean => schedulingGates.length > 0;

/** It follows other pods, or spreads over domains that would still count once it could no longer go to them. */
function needsEveryNode({ affinity, topologySpreadConstraints = [] }: PodSpec): boolean {
  return (
    Boolean(affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.length) ||
    topologySpreadConstraints.some(
      ({ whenUnsatisfiable, minDomains = 1, nodeAffinityPolicy }) =>
        whenUnsatisfiable === "DoNotSchedule" && (minDomains > 1 || nodeAffinityPolicy === "Ignore"),
    )
  );
}

/** How many nodes must be left to a pod for it to be kept off the others. It may need the very ones that it loses. */
function nodesNeeded(spec: PodSpec, steered: boolean): number {
  if (needsEveryNode(spec)) return Infinity;
  // Whoever lifts a gate may first narrow the pod to a pool of their choice.
  if (isGated(spec)) return steered ? Infinity : PLENTY_OF_NODES;
  const keepsApart =
    Boolean(spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.length) ||
    spec.containers.some(({ ports }) => ports?.some(({ hostPort }) => hostPort ?? spec.hostNetwork));
  return keepsApart ? PLENTY_OF_NODES : 1;
}

/** The nodes that its volumes tie it to, and whether a claim that has no volume yet could tie it further. */
function claimsOf({ metadata, spec }: NewPod, volumes: Volumes): { ties: NodeSelector[]; mayBeTied: boolean } {
  const bound = (spec.volumes ?? [])
    .filter(({ persistentVolumeClaim, ephemeral }) => persistentVolumeClaim ?? ephemeral)
    .map(({ persistentVolumeClaim: claim }) => claim && volumes.boundTo(metadata.namespace ?? "", claim.claimName));
  return {
    ties: bound.flatMap((volume) => volume?.nodes ?? []),
    mayBeTied: bound.includes(undefined) && volumes.anyFreeAndTied(),
  };
}
