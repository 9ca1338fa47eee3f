import { isDeepStrictEqual } from "node:util";
import type { DeclaredPool } from "../../sdk/model/enforcer.ts";
import { InputError } from "../../sdk/model/errors.ts";
import type { Labels, Node } from "../../sdk/model/kubernetes.ts";
import { matchesSelector } from "../../sdk/model/selector.ts";
import { DEFAULT_POOL, type AgentSettings, type HostSettings } from "../settings/agent.ts";
import { detectBtf, detectEnvironment, ENVIRONMENT_NAMES, ENVIRONMENTS } from "../settings/environments.ts";
import type { Environment, EnvironmentName } from "../settings/environments.ts";

/** All that an agent's pod depends on in its node. */
export interface Host {
  socket: string;
  appArmor: boolean;
  /** Where the kernel headers are, on a node without BTF. */
  headers?: string;
}

interface Requirement {
  key: string;
  operator: "In" | "NotIn";
  values: string[];
}

/** The nodes of one DaemonSet: those that meet every requirement of some term. No node is in two pools. */
export interface Pool {
  name: string;
  host: Host;
  /** As `nodePools` gives it. */
  enforcer?: DeclaredPool["enforcer"];
  terms: Requirement[][];
  /** How many nodes it has now. */
  size: number;
}

/** The host of each pool that is installed already, by its name. */
export type InstalledPools = ReadonlyMap<string, Host>;

/** Nodes with no kernel of their own, on which an agent would stay pending and hold up the install. */
const REAL_NODES: Requirement[] = [
  { key: "eks.amazonaws.com/compute-type", operator: "NotIn", values: ["fargate"] },
  { key: "type", operator: "NotIn", values: ["virtual-kubelet"] },
];

export const HOSTNAME_LABEL = "kubernetes.io/hostname";

/** What can tell detected pools apart, best first. All but the last also hold for nodes that join later. */
const POOL_LABELS = [
  "karpenter.sh/nodepool",
  "eks.amazonaws.com/nodegroup",
  "alpha.eksctl.io/nodegroup-name",
  "cloud.google.com/gke-nodepool",
  "kubernetes.azure.com/agentpool",
  "kops.k8s.io/instancegroup",
  "doks.digitalocean.com/node-pool",
  HOSTNAME_LABEL,
];

const MAX_TERMS = 256;

/**
 * Divides a cluster into pools: those that were given, those that were detected, and last the default one. Nodes stay
 * in the pool that serves them, whichever others come and go, since a change of pool stops all their agents at once.
 */
export function planPools(
  settings: AgentSettings,
  nodes: readonly Node[],
  installed: InstalledPools = new Map(),
): Pool[] {
  const pools: Pool[] = [];
  let rest = [REAL_NODES];
  const eligible = { matchLabels: { ...settings.nodeSelector, "kubernetes.io/os": "linux" } };
  const nodesOf = (terms: Requirement[][]): Node[] =>
    nodes.filter((node) => matchesSelector(eligible, node.metadata.labels) && isIn(terms, node));
  const hostAndSize = (name: string, given: HostSettings, group?: Group): Pick<Pool, "host" | "size"> =>
    group
      ? { host: group.host, size: group.nodes.length }
      : { host: (isDetected(given) ? installed.get(name) : undefined) ?? hostOf(given), size: 0 };
  const carve = (picks: Requirement[]): Requirement[][] => {
    const terms = rest.map((term) => [...term, ...picks]);
    rest = rest.flatMap((term) => picks.map((pick) => [...term, { ...pick, operator: "NotIn" as const }]));
    if (rest.length > MAX_TERMS) throw new InputError("nodePools: too many labels in all; select each pool by one.");
    return terms;
  };

  for (const [index, pool] of settings.nodePools.entries()) {
    const terms = carve(equalities(pool.nodeSelector));
    const given = inherit(pool, settings);
    const [group, other] = groupByHost(given, nodesOf(terms));
    if (group && other) throw mixedError(`nodePools[${index}]`, group, other);
    const { name, enforcer } = pool;
    pools.push(checked({ name, terms, ...(enforcer && { enforcer }), ...hostAndSize(name, given, group) }, index));
  }

  const groups = groupByHost(settings, nodesOf(rest));
  const servedBy = ({ host }: Group): string | undefined =>
    [...installed].find(([name, its]) => isAutomatic(name) && isDeepStrictEqual(its, host))?.[0];
  const largestFirst = groups.toSorted((a, b) => b.nodes.length - a.nodes.length);
  const main =
    groups.find((group) => servedBy(group) === DEFAULT_POOL) ??
    largestFirst.find((group) => !isDetected(settings) || servedBy(group) === undefined);
  for (const group of groups.filter((each) => each !== main)) {
    const members = new Set(group.nodes);
    const pick = separate(
      group.nodes,
      nodesOf(rest).filter((node) => !members.has(node)),
    );
    if (!pick) throw mixedError("nodePools", group, main ?? group);
    pools.push({
      name: servedBy(group) ?? `auto-${group.name}`,
      host: group.host,
      terms: carve([pick]),
      size: members.size,
    });
  }
  return [...pools, { name: DEFAULT_POOL, terms: rest, ...hostAndSize(DEFAULT_POOL, settings, main) }];
}

