/** A change of host and network policies, set against the cluster's other policies and its nodes. */
import type { AgentConfig } from "../../../kubearmor/agent-config.ts";
import type { AgentNodes } from "../../../kubearmor/injection/nodes.ts";
import { cached } from "../../../model/cached.ts";
import { isEnforcing } from "../../../model/enforcer.ts";
import { workloadKey } from "../../../model/glob.ts";
import type { Node } from "../../../model/kubernetes.ts";
import type { PolicyObject, PolicySpec } from "../../../model/security-policy/flatten.ts";
import { appliesToNode } from "../../../model/security-policy/selects.ts";
import { type Restriction, restrictionOf } from "../../trial/restriction.ts";
import { namedRules, type PolicyChange } from "../change.ts";
import { isForNodes } from "../kinds.ts";
import { isSame } from "../rename.ts";
import type { Scope } from "../scope.ts";
import { type Packet, ruleFor, subjectOf, type TrafficRule, trafficOf } from "./traffic.ts";

/** A node is named like a workload, in reports and in `accept`. */
export const nodeKey = (name: string): string => workloadKey({ namespace: "cluster", kind: "Node", name });

/** A network policy that selects pods holds only their quotas, and cannot be held to some nodes. */
export const isQuota = ({ selector }: PolicySpec): boolean => Object.keys(selector?.matchLabels ?? {}).length > 0;

/** What a change would newly keep one node from doing. */
export interface NodeRestriction {
  host?: Restriction;
  /** The rules that drop traffic, and did not before. */
  dropping: TrafficRule[];
  /** Traffic that was let through may now be dropped, by some rule or by the posture. No agent reports such traffic. */
  narrowsTraffic: boolean;
  /** The network policies that apply to the node. */
  before: PolicyObject[];
  after: PolicyObject[];
}

const isNetwork = ({ kind }: PolicyObject): boolean => kind === "KubeArmorNetworkPolicy";
const rulesOf = (policies: PolicyObject[]): TrafficRule[] => policies.flatMap(({ spec }) => trafficOf(spec));

/** Those of `rules` that have this action, and that `others` lacks. */
function newly(action: string, rules: TrafficRule[], others: TrafficRule[]): TrafficRule[] {
  const known = new Set(others.filter((rule) => rule.action === action).map(subjectOf));
  return rules.filter((rule) => rule.action === action && !known.has(subjectOf(rule)));
}

export class NodeRestrictions {
  readonly changes: PolicyChange[];
  readonly agents: AgentNodes;
  readonly config: AgentConfig;
  readonly #before: PolicyObject[];
  readonly #after: PolicyObject[];
  readonly #known = new Map<string, NodeRestriction | undefined>();

  constructor({ nodeChanges, stored, config }: Scope, agents: AgentNodes) {
    const counts = (policy: PolicyObject): boolean => isForNodes(policy) && (config.hostPolicies || isNetwork(policy));
    this.changes = nodeChanges.filter(({ policy }) => counts(policy));
    this.agents = agents;
    this.config = config;
    this.#before = stored.filter(counts);
    const untouched = this.#before.filter((other) => !this.changes.some(({ policy }) => isSame(policy, other)));
    this.#after = [...this.changes.map(({ policy }) => policy), ...untouched];
  }

  of(name: string): NodeRestriction | undefined {
    const node = this.agents.node(name);
    if (!node || this.changes.length === 0 || this.agents.agentState(name) === "absent") return undefined;
    const applies = ({ spec }: PolicyObject): boolean => isQuota(spec) || appliesToNode(spec, node);
    const enforcer = this.agents.enforcerOf(name);
    const key = JSON.stringify([enforcer, this.#before.map(applies), this.#after.map(applies)]);
    return cached(this.#known, key, () =>
      this.#restrictionOf(this.#before.filter(applies), this.#after.filter(applies), enforcer),
    );
  }

  restricted(): Node[] {
    return [...this.agents.fleet.all("Node")].filter(({ metadata }) => this.of(metadata.name));
  }

  /** Whether an Allow rule among these has all other traffic dropped. */
  dropsTheRest(policies: PolicyObject[]): boolean {
    return this.config.hostPostures?.network === "block" && policies.some(({ spec }) => spec.action === "Allow");
  }

  /** If the change would have this connection dropped, and nothing did before: the edit that would permit it. */
  editToConnect({ before, after }: Pick<NodeRestriction, "before" | "after">, packet: Packet): string | undefined {
    // The order of policies differs from one agent to the next, so none is trusted to make an exception to another.
    const editFor = (policies: PolicyObject[]): string | undefined => {
      const found = policies.map(({ metadata, spec }) => ({ name: metadata.name, rule: ruleFor(spec, packet) }));
      const { name, rule } = found.find((each) => each.rule?.action === "Block") ?? {};
      if (rule) return `narrow or remove ${rule.field} of ${name}`;
      const isLeftOut = this.dropsTheRest(policies) && !found.some((each) => each.rule);
      return isLeftOut ? `add an Allow rule for it under ${packet.direction}` : undefined;
    };
    return editFor(before) ? undefined : editFor(after);
  }

  #restrictionOf(allBefore: PolicyObject[], allAfter: PolicyObject[], enforcer?: string): NodeRestriction | undefined {
    const postures = this.config.hostPostures ?? { file: "audit", network: "audit", capabilities: "audit" };
    const host =
      enforcer === undefined || isEnforcing(enforcer)
        ? restrictionOf(allBefore.flatMap(namedRules), allAfter.flatMap(namedRules), { postures, enforcer })
        : undefined;
    const [before, after] = [allBefore.filter(isNetwork), allAfter.filter(isNetwork)];
    const dropping = newly("Block", rulesOf(after), rulesOf(before));
    const dropsAny = this.dropsTheRest(after) || rulesOf(after).some(({ action }) => action === "Block");
    const narrowsTraffic =
      (this.dropsTheRest(after) && !this.dropsTheRest(before)) ||
      (dropsAny && newly("Allow", rulesOf(before), rulesOf(after)).length > 0);
    return host || dropping.length > 0 || narrowsTraffic
      ? { host, dropping, narrowsTraffic, before, after }
      : undefined;
  }
}
