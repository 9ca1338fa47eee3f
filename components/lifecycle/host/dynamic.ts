import * as pulumi from "@pulumi/pulumi";
import type { Kind } from "./lifecycle.ts";
import { urnOf } from "./outputs.ts";
import { secretsOf, settled, withoutEmptySecrets } from "./secrets.ts";

/**
 * The dynamic provider as Pulumi stores it: source text that only loads the installed package. Pulumi's closure
 * serialiser would write the same, but it is slow, and it fails under Bun and in some pnpm layouts.
 */
function shim(kind: Kind): string {
  return `const load = async () => (await import("pulumi-kubearmor/provider")).providerFor("${kind}");
const forward = (method) => [method, async (...args) => (await load())[method](...args)];
exports.handler = () => Object.fromEntries(["check", "diff", "create", "update", "read", "delete"].map(forward));
`;
}

export const dynamicToken = (kind: Kind): string => `pulumi-nodejs:dynamic/kubearmor:${kind}`;
export const pluginToken = (kind: Kind): string => `kubearmor:lifecycle:${kind}`;

let pluginVersion: string | undefined;

export const tokenOf = (kind: Kind): string => (pluginVersion ? pluginToken(kind) : dynamicToken(kind));

/** From now on, this process's lifecycle resources are served by the `kubearmor` plugin, not by a dynamic provider. */
export function serveFromPlugin(version: string): void {
  pluginVersion = version;
}

export interface LifecycleOptions<Outputs> extends pulumi.CustomResourceOptions {
  parent: pulumi.Resource;
  /** The names of the outputs to expose. List the secret ones in `additionalSecretOutputs` too. */
  outputs: readonly (keyof Outputs & string)[];
}

export type LifecycleResource<Outputs> = pulumi.CustomResource & {
  readonly [Key in keyof Outputs]: pulumi.Output<Outputs[Key]>;
};

/** Registers a resource that the lifecycle of this kind manages. The inputs `logUrn`, `preview` and `secrets` are reserved. */
export function lifecycleResource<Outputs>(
  kind: Kind,
  name: string,
  inputs: pulumi.Inputs,
  { outputs, ...options }: LifecycleOptions<Outputs>,
): LifecycleResource<Outputs> {
  const type = tokenOf(kind);
  const properties = {
    ...Object.fromEntries(outputs.map((output) => [output, undefined])),
    ...withoutEmptySecrets(inputs),
    secrets: secretsToHide(inputs, options),
    // Pulumi tells a dynamic provider neither its URN nor whether this is a preview. `check` drops `preview` again.
    logUrn: urnOf(type, name, options.parent),
    preview: pulumi.runtime.isDryRun() || undefined,
    ...(pluginVersion ? {} : { __provider: shim(kind) }),
  };
  const resource = new Resource(type, name, properties, {
    ...options,
    version: pluginVersion,
    deleteBeforeReplace: true,
  });
  return resource as LifecycleResource<Outputs>;
}

/**
 * The texts that the provider must hide in its messages, since it is handed secrets as plain text. A secret is known
 * only once its Output resolves, so this waits for the resource's inputs and dependencies.
 */
async function secretsToHide(
  inputs: pulumi.Inputs,
  { parent, dependsOn }: Omit<LifecycleOptions<object>, "outputs">,
): Promise<unknown> {
  await Promise.all([settled(inputs), registered(dependsOn)]);
  const secrets = [...(secretsOf(parent) ?? [])].sort();
  return secrets.length > 0 ? pulumi.secret(secrets) : undefined;
}

/** Resolves once Pulumi is done with each of these resources. */
export function registered(resources: pulumi.ResourceOptions["dependsOn"]): Promise<unknown> {
  return settled(pulumi.output(resources).apply((all) => pulumi.all([all ?? []].flat().map(({ urn }) => urn))));
}

class Resource extends pulumi.CustomResource {}
