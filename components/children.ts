import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { access, type Part } from "./objects/access.ts";

/** A part's ServiceAccount, with its role and binding. */
export function grantAccess(
  name: string,
  part: Part,
  namespace: pulumi.Output<string>,
  options: pulumi.CustomResourceOptions,
): pulumi.Resource[] {
  const objects = namespace.apply((value) => access(part, value));
  return [
    new k8s.core.v1.ServiceAccount(`${name}-${part}`, objects.account, options),
    new k8s.rbac.v1.ClusterRole(`${name}-${part}`, objects.role, options),
    new k8s.rbac.v1.ClusterRoleBinding(`${name}-${part}`, objects.binding, options),
  ];
}
