/** Resources that exist only for some clusters and settings. Each function's result is for a `dependsOn`. */
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import type { Part } from "../objects/access.ts";
import { criticalQuota, needsQuota, securityConstraints } from "../objects/admission.ts";
import { priorityClass, type PriorityPart } from "../objects/priority.ts";
import type { AgentSettings } from "../settings/agent.ts";
import type { PodSettings } from "../settings/pod.ts";
import { from, unlessGiven } from "./children.ts";

/** The part's own class, unless its arguments name another. */
export function priorityFor(
  name: string,
  part: PriorityPart,
  { priorityClassName }: { priorityClassName?: pulumi.Input<string | undefined> },
  options: pulumi.CustomResourceOptions,
): pulumi.Input<pulumi.Resource[]> {
  return unlessGiven(priorityClassName, () => [
    new k8s.scheduling.v1.PriorityClass(`${name}-${part}`, priorityClass(part), options),
  ]);
}

/** It is made on any cluster, since it does no harm, and nothing says whether an API server demands it. */
export function quotaFor(
  name: string,
  part: Part,
  { pod, namespace }: { pod: pulumi.Output<PodSettings>; namespace: pulumi.Output<string> },
  options: pulumi.CustomResourceOptions,
): pulumi.Output<pulumi.Resource[]> {
  const quota = from(namespace, (known) => criticalQuota(part, known));
  return pulumi
    .all([pod, namespace])
    .apply((known) => (needsQuota(...known) ? [new k8s.core.v1.ResourceQuota(`${name}-${part}`, quota, options)] : []));
}

export function constraintsFor(
  name: string,
  settings: pulumi.Output<AgentSettings>,
  openShift: pulumi.Output<boolean>,
  options: pulumi.CustomResourceOptions,
): pulumi.Output<pulumi.Resource[]> {
  // These follow from arguments, which may be secret.
  const { users, allowedCapabilities } = from(settings, securityConstraints) as Record<string, unknown>;
  return pulumi.all([settings, openShift]).apply(([known, isNeeded]) => {
    const object = { ...securityConstraints(known), users, allowedCapabilities };
    return isNeeded ? [new k8s.apiextensions.CustomResource(name, object, options)] : [];
  });
}

/** `dependsOn` takes a list of resources, or one Output of such a list, but no list of those. */
export function allOf(...lists: pulumi.Input<pulumi.Resource[]>[]): pulumi.Output<pulumi.Resource[]> {
  return pulumi.all(lists).apply((known) => known.flat());
}
