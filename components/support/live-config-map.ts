import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

/**
 * A ConfigMap whose data changes in place. The provider would delete and recreate it, and whoever started in between
 * would find none. A patch is never replaced, so the ConfigMap stands for its existence and a patch for its data.
 */
export function liveConfigMap(
  name: string,
  args: k8s.core.v1.ConfigMapArgs,
  options: pulumi.CustomResourceOptions,
): pulumi.Resource {
  const configMap = new k8s.core.v1.ConfigMap(name, args, { ...options, ignoreChanges: ["data"] });
  const metadata = pulumi.output(args.metadata).apply((own) => ({
    name: own?.name,
    namespace: own?.namespace,
    annotations: { "pulumi.com/patchForce": "true" },
  }));
  return new k8s.core.v1.ConfigMapPatch(name, { metadata, data: args.data }, { ...options, dependsOn: [configMap] });
}
