import { AGENT_APP, ENFORCER_PENDING } from "../../model/installation.ts";
import type { KubeObject, Node } from "../../model/kubernetes.ts";
import { ENFORCER_LABEL, KUBEARMOR_APP_LABEL } from "../../model/names.ts";
import { listSome } from "../../model/wording.ts";
import type { Fleet } from "../../plan/fleet.ts";
import { isReady } from "../../plan/pod.ts";

const labelOf = (node: Node | undefined): string | undefined => node?.metadata.labels?.[ENFORCER_LABEL];
const isAgent = (pod: KubeObject): boolean => pod.metadata.labels?.[KUBEARMOR_APP_LABEL] === AGENT_APP;

/** What each node enforces with, and whether its agent is there to load a profile. */
export class AgentNodes {
  private readonly fleet: Fleet;
  private readonly agentUids: Set<string>;
  private view?: { withAgent: Set<string | undefined>; labelled: boolean; lacking: string[] };

  constructor(fleet: Fleet) {
    this.fleet = fleet;
    const agents = fleet.all("Pod").filter(isAgent);
    this.agentUids = new Set(agents.map(({ metadata }) => metadata.uid));
    fleet.subscribe((kind, object) => {
      const agent = kind === "Pod" && isAgent(object);
      if (agent) this.agentUids.add(object.metadata.uid);
      if (agent || kind === "Node") this.view = undefined;
    });
  }

  /** Whether any node has been labelled by a live install. */
  get labelled(): boolean {
    return this.current().labelled;
  }

  /** A node whose agent is between two lives counts as AppArmor, which `trouble` then waits for. */
  enforcerOf(name: string | undefined): string | undefined {
    const label = labelOf(this.fleet.node(name));
    if (label !== ENFORCER_PENDING) return label;
    return this.current().withAgent.has(name) ? "apparmor" : undefined;
  }

  appArmorNodes(): string[] {
    const nodes = this.fleet.all("Node").filter((node) => isReady(node) && labelOf(node) === "apparmor");
    return [...nodes.map(({ metadata }) => metadata.name)];
  }

  trouble(): string | undefined {
    const { labelled, lacking } = this.current();
    if (!labelled) return `no node has the label ${ENFORCER_LABEL}, so KubeArmor's webhook confines nothing`;
    if (lacking.length === 0) return undefined;
    return `KubeArmor's agent is not Ready on ${lacking.length === 1 ? "node" : "nodes"} ${listSome(lacking)}`;
  }

  private current(): NonNullable<AgentNodes["view"]> {
    if (this.view) return this.view;
    const agents = [...this.agentUids].flatMap((uid) => this.fleet.get("Pod", uid) ?? []);
    const withAgent = new Set(agents.map(({ spec }) => spec.nodeName));
    const served = new Set(agents.filter(isReady).map(({ spec }) => spec.nodeName));
    const nodes = [...this.fleet.all("Node")].filter((node) =>
      labelOf(node) === ENFORCER_PENDING ? withAgent.has(node.metadata.name) : labelOf(node) !== undefined,
    );
    const lacks = (node: Node): boolean =>
      labelOf(node) === ENFORCER_PENDING || (labelOf(node) === "apparmor" && !served.has(node.metadata.name));
    // No pod goes to a node that is itself down.
    const lacking = nodes.filter((node) => isReady(node) && lacks(node)).map(({ metadata }) => metadata.name);
    return (this.view = { withAgent, labelled: nodes.length > 0, lacking: lacking.sort() });
  }
}
