/** A dry run of the stamp. A webhook on Deployments can change the template with it, and the restart would ship that. */
import { isDeepStrictEqual } from "node:util";
import type { Workload } from "../../fleet/workload.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import { isApiError } from "../../model/errors.ts";
import type { Controller, PodTemplate } from "../../model/kubernetes.ts";
import { STAMP_ANNOTATION } from "../../model/names.ts";
import { excerpt, listSome } from "../../model/wording.ts";

/** `changed` names the fields, and never gives their values. */
export type StampTrial = { verdict: "clean" | "unknown" } | { verdict: "rewritten"; changed: string };

const TRIAL_STAMP = "dry-run";

export async function tryStamp(cluster: Cluster, { controller, namespace, name }: Workload): Promise<StampTrial> {
  if (!controller) return { verdict: "unknown" };
  const patch = { spec: { template: { metadata: { annotations: { [STAMP_ANNOTATION]: TRIAL_STAMP } } } } };
  try {
    const stamped = await cluster.patch<Controller>(RESOURCES.Deployment, { namespace, name }, patch, { dryRun: true });
    // Somebody has changed the Deployment since it was read, so a difference would not be a webhook's.
    if ((stamped.metadata.generation ?? 0) > (controller.metadata.generation ?? 0) + 1) return { verdict: "clean" };
    const changed = differences(withStamp(controller.spec.template), withStamp(stamped.spec.template), "");
    return changed.length > 0 ? { verdict: "rewritten", changed: excerpt(listSome(changed)) } : { verdict: "clean" };
  } catch (error) {
    if (!isApiError(error) || error.code === 0 || error.code === 401) throw error;
    return { verdict: "unknown" };
  }
}

function withStamp({ metadata, spec }: PodTemplate): PodTemplate {
  return { metadata: { ...metadata, annotations: { ...metadata?.annotations, [STAMP_ANNOTATION]: "" } }, spec };
}

function differences(before: unknown, after: unknown, path: string): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (!isObject(before) || !isObject(after)) return [path];
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].flatMap((key) => differences(before[key], after[key], path ? `${path}.${key}` : key));
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}
