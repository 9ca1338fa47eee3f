/** A request, set against the cluster as it is now. */
import { AGENT_DEFAULTS, type AgentConfig, readAgentConfig } from "../../kubearmor/agent-config.ts";
import { listPolicies, type StoredPolicy } from "../../kubearmor/install/installed.ts";
import { readSuspensionsIfAllowed, suspensionOf } from "../../kubearmor/suspensions.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { PART_LABEL } from "../../model/names.ts";
import type { Stop } from "../../model/reasons.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { suspendedTag } from "../suspension/form.ts";
import { changesOf, isList, mayRestrict, type PolicyChange, removalsOf } from "./change.ts";
import { isForNodes, kindsFor } from "./kinds.ts";
import { idOf, ROLLOUT_LABEL } from "./names.ts";
import { asInForce, asWritten, isSupersededByAnother } from "./objects.ts";
import { PostureChange } from "./postures.ts";
import { isSame } from "./rename.ts";
import type { RolloutRequest } from "./request.ts";

export interface Scope {
  /** The wanted policies that are not suspended. */
  policies: PolicyObject[];
  /** Those that select pods and differ from the cluster's, and the removals. Empty if none of them can restrict. */
  changes: PolicyChange[];
  /** The same of host and network policies. */
  nodeChanges: PolicyChange[];
  /** Absent unless some namespace's posture would turn to `block`. */
  postures?: PostureChange;
  /** The policies that are in force without this rollout's stages, and with any other's. */
  stored: PolicyObject[];
  /** Without agents, it has their defaults. */
  config: AgentConfig;
  hasAgents: boolean;
  /** Whether a stage of this rollout has left a copy. */
  hasStages: boolean;
  /** Another rollout's copy of an Allow list, or of what replaces one. It may yet be reverted. */
  unsettledList?: string;
}

export type Asked = Pick<RolloutRequest, "name" | "policies" | "removed" | "postures" | "earlierPostures">;

/** Undefined where nothing can be restricted anew, which shows without a look at any pod. */
export async function readScope(cluster: Cluster, asked: Asked): Promise<Scope | undefined> {
  const { name, removed = [] } = asked;
  const [all, suspensions] = await Promise.all([
    listPolicies(cluster, {}, kindsFor([...asked.policies, ...removed])),
    readSuspensionsIfAllowed(cluster),
  ]);
  const written = asWritten(all);
  // Whoever may not read the suspensions knows one by the tag on the policy.
  const isSuspended = (policy: PolicyObject): unknown =>
    suspensions
      ? suspensionOf(policy, suspensions)
      : suspendedTag(written.find((other) => isSame(policy, other))?.spec ?? {});
  const policies = asked.policies.filter((policy) => !isSuspended(policy));
  const differing = [...changesOf(policies, written), ...removalsOf(removed, written)];
  const nodeChanges = differing.filter(({ policy }) => isForNodes(policy));
  const podChanges = differing.filter(({ policy }) => !isForNodes(policy));
  const stored = asInForce(all, idOf(name));
  const hasLists = all.some(isList);
  const restricts = podChanges.some(mayRestrict);
  if (!restricts && nodeChanges.length === 0 && !(asked.postures && hasLists)) return undefined;

  const found = await readAgentConfig(cluster);
  const config = found ?? AGENT_DEFAULTS;
  const postures = await readTightening(cluster, asked, config);
  if (!restricts && nodeChanges.length === 0 && !postures) return undefined;
  const changes = restricts ? podChanges : [];
  return {
    policies,
    changes,
    nodeChanges,
    postures,
    stored,
    config,
    hasAgents: found !== undefined,
    ...stagesAmong(all, idOf(name)),
  };
}

function stagesAmong(all: StoredPolicy[], id: string): Pick<Scope, "hasStages" | "unsettledList"> {
  const copies = all.filter(({ metadata }) => metadata.labels?.[PART_LABEL] === "stage");
  const isOwn = ({ metadata }: StoredPolicy): boolean => metadata.labels?.[ROLLOUT_LABEL] === id;
  const unsettled = [
    ...copies.filter((copy) => !isOwn(copy)),
    ...all.filter((each) => isSupersededByAnother(each, id)),
  ];
  return { hasStages: copies.some(isOwn), unsettledList: unsettled.find(isList)?.metadata.name };
}

/** A posture would be tried on one version of a list, and might then block under the other. */
export function awaitedList({ postures, unsettledList }: Scope): Stop | undefined {
  if (!postures || unsettledList === undefined) return undefined;
  const detail = `It waits until the rollout of the Allow list ${unsettledList} has ended; the next run then goes on.`;
  return { state: "paused", reason: "lists-change", detail };
}

async function readTightening(
  cluster: Cluster,
  { postures, earlierPostures = {} }: Asked,
  config: AgentConfig,
): Promise<PostureChange | undefined> {
  if (!postures) return undefined;
  const change = new PostureChange(postures, earlierPostures, config);
  const namespaces = await cluster.list(RESOURCES.Namespace);
  return namespaces.some((namespace) => change.tightened(namespace).length > 0) ? change : undefined;
}
