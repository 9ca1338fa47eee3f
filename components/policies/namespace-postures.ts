import * as k8s from "@pulumi/kubernetes";
import type * as pulumi from "@pulumi/pulumi";
import { annotationsFor, type NamespacePostures } from "../../sdk/model/security-policy/namespace-settings.ts";
import { from } from "../support/children.ts";

/** Each patch owns only its annotations: removing an entry takes them off, and leaves the namespace. */
export function annotateNamespaces(
  name: string,
  namespaces: string[],
  postures: pulumi.Output<NamespacePostures>,
  options: pulumi.CustomResourceOptions,
): void {
  for (const namespace of namespaces) {
    const patch = from(postures, (known) => ({
      metadata: {
        name: namespace,
        annotations: { ...annotationsFor(known[namespace]), "pulumi.com/patchForce": "true" },
      },
    }));
    new k8s.core.v1.NamespacePatch(`${name}-posture-${namespace}`, patch, options);
  }
}
