import { selectsNode } from "../../sdk/fleet/node-match.ts";
import { declaredEnforcer } from "../../sdk/kubearmor/injection/pools.ts";
import type { EarlierAgents } from "../../sdk/kubearmor/install/earlier-agents.ts";
import { enforcerState, nodeFault } from "../../sdk/model/enforcer.ts";
import { LOG_TLS_SECRETS } from "../../sdk/model/installation.ts";
import type { Controller, Node } from "../../sdk/model/kubernetes.ts";
import { listSome } from "../../sdk/model/wording.ts";
import { hasLogTls, type AgentSettings } from "../settings/agent.ts";

const namesOf = (nodes: Node[]): string => listSome(nodes.map(({ metadata }) => metadata.name));

const enforcingWith = (enforcer: string, nodes: Node[]): Node[] =>
  nodes.filter((node) => enforcerState(node)?.enforcer === enforcer);

/** What the nodes' labels and reports say that is worth a warning. */
export function enforcerWarnings(nodes: Node[], isPreview: boolean): string[] {
  const faults = [...Map.groupBy(nodes, nodeFault)].flatMap(([fault, alike]) =>
    fault ? `No pod is confined on ${namesOf(alike)}. For each of these nodes, ${fault}.` : [],
  );
  const states = nodes.map(enforcerState);
  // Before the first install no node is labelled, which says nothing yet.
  const settled = nodes.length > 0 && (!isPreview || states.some(Boolean));
  const enforcing = states.some((state) => !state?.pending && ["apparmor", "bpf"].includes(state?.enforcer ?? ""));
  if (!settled || enforcing) return faults;
  return [
    "No node has an enforcer, so policies are only audited and nothing is blocked. " +
      "Boot the nodes with BPF-LSM or AppArmor, and check that the agents run on them.",
    ...faults,
  ];
}

/** A pod for a new node of such a pool would be given a profile that it cannot load, or none where it could. */
export function misdeclaredWarning({ nodePools }: AgentSettings, nodes: Node[]): string | undefined {
  const contrary = nodes.filter((node) => {
    const [declared, used] = [declaredEnforcer(nodePools, node.metadata.labels), enforcerState(node)?.enforcer];
    return declared !== undefined && used !== undefined && declared !== used;
  });
  if (contrary.length === 0) return undefined;
  return (
    `The agents on ${namesOf(contrary)} do not use the enforcer that nodePools gives for them, so the first pods of ` +
    "such a node may be stuck or unconfined. Correct nodePools[].enforcer, or the nodes' kernels."
  );
}

/** `found.unloading`: the agents that are installed now unload the profiles that they update. */
export function unloadingWarning(
  { unsafeUnloadProfiles }: AgentSettings,
  found?: { nodes: Node[]; unloading: boolean },
): string | undefined {
  if (unsafeUnloadProfiles) {
    return (
      "unsafeUnloadProfiles is set, so on AppArmor nodes each pod loses its profile seconds after it starts, and " +
      "then runs with no profile at all, not even the runtime's default."
    );
  }
  const affected = found?.unloading ? enforcingWith("apparmor", found.nodes) : [];
  if (affected.length === 0) return undefined;
  return (
    `This update makes enforcement real on the AppArmor nodes (${namesOf(affected)}). The installed agents unload ` +
    "each profile that they update, so most pods there run unconfined, whatever their annotations say. Pods that " +
    "start after this update keep their profile: your policies, and the base profile's ban on mount, will then " +
    "block what they have so far let through, so review them first. No running pod is replaced unless `restart` asks."
  );
}

/** `found.plainFeeds`: the agents that are installed now serve their feeds with no TLS. */
export function closingFeedsWarning(settings: AgentSettings, found?: { plainFeeds: boolean }): string | undefined {
  if (!found?.plainFeeds || !hasLogTls(settings)) return undefined;
  return (
    "This update closes the log feeds of the agents and the relay to clients that have no certificate. A collector " +
    `of your own needs the one in the Secret ${settings.namespace}/${LOG_TLS_SECRETS.certificates}, and whoever ` +
    "runs `alerts` needs get on that Secret."
  );
}

export function lastGapWarning(
  { unsafeUnloadProfiles }: AgentSettings,
  found?: { nodes: Node[]; earlier: EarlierAgents },
): string | undefined {
  if (!found || unsafeUnloadProfiles) return undefined;
  const affected = enforcingWith("apparmor", found.nodes).filter(({ metadata }) =>
    found.earlier.nodes.has(metadata.name),
  );
  if (affected.length === 0) return undefined;
  return (
    `Policies will be off one last time on the AppArmor nodes (${namesOf(affected)}). The agents there, being of ` +
    "0.2.0 or earlier or of another tool, empty their rules as they stop, so nothing is blocked on a node until its " +
    "new pod has loaded them again. After this update, the rules stay in force while an agent is replaced."
  );
}

/** Enough to plan their restarts by, without burying the rest of the preview. */
const MOST_LOOSE = 50;

export function looseProfilesWarning(found?: { earlier: EarlierAgents }): string | undefined {
  if (!found?.earlier.loose.length) return undefined;
  return (
    "These workloads add a capability, for which the installed agents gave them the loose profile of a privileged " +
    `container: ${listSome(found.earlier.loose, MOST_LOOSE)}. Their running pods keep it, and this update restarts ` +
    "none. Each new pod gets the limits of the runtime's default profile: it may not mount, trace the processes of " +
    "other pods, or write to most of /proc and /sys. Give a container that needs to `privileged: true`, or the " +
    "appArmorProfile Unconfined, before its pods are next replaced. Restart the others to tighten them."
  );
}

/** `replaced`: the installed DaemonSets whose pods this update replaces. */
export function bpfGapWarning(replaced: Controller[], nodes: Node[]): string | undefined {
  const affected = enforcingWith("bpf", nodes).filter((node) =>
    replaced.some(({ spec }) => selectsNode(spec.template.spec, node)),
  );
  if (affected.length === 0) return undefined;
  return (
    `This update replaces the agents on the BPF-LSM nodes (${namesOf(affected)}). BPF-LSM's rules go with the agent, ` +
    "so nothing is blocked on a node until its new agent is up. agent.maxUnavailable sets how many are without at once."
  );
}
