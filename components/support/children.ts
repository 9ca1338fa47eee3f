import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { withoutEmptySecrets } from "../lifecycle/host/secrets.ts";
import { access, type Part } from "../objects/access.ts";
import { isPending } from "./pending.ts";

/**
 * A resource's arguments, built from settings that may be secret or not known yet. Which keys they have is not known
 * either, so each key that the resource asks for gives an Output.
 */
export function from<Settings, Args extends object>(
  settings: pulumi.Output<Settings>,
  build: (known: Settings) => Args,
): Args {
  const built = (settings as pulumi.OutputInstance<Settings>).apply(build) as pulumi.OutputInstance<Args>;
  return new Proxy({} as Args, {
    get: (_, key) => withoutEmptySecrets(built.apply((args) => args[key as keyof Args])),
  });
}

/**
 * The resources that stand in for an argument that is left out. Only that argument is waited for, so a preview shows
 * them even while the others are unknown.
 */
export function unlessGiven(
  argument: pulumi.Input<string | undefined>,
  create: () => pulumi.Resource[],
): pulumi.Input<pulumi.Resource[]> {
  const decide = (known: unknown): pulumi.Resource[] => (known === undefined ? create() : []);
  return isPending(argument) ? pulumi.output(argument).apply(decide) : decide(argument);
}

type Access = ReturnType<typeof access>;

/** A part's ServiceAccount, with its role and binding. */
export function grantAccess(
  name: string,
  part: Part,
  namespace: pulumi.Output<string>,
  options: pulumi.CustomResourceOptions,
): pulumi.Resource[] {
  const object = <Key extends keyof Access>(key: Key): Access[Key] =>
    from(namespace, (home) => access(part, home)[key]);
  return [
    new k8s.core.v1.ServiceAccount(`${name}-${part}`, object("account"), options),
    new k8s.rbac.v1.ClusterRole(`${name}-${part}`, object("role"), options),
    new k8s.rbac.v1.ClusterRoleBinding(`${name}-${part}`, object("binding"), options),
  ];
}
