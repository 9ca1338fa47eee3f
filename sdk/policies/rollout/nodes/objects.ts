/** A host or network policy is held to some nodes by their host names. As for pods, a copy has the new rules. */
import { type AgentConfig, isBefore } from "../../../kubearmor/agent-config.ts";
import type { StoredPolicy } from "../../../kubearmor/install/installed.ts";
import type { Cluster } from "../../../model/cluster.ts";
import { digest } from "../../../model/digest.ts";
import type { Node } from "../../../model/kubernetes.ts";
import { flatten, type PolicySpec, policyType } from "../../../model/security-policy/flatten.ts";
import { appliesToNode } from "../../../model/security-policy/selects.ts";
import { editBorrowed } from "../../../cluster/borrow.ts";
import type { PolicyChange } from "../change.ts";
import { HOSTNAME } from "../kinds.ts";
import { copyName, SUPERSEDED_ANNOTATION } from "../names.ts";
import { ownSelector, type Superseded, writeCopy } from "../objects.ts";
import { isQuota, type NodeRestrictions } from "./change.ts";
import { trafficOf } from "./traffic.ts";

/** From this release, the agents take several host names in one selector. */
export const HOSTNAME_LISTS = "v1.7.4";

/** No node has this name. */
const NO_NODE = "pulumi-kubearmor.none";

export const restrictsAny = (spec: PolicySpec = {}): boolean =>
  [...flatten(spec), ...trafficOf(spec)].some(({ action }) => action !== "Audit");

/**
 * Whether the old rules would keep the new ones from showing. If not they stay, since a selector of host names leaves
 * out the nodes that join.
 */
export function mustMakeWay({ before }: PolicyChange, { hostPostures }: AgentConfig): boolean {
  if (!before || isQuota(before)) return false;
  const isListed = Object.values(hostPostures ?? {}).includes("block");
  return (
    trafficOf(before).some(({ action }) => action !== "Block") ||
    (isListed && flatten(before).some(({ action }) => action === "Allow"))
  );
}

const onHosts = ({ nodeSelector }: PolicySpec, hosts: string): NonNullable<PolicySpec["nodeSelector"]> => ({
  matchLabels: { ...nodeSelector?.matchLabels, [HOSTNAME]: hosts },
});

export class NodeCopies {
  readonly #cluster: Cluster;
  readonly #id: string;
  readonly #nodes: NodeRestrictions;
  readonly #takesLists: boolean;
  /** By the name of each copy: the hosts that this process has last written in it. */
  readonly #written = new Map<string, string>();

  constructor(cluster: Cluster, id: string, nodes: NodeRestrictions) {
    this.#cluster = cluster;
    this.#id = id;
    this.#nodes = nodes;
    this.#takesLists = !isBefore(nodes.config.version, HOSTNAME_LISTS);
  }

  /** Puts the new rules in force on these nodes. */
  async write(reached: ReadonlySet<string>): Promise<void> {
    for (const { policy, isRemoved } of this.#nodes.changes) {
      const hosts = this.#hosts((node) => reached.has(node.metadata.name) && appliesToNode(policy.spec, node));
      if (isRemoved || isQuota(policy.spec) || hosts.length === 0) continue;
      const copies = this.#takesLists
        ? [["", hosts.join(",")]]
        : hosts.map((host) => [`-${digest(host).slice(0, 8)}`, host]);
      for (const [suffix, value = ""] of copies) {
        const name = copyName(policy.metadata.name, `stage-${this.#id}${suffix}`);
        if (this.#written.get(`${policy.kind}/${name}`) === value) continue;
        const spec = { ...policy.spec, nodeSelector: onHosts(policy.spec, value) };
        await writeCopy(this.#cluster, this.#id, "stage", { ...policy, metadata: { name }, spec });
        this.#written.set(`${policy.kind}/${name}`, value);
      }
    }
  }

  /** Takes the old rules off these nodes. With older agents that is all nodes or none, and the rules only audit. */
  async supersede(reached: ReadonlySet<string>): Promise<void> {
    for (const change of this.#nodes.changes.filter((each) => mustMakeWay(each, this.#nodes.config))) {
      const { policy, before: old = {} } = change;
      const left = this.#hosts((node) => !reached.has(node.metadata.name) && appliesToNode(old, node));
      if (left.length === this.#hosts((node) => appliesToNode(old, node)).length) continue;
      await editBorrowed<StoredPolicy>(
        this.#cluster,
        policyType(policy.kind),
        { name: policy.metadata.name },
        (stored) => {
          const before = ownSelector({ ...stored, kind: policy.kind });
          const during = onHosts({ nodeSelector: before }, (this.#takesLists && left.join(",")) || NO_NODE);
          const superseded: Superseded = { id: this.#id, before, during };
          return {
            metadata: { annotations: { [SUPERSEDED_ANNOTATION]: JSON.stringify(superseded) } },
            spec: { nodeSelector: during },
          };
        },
      );
    }
  }

  #hosts(picks: (node: Node) => boolean): string[] {
    return [...this.#nodes.agents.fleet.all("Node")]
      .filter(picks)
      .map(({ metadata }) => metadata.labels?.[HOSTNAME] ?? metadata.name)
      .sort();
  }
}
