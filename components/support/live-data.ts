/**
 * ConfigMaps and Secrets whose data changes in place. The provider would delete and recreate them, and whoever started in
 * between would find none. A patch is never replaced, so the object stands for its existence and a patch for its data.
 */
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

type Metadata = pulumi.Input<k8s.types.input.meta.v1.ObjectMeta>;

/** An update of the object could apply its first data again, so a change of its annotations must not cause one. */
const MARKS = ["metadata.annotations"];

function patchMetadata(metadata: Metadata | undefined): Metadata {
  return pulumi.output(metadata).apply((own) => ({
    name: own?.name,
    namespace: own?.namespace,
    annotations: { "pulumi.com/patchForce": "true" },
  }));
}

export function liveConfigMap(
  name: string,
  args: k8s.core.v1.ConfigMapArgs,
  options: pulumi.CustomResourceOptions,
): pulumi.Resource {
  const configMap = new k8s.core.v1.ConfigMap(name, args, { ...options, ignoreChanges: [...MARKS, "data"] });
  const patch = { metadata: patchMetadata(args.metadata), data: args.data };
  return new k8s.core.v1.ConfigMapPatch(name, patch, { ...options, dependsOn: [configMap] });
}

export function liveSecret(
  name: string,
  args: k8s.core.v1.SecretArgs,
  options: pulumi.CustomResourceOptions,
): pulumi.Resource {
  const secret = new k8s.core.v1.Secret(name, args, { ...options, ignoreChanges: [...MARKS, "data", "stringData"] });
  const patch = { metadata: patchMetadata(args.metadata), stringData: args.stringData };
  // Undoing the patch would leave a TLS Secret without its keys, which the server refuses. They go with the Secret.
  return new k8s.core.v1.SecretPatch(name, patch, { ...options, dependsOn: [secret], retainOnDelete: true });
}
