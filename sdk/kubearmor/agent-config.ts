/** The agents' settings that decide what a policy does. */
import semver from "semver";
import { type Cluster, RESOURCES } from "../model/cluster.ts";
import type { ConfigMap, KubeObject } from "../model/kubernetes.ts";
import {
  type NamespacePostures,
  POSTURE_ANNOTATIONS,
  type Postures,
} from "../model/security-policy/namespace-settings.ts";
import { findAgents, flagOf, AGENT_CONFIG_MAP, itemsOf } from "./agents.ts";
import { hasOwnVisibility, visibilityOf } from "./audit-visibility.ts";

export interface AgentConfig {
  /** The oldest version that runs. Absent where no image's tag tells. */
  version?: string;
  hostPolicies: boolean;
  usbDevices: boolean;
  visibility: readonly string[];
  hostVisibility: readonly string[];
  postures: Postures;
  /** The same for nodes. Only the agent's flags set them. */
  hostPostures?: Postures;
  /** The untracked namespaces, with commas between, where the ConfigMap has them. */
  untracked?: string;
  /** What the program is about to write on namespaces, which outranks what they have. */
  declared?: NamespacePostures;
  /** Whether a controller turns on what Audit rules need. Only a preview asks. */
  keepsVisibility?: boolean;
}

/** What an agent has where nothing else is said. */
export const AGENT_DEFAULTS: AgentConfig = {
  hostPolicies: false,
  usbDevices: false,
  visibility: ["process", "network"],
  hostVisibility: [],
  postures: { file: "audit", network: "audit", capabilities: "audit" },
};

const postureOf = (text: string | undefined): Postures["file"] => (text?.toLowerCase() === "block" ? "block" : "audit");

/** Undefined where KubeArmor is not installed. The ConfigMap outranks the flags. */
export async function readAgentConfig(cluster: Cluster): Promise<AgentConfig | undefined> {
  const [pools, configMaps] = await Promise.all([
    findAgents(cluster),
    cluster.list<ConfigMap>(RESOURCES.ConfigMap, AGENT_CONFIG_MAP),
  ]);
  const agents = pools.flatMap(({ spec }) => spec.template.spec.containers.slice(0, 1));
  const [first] = agents;
  if (!first) return undefined;
  const { data } = configMaps.find(({ metadata }) => metadata.namespace === pools[0]?.metadata.namespace) ?? {};
  const setting = (name: string): string | undefined => data?.[name] ?? flagOf(first, name);
  const isOn = (flag: string): boolean => agents.some((agent) => flagOf(agent, flag) === "true");
  const versions = agents.flatMap(({ image = "" }) => /:(v\d+\.\d+\.\d+)[^/]*$/.exec(image)?.[1] ?? []);
  return {
    version: semver.sort(versions)[0],
    hostPolicies: isOn("enableKubeArmorHostPolicy"),
    usbDevices: isOn("enableUSBDeviceHandler"),
    visibility: itemsOf(setting("visibility") ?? "process,network"),
    hostVisibility: itemsOf(setting("hostVisibility") ?? "none"),
    postures: {
      file: postureOf(setting("defaultFilePosture")),
      network: postureOf(setting("defaultNetworkPosture")),
      capabilities: postureOf(setting("defaultCapabilitiesPosture")),
    },
    hostPostures: {
      file: postureOf(flagOf(first, "hostDefaultFilePosture")),
      network: postureOf(flagOf(first, "hostDefaultNetworkPosture")),
      capabilities: postureOf(flagOf(first, "hostDefaultCapabilitiesPosture")),
    },
    untracked: data?.untrackedNs,
  };
}

export function visibilityIn(namespace: KubeObject | undefined, config: AgentConfig): readonly string[] {
  const own = visibilityOf(namespace);
  return config.declared?.[namespace?.metadata.name ?? ""]?.visibility ?? (own ? itemsOf(own) : config.visibility);
}

/** Whether an Audit rule of this kind, once it exists, raises alerts there. */
export function wouldBeHeard(kind: string, namespace: KubeObject | undefined, config: AgentConfig): boolean {
  const isSet =
    config.declared?.[namespace?.metadata.name ?? ""]?.visibility ?? hasOwnVisibility(visibilityOf(namespace));
  return (config.keepsVisibility === true && !isSet) || visibilityIn(namespace, config).includes(kind);
}

export function posturesIn(namespace: KubeObject | undefined, { postures }: AgentConfig): Postures {
  const of = (kind: keyof Postures): Postures["file"] =>
    postureOf(namespace?.metadata.annotations?.[POSTURE_ANNOTATIONS[kind]] ?? postures[kind]);
  return { file: of("file"), network: of("network"), capabilities: of("capabilities") };
}

/** A release candidate counts as its release, and an unknown version as a new one. */
export function isBefore(version: string | undefined, release: string): boolean {
  return version !== undefined && semver.lt(version, `${release}-0`);
}