function checked(pool: Pool, index: number): Pool {
  if (pool.enforcer !== "apparmor" || pool.host.appArmor) return pool;
  throw new InputError(
    `nodePools[${index}].enforcer: the environment of the pool ${pool.name} has no AppArmor, so a pod with a profile ` +
      'could not start there. Set it to "bpf".',
  );
}

const isAutomatic = (pool: string): boolean => pool === DEFAULT_POOL || pool.startsWith("auto-");
const isDetected = ({ environment, socket }: HostSettings): boolean => environment === "auto" && socket === undefined;

export function isIn(terms: Pool["terms"], node: Node): boolean {
  return terms.some((matchExpressions) => matchesSelector({ matchExpressions }, node.metadata.labels));
}

function equalities(labels: Labels): Requirement[] {
  return Object.entries(labels).map(([key, value]) => ({ key, operator: "In", values: [value] }));
}

/** A pool that names its own environment does not take the socket that was meant for another. */
function inherit(pool: HostSettings, install: HostSettings): HostSettings {
  const btf = pool.btf ?? install.btf;
  if (pool.environment !== "auto") return { environment: pool.environment, socket: pool.socket, btf };
  return { environment: install.environment, socket: pool.socket ?? install.socket, btf };
}

function environmentOf({ environment }: HostSettings, node?: Node): EnvironmentName {
  if (environment !== "auto") return environment;
  return node ? detectEnvironment(node) : "generic";
}

function hostOf(given: HostSettings, node?: Node): Host {
  const environment: Environment = ENVIRONMENTS[environmentOf(given, node)];
  const btf = given.btf ?? (node ? detectBtf(node) : true);
  return {
    socket: given.socket ?? environment.socket,
    appArmor: environment.appArmor ?? true,
    ...(!btf && { headers: environment.headers ?? "/usr/src" }),
  };
}

interface Group {
  name: string;
  host: Host;
  nodes: Node[];
}

/** In an order, and under names, that do not depend on the order of the nodes. */
function groupByHost(given: HostSettings, nodes: readonly Node[]): Group[] {
  const rank = (node: Node): number =>
    ENVIRONMENT_NAMES.indexOf(environmentOf(given, node)) * 2 + (hostOf(given, node).headers ? 1 : 0);
  const groups = new Map<string, Group>();
  for (const node of nodes.toSorted((a, b) => rank(a) - rank(b))) {
    const host = hostOf(given, node);
    const name = environmentOf(given, node) + (host.headers ? "-no-btf" : "");
    const group = groups.get(JSON.stringify(host)) ?? { name, host, nodes: [] };
    group.nodes.push(node);
    groups.set(JSON.stringify(host), group);
  }
  return [...groups.values()];
}

function separate(members: readonly Node[], outsiders: readonly Node[]): Requirement | undefined {
  for (const key of POOL_LABELS) {
    const values = new Set(members.map(({ metadata }) => metadata.labels?.[key]));
    if (values.has(undefined) || outsiders.some(({ metadata }) => values.has(metadata.labels?.[key]))) continue;
    return { key, operator: "In", values: [...values].map(String).sort() };
  }
  return undefined;
}

function mixedError(field: string, ...groups: Group[]): InputError {
  const examples = groups.map(({ name, nodes }) => `${nodes[0]?.metadata.name} (${name})`).join(" and ");
  return new InputError(
    `${field}: the nodes ${examples} need different agents. Give each kind a pool of its own in nodePools, ` +
      "or set environment and btf to what suits both.",
  );
}
