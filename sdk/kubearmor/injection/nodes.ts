import type { Fleet, FleetListener } from "../../fleet/fleet.ts";
import { conditionOf, controllerOf, isReady } from "../../fleet/pod.ts";
import {
  enforcerState,
  kernelReport,
  kernelWord,
  type KernelReport,
  type KernelWord,
  isEnforcing,
} from "../../model/enforcer.ts";
import type { Controller, Node, Pod } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL } from "../../model/names.ts";
import { PROOF_FAILED_ANNOTATION } from "../../model/verification.ts";
import { excerpt, listSome } from "../../model/wording.ts";
import { agentOf, fitnessOf, isAgent, nodeMeantFor } from "./fitness.ts";
import { NodeIndex } from "./node-index.ts";
import { controllerSettings } from "./path.ts";
import { type AgentReadiness, type Hold, holdingTaint, holdOf, startupTaintOf } from "./startup-taint.ts";

export type AgentState = "up" | "down" | "absent";

interface View {
  /** The agents' pods, by node name. Where a node has two, the Ready one. */
  agents: Map<string | undefined, Pod>;
  /** The agents' pods that wait for room, by the node that they are meant for. */
  unscheduled: Map<string | undefined, Pod>;
  labelled: boolean;
  startupTaints: Set<string>;
  /** The AppArmor nodes that take pods while their agent is not up. */
  lacking: string[];
  failedProof?: string;
  index?: NodeIndex;
}

/** What each node enforces with, whether its agent is up, and what its kernel says of its pods. */
export class AgentNodes {
  readonly fleet: Fleet;
  readonly #agentUids: Set<string>;
  readonly #reports = new WeakMap<Node, KernelReport | undefined>();
  #view?: View;

  constructor(fleet: Fleet) {
    this.fleet = fleet;
    const agents = fleet.all("Pod").filter(isAgent);
    this.#agentUids = new Set(agents.map(({ metadata }) => metadata.uid));
    this.onChange((kind, object) => {
      if (kind === "Pod") this.#agentUids.add(object.metadata.uid);
      this.#view = undefined;
    });
  }

  /** Calls `listener` when a node, an agent or a DaemonSet has changed. */
  onChange(listener: FleetListener): void {
    this.fleet.subscribe((kind, object) => {
      if (kind === "Pod" ? isAgent(object) : kind === "Node" || kind === "DaemonSet") listener(kind, object);
    });
  }

  /** Whether any node has been labelled by a live install. */
  get labelled(): boolean {
    return this.#current().labelled;
  }

  /** Why `verify` last failed on a pool that still has AppArmor nodes. */
  get failedProof(): string | undefined {
    return this.#current().failedProof;
  }

  /** The nodes as the controller sees them. */
  get index(): NodeIndex {
    const view = this.#current();
    if (view.index) return view.index;
    const { pools = [] } = controllerSettings(this.fleet) ?? {};
    view.index = new NodeIndex();
    view.index.startupTaints = view.startupTaints;
    for (const node of this.fleet.all("Node")) {
      const agent = view.agents.get(node.metadata.name) ?? view.unscheduled.get(node.metadata.name);
      view.index.set(node, fitnessOf(node, agent && agentOf(agent), Date.now(), pools));
    }
    return view.index;
  }

  node(name: string | undefined): Node | undefined {
    return this.fleet.node(name);
  }

