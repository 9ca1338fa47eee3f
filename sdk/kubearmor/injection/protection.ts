/**
 * The one verdict on whether a pod is protected: whether a Block policy would be enforced on it now. Restarts, coverage,
 * status, `verify`, and a policy's impact, trial and rollout all take their answers from `gapsOf`.
 */
import { containerStatuses } from "../../fleet/pod.ts";
import { enforcerState, isEnforcing, kernelReport, nodeFault } from "../../model/enforcer.ts";
import type { Controller, Pod } from "../../model/kubernetes.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { listSome } from "../../model/wording.ts";
import { stuckSkip } from "../../restart/plan/stuck.ts";
import { flagOf, itemsOf } from "../agents.ts";
import type { Receipts } from "../receipts.ts";
import { endedLoop, whyLeftToOperator } from "./comparing-operators.ts";
import { carriesProfile, confinableContainers, hasKubeArmorProfile, hasOwnKernel } from "./confinement.ts";
import type { AgentNodes } from "./nodes.ts";
import { controllerSettings } from "./path.ts";

/** In the order in which they are reported. docs/coverage.md explains each. */
export const GAP_REASONS = [
  "part-of-kubearmor",
  "stuck-profile",
  "no-agent",
  "agent-down",
  "no-enforcer",
  "untracked",
  "not-enforced",
  "opted-out",
  "operator-recreates",
  "no-profile",
  "lost-profile",
  "partly-confined",
] as const;
export type GapReason = (typeof GAP_REASONS)[number];

/** One reason why a pod is not protected. `detail` gives the cause and the way out. */
export interface Gap<Reason = GapReason> {
  reason: Reason;
  detail: string;
}

export interface GapOptions {
  /** `untrackedNs` of the agents' ConfigMap, which outranks their flag. */
  untracked?: string;
  /** Judges the pod as if its node had an agent that is up, with this enforcer. */
  assumed?: string;
}

export const LOST_PROFILE =
  "has lost its AppArmor profile, by the kernel's word. An agent unloads each profile that it updates, if it was " +
  "installed by another tool or with agent.unsafeUnloadProfiles";

/** Every reason why the pod is not protected, in the order of `GAP_REASONS`. A protected pod has none. */
export function gapsOf(pod: Pod, nodes: AgentNodes, { untracked, assumed }: GapOptions = {}): Gap[] {
  const { namespace = "", labels } = pod.metadata;
  const enforcer = assumed ?? nodes.enforcerOf(pod.spec.nodeName);
  const stuck = assumed === "apparmor" ? undefined : whyStuck(pod, nodes);
  const gaps = [
    labels?.[KUBEARMOR_APP_LABEL] !== undefined && PART_OF_KUBEARMOR,
    stuck !== undefined && ({ ...stuckSkip(pod, stuck), reason: "stuck-profile" } as const),
    !assumed && agentGap(pod, nodes),
    !isEnforcing(enforcer) && enforcerGap(pod, nodes),
    untrackedGap(namespace, nodes.poolOf(pod.spec.nodeName), untracked),
    ignoredByAgent(pod),
    enforcer === "apparmor" && profileGap(pod, nodes),
  ];
  return gaps.filter((gap) => typeof gap === "object");
}

export const hasGap = (gaps: readonly Gap<string>[], ...reasons: GapReason[]): boolean =>
  gaps.some(({ reason }) => reasons.includes(reason as GapReason));

/** The gaps that are left once its node's agent is up. */
export function gapsWithAgent(pod: Pod, nodes: AgentNodes, { untracked }: GapOptions = {}): Gap[] {
  const { nodeName } = pod.spec;
  // A node's label names its last enforcer for as long as its agent is away.
  const assumed = enforcerState(nodes.node(nodeName))?.enforcer ?? nodes.enforcerOf(nodeName);
  return gapsOf(pod, nodes, { untracked, assumed });
}

const isOverdue = (node: string, receipts: Receipts): boolean => receipts.writesReceipts(node) && !receipts.of(node);

/** A sidecar whose writes are refused leaves its last report on the Node, so only its receipt shows that it is heard. */
export function reportsKernel(node: string, nodes: AgentNodes, receipts: Receipts): boolean {
  return kernelReport(nodes.node(node)) !== undefined && !isOverdue(node, receipts);
}

/** What cannot be checked, and so weakens a verdict. */
export function caveatsOf(nodes: AgentNodes, receipts: Receipts): string[] {
  const silent = nodes.appArmorNodes().filter((name) => !reportsKernel(name, nodes, receipts));
  const overdue = silent.filter((name) => isOverdue(name, receipts));
  const foreign = silent.filter((name) => !isOverdue(name, receipts));
  const effect = "so a pod's spec decides whether it counts as confined";
  const caveats = [
    overdue.length > 0 &&
      `On ${listSome(overdue)} the agent's sidecar has not lately reported what the kernel says, ${effect}. ` +
        "The log of its container, `labeller`, says why.",
    foreign.length > 0 &&
      `On ${listSome(foreign)} no sidecar reports what the kernel says, ${effect}. An agent that another tool ` +
        "installed may unload profiles: `npx pulumi-kubearmor verify` shows whether this one does.",
  ];
  return caveats.filter((caveat) => caveat !== false);
}

const PART_OF_KUBEARMOR: Gap = {
  reason: "part-of-kubearmor",
  detail: "It is part of KubeArmor, which does not confine itself.",
};

