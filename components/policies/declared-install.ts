/** A policy is judged by the install that its own program declares, which the cluster may not have yet. */
import type * as pulumi from "@pulumi/pulumi";
import type { ClusterSnapshot } from "../../sdk/policies/impact/snapshot.ts";
import { valueOf } from "../lifecycle/host/outputs.ts";
import type { AgentSettings } from "../settings/agent.ts";

/** By the URN of the provider. An install whose settings a preview does not know is never entered. */
const installs = new Map<string, AgentSettings>();

const controllers = new Set<string>();

type Declared = AgentSettings & { hasController?: boolean };

function providerOf(component: pulumi.Resource): Promise<string> {
  const provider = component.getProvider("kubernetes:core/v1:Namespace");
  return provider ? valueOf(provider.urn) : Promise.resolve("default");
}

export function declareInstall(agent: pulumi.Resource, settings: pulumi.OutputInstance<AgentSettings>): void {
  settings.apply(async (known) => installs.set(await providerOf(agent), known));
}

export function declareController(controller: pulumi.Resource): void {
  void providerOf(controller).then((provider) => controllers.add(provider));
}

export async function declaredInstall(policy: pulumi.Resource): Promise<Declared | undefined> {
  const provider = await providerOf(policy);
  const settings = installs.get(provider);
  return settings && { ...settings, hasController: controllers.has(provider) };
}

export function withDeclared(snapshot: ClusterSnapshot, settings: Declared | undefined): ClusterSnapshot {
  if (!settings) return snapshot;
  const {
    version,
    hostPolicies,
    visibility,
    hostVisibility,
    defaultPosture: postures,
    namespacePostures: declared,
  } = settings;
  const flags = [...settings.extraArgs, ...settings.unsafeArgs];
  const usbDevices = flags.some((flag) => /^-+enableUSBDeviceHandler(?:=true)?$/.test(flag));
  const untracked = [settings.namespace, ...settings.untrackedNamespaces].join(",");
  const config = { version, hostPolicies, usbDevices, visibility, hostVisibility, postures, untracked, declared };
  const keepsVisibility = settings.hasController === true || snapshot.config?.keepsVisibility;
  return { ...snapshot, config: { ...config, keepsVisibility } };
}
