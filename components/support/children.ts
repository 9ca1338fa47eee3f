import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { access, type Part } from "../objects/access.ts";

/**
 * A resource's arguments, built from settings that may not be known yet. An Output has a property for each of its
 * value's, so it can stand where the arguments do; only its type does not say so.
 */
export function from<Settings, Args>(settings: pulumi.Output<Settings>, build: (known: Settings) => Args): Args {
  return (settings as pulumi.OutputInstance<Settings>).apply(build) as Args;
}

/** A part's ServiceAccount, with its role and binding. */
export function grantAccess(
  name: string,
  part: Part,
  namespace: pulumi.Output<string>,
  options: pulumi.CustomResourceOptions,
): pulumi.Resource[] {
  const objects = from(namespace, (name) => access(part, name));
  return [
    new k8s.core.v1.ServiceAccount(`${name}-${part}`, objects.account, options),
    new k8s.rbac.v1.ClusterRole(`${name}-${part}`, objects.role, options),
    new k8s.rbac.v1.ClusterRoleBinding(`${name}-${part}`, objects.binding, options),
  ];
}