  /** A node whose agent has yet to name an enforcer counts as AppArmor, which `trouble` then waits for. */
  enforcerOf(name: string | undefined): string | undefined {
    return effectiveEnforcer(this.node(name), this.#current().agents);
  }

  agentOn(name: string | undefined): Pod | undefined {
    return this.#current().agents.get(name);
  }

  /** The DaemonSet of the node's agent. */
  poolOf(name: string | undefined): Controller | undefined {
    return this.#ownerOf(this.agentOn(name));
  }

  agentState(name: string | undefined): AgentState {
    return stateOf(this.node(name), this.agentOn(name));
  }

  /** The node's enforcer, if its agent is up and a policy can block there. */
  enforcingOn(name: string | undefined): "apparmor" | "bpf" | undefined {
    const enforcer = this.enforcerOf(name);
    return isEnforcing(enforcer) && this.agentState(name) === "up" ? enforcer : undefined;
  }

  /** The kernel has no word on a pod that has not started, such as a dry run's. */
  kernelWord({ metadata, spec, status }: Pod): KernelWord {
    const node = this.node(spec.nodeName);
    if (!node || !status?.containerStatuses) return "unreported";
    if (!this.#reports.has(node)) this.#reports.set(node, kernelReport(node));
    return kernelWord(this.#reports.get(node), metadata.uid);
  }

  appArmorNodes(): string[] {
    const isAppArmor = (node: Node): boolean => node.metadata.labels?.[ENFORCER_LABEL] === "apparmor";
    const nodes = this.fleet.all("Node").filter((node) => isReady(node) && isAppArmor(node));
    return nodes.map(({ metadata }) => metadata.name).toArray();
  }

  /** Whether the startup taint keeps workloads off the node. */
  isHeld(node: Node): boolean {
    return holdingTaint(node, this.#current().startupTaints) !== undefined;
  }

  holds(now: number): Hold[] {
    const { agents, unscheduled, startupTaints } = this.#current();
    return [...this.fleet.all("Node")].flatMap((node) => {
      const pod = agents.get(node.metadata.name) ?? unscheduled.get(node.metadata.name);
      return holdOf(node, startupTaints, pod && readinessOf(pod), now) ?? [];
    });
  }

  /** Why a pod with a profile could not be relied on to start now. */
  trouble(): string | undefined {
    const { labelled, lacking, failedProof } = this.#current();
    if (!labelled) return `no node has the label ${ENFORCER_LABEL}, so KubeArmor's webhook confines nothing`;
    if (failedProof !== undefined) return failedProof;
    if (lacking.length === 0) return undefined;
    return `KubeArmor's agent is not Ready on ${lacking.length === 1 ? "node" : "nodes"} ${listSome(lacking)}`;
  }

  #ownerOf(agent: Pod | undefined): Controller | undefined {
    return agent && this.fleet.get("DaemonSet", controllerOf(agent)?.uid ?? "");
  }

  #current(): View {
    if (this.#view) return this.#view;
    const pods = [...this.#agentUids].flatMap((uid) => this.fleet.get("Pod", uid) ?? []);
    const readyLast = pods.sort((a, b) => Number(isReady(a)) - Number(isReady(b)));
    const agents = new Map(readyLast.map((pod) => [pod.spec.nodeName, pod]));
    const nodes = [...this.fleet.all("Node")].filter((node) => effectiveEnforcer(node, agents) !== undefined);
    // No pod goes to a node that is itself down.
    const appArmor = nodes.filter((node) => isReady(node) && effectiveEnforcer(node, agents) === "apparmor");
    const templates = this.fleet
      .all("DaemonSet")
      .filter(isAgent)
      .map(({ spec }) => spec.template);
    const startupTaints = new Set([...pods, ...templates].flatMap((each) => startupTaintOf(each) ?? []));
    const lacking = appArmor.filter(
      (node) => !holdingTaint(node, startupTaints) && stateOf(node, agents.get(node.metadata.name)) !== "up",
    );
    const failure = appArmor
      .map(({ metadata }) => this.#ownerOf(agents.get(metadata.name))?.metadata.annotations?.[PROOF_FAILED_ANNOTATION])
      .find(Boolean);
    return (this.#view = {
      agents,
      unscheduled: new Map(pods.filter(({ spec }) => !spec.nodeName).map((pod) => [nodeMeantFor(pod), pod])),
      labelled: nodes.length > 0,
      startupTaints,
      lacking: lacking.map(({ metadata }) => metadata.name).sort(),
      failedProof: failure && `the proof that a policy blocks has failed (${excerpt(failure, 600)}). ${PROVE_AGAIN}`,
    });
  }
}

const PROVE_AGAIN = "Once that is mended, `pulumi up` or `npx pulumi-kubearmor verify` makes it again";

function readinessOf(pod: Pod): AgentReadiness {
  const since = conditionOf(pod, "Ready")?.lastTransitionTime ?? pod.metadata.creationTimestamp;
  return { isReady: isReady(pod), since: Date.parse(since ?? "") || 0 };
}

function stateOf(node: Node | undefined, agent: Pod | undefined): AgentState {
  if (!agent || !node) return "absent";
  return isReady(agent) && isReady(node) && !enforcerState(node)?.pending ? "up" : "down";
}

/** A pending label counts only while the node has an agent's pod. Without one, it is left from an earlier install. */
function effectiveEnforcer(node: Node | undefined, agents: View["agents"]): string | undefined {
  const state = enforcerState(node);
  if (!state?.pending) return state?.enforcer;
  return agents.has(node?.metadata.name) ? (state.enforcer ?? "apparmor") : undefined;
}
