/** A MutatingWebhookConfiguration as it stands in the cluster, and the switch that takes it out of every pod's way. */
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { KubeObject, LabelSelector } from "../../model/kubernetes.ts";
import { retryOnConflict } from "../../model/retry.ts";
import { PROBE_POD } from "./admission-path.ts";

export interface Registration extends KubeObject {
  webhooks?: {
    name: string;
    clientConfig?: { caBundle?: string; service?: { namespace: string; name: string } };
    namespaceSelector?: LabelSelector;
    rules?: { resources?: string[] }[];
    matchConditions?: { name: string; expression: string }[];
  }[];
}

/**
 * The match condition that switches a webhook off. Probes still reach it, so it can be proved before it is switched on
 * again. Match conditions merge by name, so Pulumi sees no change.
 */
const SWITCHED_OFF = {
  name: "pulumi-kubearmor/switched-off",
  expression: `has(object.metadata.name) && object.metadata.name.startsWith("${PROBE_POD}")`,
};

export function readRegistration(cluster: Cluster, name: string): Promise<Registration | undefined> {
  return cluster.get<Registration>(RESOURCES.MutatingWebhookConfiguration, { name });
}

export function seesBindings({ webhooks = [] }: Registration): boolean {
  return webhooks.some(({ rules = [] }) => rules.some(({ resources }) => resources?.includes("pods/binding")));
}

export function isSwitchedOff({ webhooks = [] }: Registration): boolean {
  return webhooks.some(({ matchConditions }) => matchConditions?.some(({ name }) => name === SWITCHED_OFF.name));
}

export function switchWebhook(cluster: Cluster, name: string, position: "on" | "off"): Promise<void> {
  return retryOnConflict(async () => {
    const registration = await readRegistration(cluster, name);
    if (!registration || isSwitchedOff(registration) === (position === "off")) return;
    const webhooks = registration.webhooks?.map(({ matchConditions = [], ...webhook }) => ({
      ...webhook,
      matchConditions:
        position === "off"
          ? [...matchConditions, SWITCHED_OFF]
          : matchConditions.filter(({ name }) => name !== SWITCHED_OFF.name),
    }));
    const patch = { metadata: { resourceVersion: registration.metadata.resourceVersion }, webhooks };
    await cluster.patch(RESOURCES.MutatingWebhookConfiguration, { name }, patch);
  });
}