/** A pod can get its profile, and then go to a new node that turns out not to have AppArmor. It never starts there. */
export function whyStuck(pod: Pod, nodes: AgentNodes): string | undefined {
  const { nodeName } = pod.spec;
  const enforcer = nodes.enforcerOf(nodeName);
  // An agent that has yet to label its node may still load the profile.
  if (enforcer === "apparmor" || (enforcer === undefined && nodes.agentOn(nodeName))) return undefined;
  const cannotStart =
    pod.status?.phase === "Pending" ||
    containerStatuses(pod).some(({ state }) => state?.waiting?.reason === "CreateContainerError");
  if (!cannotStart || !nodes.node(nodeName) || !carriesProfile(pod)) return undefined;
  return `Its pod ${pod.metadata.name} cannot start, as it has an AppArmor profile that node ${nodeName} does not load`;
}

function agentGap({ spec: { nodeName } }: Pod, nodes: AgentNodes): Gap | undefined {
  const state = nodes.agentState(nodeName);
  if (state === "absent") {
    const detail = `No KubeArmor agent runs on its node ${nodeName}, so nothing applies policies there; install one.`;
    return { reason: "no-agent", detail };
  }
  if (state === "up") return undefined;
  const detail = `KubeArmor's agent on its node ${nodeName} is not Ready, so no policy can be relied on there; repair it.`;
  return { reason: "agent-down", detail };
}

function enforcerGap({ spec: { nodeName } }: Pod, nodes: AgentNodes): Gap {
  const fault = nodeFault(nodes.node(nodeName));
  const wayOut = fault === undefined ? "; enable AppArmor or BPF-LSM there, or move it" : `: ${fault}`;
  return { reason: "no-enforcer", detail: `It runs on node ${nodeName}, where KubeArmor has no enforcer${wayOut}.` };
}

const UNTRACKED_BY_DEFAULT = ["kube-system", "kubearmor"];
/** A run asks for a verdict on each pod many times over, so the flags of each DaemonSet are parsed once. */
const untrackedByPool = new WeakMap<Controller, string[]>();

function untrackedBy(pool: Controller | undefined): string[] {
  if (pool && !untrackedByPool.has(pool)) {
    const flag = flagOf({ args: pool.spec.template.spec.containers.flatMap(({ args = [] }) => args) }, "untrackedNs");
    untrackedByPool.set(pool, flag === undefined ? UNTRACKED_BY_DEFAULT : itemsOf(flag));
  }
  return (pool && untrackedByPool.get(pool)) ?? UNTRACKED_BY_DEFAULT;
}

/** The part of the verdict that holds for a whole namespace. The agent only audits kube-system, whatever it is told. */
export function untrackedGap(namespace: string, pool?: Controller, configured?: string): Gap<"untracked"> | undefined {
  const always = namespace === "kube-system";
  if (!always && !(configured === undefined ? untrackedBy(pool) : itemsOf(configured)).includes(namespace))
    return undefined;
  const wayOut = always ? "" : "; take it out of untrackedNamespaces";
  return { reason: "untracked", detail: `The agent enforces no policy in the namespace ${namespace}${wayOut}.` };
}

export function ignoredByAgent({ metadata: { labels, annotations }, spec }: Pod): Gap | undefined {
  const gap = (detail: string): Gap => ({ reason: "not-enforced", detail });
  const mode = annotations?.["kubearmor-policy"];
  if (mode === "audited" || mode === "disabled") {
    return gap(`Its pods are annotated kubearmor-policy: ${mode}, so no policy blocks anything in them; remove that.`);
  }
  if (hasOwnKernel(spec)) {
    return gap(`Its runtime class ${spec.runtimeClassName} has a kernel of its own, into which the agent cannot see.`);
  }
  return labels?.["io.cilium/app"] === undefined
    ? undefined
    : gap("The agent only audits pods that have the label io.cilium/app.");
}

function profileGap(pod: Pod, nodes: AgentNodes): Gap | undefined {
  const confinable = confinableContainers(pod);
  if (confinable.length === 0) {
    const detail = "Each of its containers names its own AppArmor profile; remove that to have KubeArmor confine it.";
    return { reason: "opted-out", detail };
  }
  if (!confinable.every((container) => hasKubeArmorProfile(pod, container))) return missingProfile(pod, nodes);
  if (nodes.kernelWord(pod) === "lost") {
    return {
      reason: "lost-profile",
      detail: `Its pod ${pod.metadata.name} ${LOST_PROFILE}; see to that, then restart it.`,
    };
  }
  if (confinable.length === pod.spec.containers.length) return undefined;
  const others = listSome(pod.spec.containers.filter((each) => !confinable.includes(each)).map(({ name }) => name));
  const detail = `Only some of its containers have KubeArmor's profile: it is outranked by their own in ${others}. Remove that, and restart it.`;
  return { reason: "partly-confined", detail };
}

/** Only the built-in controller leaves an operator's pods alone. It is also the one that a first install will bring. */
function missingProfile({ metadata }: Pod, nodes: AgentNodes): Gap {
  const why = whyLeftToOperator(metadata);
  if (why && (endedLoop(metadata) || !nodes.labelled || controllerSettings(nodes.fleet))) {
    return { reason: "operator-recreates", detail: why };
  }
  const detail = `Its pod ${metadata.name} started without KubeArmor's AppArmor profile, which only a new pod can get; restart it.`;
  return { reason: "no-profile", detail };
}
