/** The nodes, grouped so that a decision looks at each sort of node once, however many there are of it. */
import type { Labels, Node } from "../../model/kubernetes.ts";
import type { Fitness } from "./fitness.ts";

export const HOSTNAME_LABEL = "kubernetes.io/hostname";

/** Nodes that a pod cannot tell apart. */
export interface NodeGroup {
  /** A node with only what the group's members have in common. */
  node: Node;
  fitness: Fitness;
  size: number;
  /** The nodes themselves, with all their labels and resources. */
  members(): IteratorObject<Node>;
}

interface Entry {
  node: Node;
  fitness: Fitness;
}

type Grouping = Map<string, Entry & { members: Set<string> }>;

/** Each grouping holds every node's name and is updated on every change, so only this many are kept. */
const MOST_GROUPINGS = 32;
/** The limit over all groupings. A label that differs on every node makes a group of each. */
const MOST_GROUPS = 10_000;
/** No label can have this value, nor any node this name. */
const ANONYMOUS = "?";

/** An extended resource, such as `nvidia.com/gpu`, is one that only some nodes have. */
export const isExtendedResource = (name: string): boolean => name.includes("/");

const SIZES = ["cpu", "memory"];

/** The parts of a node that a decision reads. A heartbeat changes none of them, and so costs no regrouping. */
function essentials({ metadata: { name, uid, labels, creationTimestamp }, spec, status }: Node): Node {
  const offered = Object.entries(status?.allocatable ?? {}).filter(
    ([resource, amount]) => (isExtendedResource(resource) || SIZES.includes(resource)) && amount !== "0",
  );
  const taints = spec?.taints?.map(({ key, value, effect }) => ({ key, value, effect }));
  return {
    metadata: { name, uid, labels, creationTimestamp },
    spec: { unschedulable: spec?.unschedulable, taints },
    status: offered.length > 0 ? { allocatable: Object.fromEntries(offered) } : undefined,
  };
}

/** The entry as it looks to a pod that asks about these labels only, and does not name the node. */
function anonymous({ node, fitness }: Entry, keys: readonly string[]): Entry {
  const labels: Labels = {};
  for (const key of keys) {
    const value = node.metadata.labels?.[key];
    if (value !== undefined) labels[key] = key === HOSTNAME_LABEL ? ANONYMOUS : value;
  }
  // Memory differs a little between nodes of one type, which would make a group of each.
  const offered = Object.entries(node.status?.allocatable ?? {}).filter(([resource]) => isExtendedResource(resource));
  const status = { allocatable: Object.fromEntries(offered) };
  return { node: { metadata: { name: ANONYMOUS, uid: "", labels }, spec: node.spec, status }, fitness };
}

const groupKey = (entry: Entry, keys: readonly string[]): string => JSON.stringify(anonymous(entry, keys));

function join(grouping: Grouping, keys: readonly string[], entry: Entry): void {
  const key = groupKey(entry, keys);
  const group = grouping.get(key) ?? { ...anonymous(entry, keys), members: new Set() };
  grouping.set(key, group);
  group.members.add(entry.node.metadata.name);
}

export class NodeIndex {
  /** The keys of the taints that the agents remove once they enforce. There are two while that key is being changed. */
  startupTaints = new Set<string>();
  readonly #entries = new Map<string, Entry>();
  readonly #byHostname = new Map<string | undefined, Set<string>>();
  readonly #groupings = new Map<string, { keys: string[]; grouping: Grouping }>();

  get(name: string): Entry | undefined {
    return this.#entries.get(name);
  }

  nodes(): IteratorObject<Node> {
    return this.#entries.values().map(({ node }) => node);
  }

  set(node: Node, fitness: Fitness): void {
    const { name, labels } = node.metadata;
    const entry = { node: essentials(node), fitness };
    if (JSON.stringify(entry) === JSON.stringify(this.#entries.get(name))) return;
    this.delete(name);
    this.#entries.set(name, entry);
    const hostname = labels?.[HOSTNAME_LABEL];
    this.#byHostname.set(hostname, (this.#byHostname.get(hostname) ?? new Set<string>()).add(name));
    for (const { keys, grouping } of this.#groupings.values()) join(grouping, keys, entry);
  }

  delete(name: string): void {
    const entry = this.#entries.get(name);
    if (!entry) return;
    this.#entries.delete(name);
    const hostname = entry.node.metadata.labels?.[HOSTNAME_LABEL];
    const namesakes = this.#byHostname.get(hostname);
    if (namesakes?.delete(name) && namesakes.size === 0) this.#byHostname.delete(hostname);
    for (const { keys, grouping } of this.#groupings.values()) {
      const key = groupKey(entry, keys);
      const members = grouping.get(key)?.members;
      if (members?.delete(name) && members.size === 0) grouping.delete(key);
    }
  }

  /** Every node, in groups that agree on the labels `keys`. A node whose name or hostname is in `named` stands alone. */
  groups(keys: Iterable<string> = [], named: Iterable<string> = []): NodeGroup[] {
    const alone = new Set([...named].flatMap((name) => [name, ...(this.#byHostname.get(name) ?? [])]));
    const singles = [...alone].flatMap((name) => {
      const entry = this.#entries.get(name);
      return entry ? [{ ...entry, size: 1, members: () => [entry.node].values() }] : [];
    });
    const groups = [...this.#grouping([...new Set(keys)].sort()).values()].map(({ node, fitness, members }) => ({
      node,
      fitness,
      size: members.size - (alone.size > 0 ? members.intersection(alone).size : 0),
      members: () => members.values().flatMap((name) => (alone.has(name) ? [] : this.#nodeNamed(name))),
    }));
    return [...singles, ...groups.filter(({ size }) => size > 0)];
  }

  #nodeNamed(name: string): Node[] {
    const entry = this.#entries.get(name);
    return entry ? [entry.node] : [];
  }

  #grouping(keys: string[]): Grouping {
    const id = keys.join();
    const known = this.#groupings.get(id) ?? this.#regroup(keys);
    // A Map keeps its order, so the first is the one that has gone unused for longest.
    this.#groupings.delete(id);
    this.#groupings.set(id, known);
    return known.grouping;
  }

  #regroup(keys: string[]): { keys: string[]; grouping: Grouping } {
    const grouping: Grouping = new Map();
    for (const entry of this.#entries.values()) join(grouping, keys, entry);
    let groups = this.#groupings.values().reduce((sum, each) => sum + each.grouping.size, grouping.size);
    for (const [id, oldest] of this.#groupings) {
      if (this.#groupings.size < MOST_GROUPINGS && groups <= MOST_GROUPS) break;
      this.#groupings.delete(id);
      groups -= oldest.grouping.size;
    }
    return { keys, grouping };
  }
}
