/** Whether a Block policy would be enforced on a pod at present. Whatever counts protected workloads asks here. */
import { kernelReport, nodeFault } from "../../model/enforcer.ts";
import type { Controller, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import type { Skip } from "../../model/reasons.ts";
import { listSome } from "../../model/wording.ts";
import { containerStatuses } from "../../fleet/pod.ts";
import { stuckSkip } from "../../restart/plan/stuck.ts";
import { endedLoop, operatorSkip } from "./comparing-operators.ts";
import { carriesProfile, confinableContainers, hasKubeArmorProfile, hasOwnKernel, isConfined } from "./confinement.ts";
import type { AgentNodes } from "./nodes.ts";
import { controllerSettings } from "./path.ts";

/** Why a pod is not protected. A restart mends `no-profile` and `lost-profile`, and none of the others. */
export type Gap = Skip | { reason: "no-profile" | "lost-profile"; detail: string };

export const PART_OF_KUBEARMOR: Skip = {
  reason: "part-of-kubearmor",
  detail: "It is part of KubeArmor, which does not confine itself.",
};

export const OPTED_OUT: Skip = {
  reason: "opted-out",
  detail: "Each of its containers names its own AppArmor profile; remove that to have KubeArmor confine it.",
};

export const LOST_PROFILE =
  "has lost its AppArmor profile, by the kernel's word. An agent unloads each profile that it updates, if it was " +
  "installed by another tool or with agent.unsafeUnloadProfiles";

const DEFAULT_UNTRACKED = "kube-system,kubearmor";

/**
 * Undefined for a protected pod. The pod must have a node. `untracked` is `untrackedNs` of the agents' ConfigMap, which
 * outranks their flag.
 */
export function gapOf(pod: Pod, nodes: AgentNodes, untracked?: string): Gap | undefined {
  if (pod.metadata.labels?.[KUBEARMOR_APP_LABEL] !== undefined) return PART_OF_KUBEARMOR;
  return stuckGap(pod, nodes) ?? nodeGap(pod, nodes) ?? ignoredByAgent(pod, nodes, untracked) ?? profileGap(pod, nodes);
}

export function caveats(nodes: AgentNodes): string[] {
  const silent = nodes.appArmorNodes().filter((name) => !kernelReport(nodes.node(name)));
  if (silent.length === 0) return [];
  return [
    `On ${listSome(silent)} no sidecar reports what the kernel says, so a pod's spec decides whether it counts as ` +
      "confined. An agent that another tool installed may unload profiles: `npx pulumi-kubearmor verify` shows whether this one does.",
  ];
}

export function noEnforcer({ spec: { nodeName } }: Pod, nodes: AgentNodes): Skip {
  const fault = nodeFault(nodes.node(nodeName));
  const wayOut = fault === undefined ? "; enable AppArmor or BPF-LSM there, or move it" : `: ${fault}`;
  return { reason: "no-enforcer", detail: `It runs on node ${nodeName}, where KubeArmor has no enforcer${wayOut}.` };
}

/** A pod can get its profile, and then a node that has just joined and turns out to be of another kind. */
export function whyStuck(pod: Pod, nodes: AgentNodes): string | undefined {
  const { nodeName } = pod.spec;
  const cannotStart =
    pod.status?.phase === "Pending" ||
    containerStatuses(pod).some(({ state }) => state?.waiting?.reason === "CreateContainerError");
  if (!cannotStart || !nodes.node(nodeName) || !carriesProfile(pod)) return undefined;
  const enforcer = nodes.enforcerOf(nodeName);
  // An agent that has yet to label its node may still load it.
  if (enforcer === "apparmor" || (enforcer === undefined && nodes.agentOn(nodeName))) return undefined;
  return `Its pod ${pod.metadata.name} cannot start, as it has an AppArmor profile that node ${nodeName} does not load`;
}

function stuckGap(pod: Pod, nodes: AgentNodes): Skip | undefined {
  const why = whyStuck(pod, nodes);
  return why === undefined ? undefined : stuckSkip(pod, why);
}

function nodeGap(pod: Pod, nodes: AgentNodes): Skip | undefined {
  const { nodeName } = pod.spec;
  switch (nodes.agentState(nodeName)) {
    case "absent":
      return {
        reason: "no-agent",
        detail: `No KubeArmor agent runs on its node ${nodeName}, so nothing applies policies there; install one.`,
      };
    case "down":
      return {
        reason: "agent-down",
        detail: `KubeArmor's agent on its node ${nodeName} is not Ready, so no policy can be relied on there; repair it.`,
      };
    case "up":
      return ["apparmor", "bpf"].includes(nodes.enforcerOf(nodeName) ?? "") ? undefined : noEnforcer(pod, nodes);
  }
}

function ignoredByAgent({ metadata, spec }: Pod, nodes: AgentNodes, untracked?: string): Skip | undefined {
  const { namespace = "", labels = {}, annotations = {} } = metadata;
  const gap = untrackedGap(namespace, nodes.poolOf(spec.nodeName), untracked);
  if (gap) return gap;
  const mode = annotations["kubearmor-policy"];
  if (mode === "audited" || mode === "disabled") {
    return {
      reason: "not-enforced",
      detail: `Its pods are annotated kubearmor-policy: ${mode}, so no policy blocks anything in them; remove that.`,
    };
  }
  if (hasOwnKernel(spec)) {
    const detail = `Its runtime class ${spec.runtimeClassName} has a kernel of its own, into which the agent cannot see.`;
    return { reason: "not-enforced", detail };
  }
  if (labels["io.cilium/app"] === undefined) return undefined;
  return { reason: "not-enforced", detail: "The agent only audits pods that have the label io.cilium/app." };
}

/** The agent only audits kube-system, whatever it is told. */
export function untrackedGap(namespace: string, pool: Controller | undefined, configured?: string): Skip | undefined {
  const flag = pool?.spec.template.spec.containers
    .flatMap((container) => (container as { args?: string[] }).args ?? [])
    .findLast((argument) => /^--?untrackedNs=/.test(argument));
  const list = configured ?? flag?.slice(flag.indexOf("=") + 1) ?? DEFAULT_UNTRACKED;
  const always = namespace === "kube-system";
  if (!always && !list.split(",").some((name) => name.trim() === namespace)) return undefined;
  const wayOut = always ? "" : "; take it out of untrackedNamespaces";
  return { reason: "untracked", detail: `The agent enforces no policy in the namespace ${namespace}${wayOut}.` };
}

/** Upstream's controller spares no operator. Before the first install no node is labelled, and ours will serve. */
export function leftToOperator({ metadata }: Pod, nodes: AgentNodes): Skip | undefined {
  const skip = operatorSkip(metadata);
  return skip && (endedLoop(metadata) || !nodes.labelled || controllerSettings(nodes.fleet)) ? skip : undefined;
}

function profileGap(pod: Pod, nodes: AgentNodes): Gap | undefined {
  if (nodes.enforcerOf(pod.spec.nodeName) === "bpf") return undefined;
  const { name } = pod.metadata;
  if (confinableContainers(pod).length === 0) return OPTED_OUT;
  if (!isConfined(pod, "apparmor")) {
    const detail = `Its pod ${name} started without KubeArmor's AppArmor profile, which only a new pod can get; restart it.`;
    return leftToOperator(pod, nodes) ?? { reason: "no-profile", detail };
  }
  if (nodes.kernelWord(pod) === "lost") {
    return { reason: "lost-profile", detail: `Its pod ${name} ${LOST_PROFILE}; see to that, then restart it.` };
  }
  const others = pod.spec.containers.filter((container) => !hasKubeArmorProfile(pod, container));
  if (others.length === 0) return undefined;
  return {
    reason: "partly-confined",
    detail:
      `Only some of its containers have KubeArmor's profile: it is outranked by their own in ` +
      `${listSome(others.map((container) => container.name))}. Remove that, and restart it.`,
  };
}
