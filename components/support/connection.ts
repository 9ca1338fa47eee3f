import * as pulumi from "@pulumi/pulumi";
import type { Connection } from "../../sdk/model/cluster.ts";
import { providerSetting } from "../lifecycle/host/internals.ts";
import { RENDER_ONLY, type Target } from "../lifecycle/host/lifecycle.ts";
import { userError } from "./user-error.ts";

const SETTINGS = ["kubeconfig", "context", "cluster", "renderYamlToDirectory"] as const;
type Settings = Partial<Record<(typeof SETTINGS)[number], string>>;

export type ConnectionArgs = { [Key in keyof Connection]: pulumi.Input<Connection[Key]> };

/**
 * The cluster that a component acts on: that of its Kubernetes provider, unless `args` names another. Call it after
 * `super()`. It is always secret, since a kubeconfig's contents are a credential whether or not they were marked so.
 */
export function connectionOf(component: pulumi.ComponentResource, args: ConnectionArgs = {}): pulumi.Output<Target> {
  const { kubeconfig, context, cluster, requestsPerSecond } = args;
  const settings = Object.fromEntries(SETTINGS.map((key) => [key, kubernetesSetting(component, key)]));
  const both = pulumi.output({ given: { kubeconfig, context, cluster, requestsPerSecond }, settings });
  return pulumi.secret(both.apply(({ given, settings }) => choose(given, settings)));
}

/** A context means something only in its own kubeconfig, and a cluster only with its own context. */
function choose(given: Connection, { renderYamlToDirectory, ...provider }: Settings): Target {
  if (renderYamlToDirectory) return RENDER_ONLY;
  if (given.kubeconfig !== undefined) return given;
  if (given.context !== undefined) return { ...given, kubeconfig: provider.kubeconfig };
  return { ...given, ...provider, cluster: given.cluster ?? provider.cluster };
}

/** A setting of the component's Kubernetes provider, which may be the default one. */
export function kubernetesSetting(
  component: pulumi.ComponentResource,
  key: string,
): pulumi.Output<string | undefined> | undefined {
  const provider = component.getProvider("kubernetes:core/v1:Namespace");
  return provider ? settingOf(provider, key) : new pulumi.Config("kubernetes").getSecret(key);
}

function settingOf(provider: pulumi.ProviderResource, key: string): pulumi.Output<string | undefined> {
  const setting = providerSetting(provider, key);
  if (setting) return setting;
  const reason = `The Kubernetes provider's ${key} cannot be read, so its cluster is unknown. Pass a k8s.Provider.`;
  throw userError(reason, provider);
}
