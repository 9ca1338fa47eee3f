import type { Fleet } from "../../fleet/fleet.ts";
import { limitsOf, requestsOf, thousandths } from "../../fleet/resources.ts";
import type { Workload } from "../../fleet/workload.ts";
import type { Labels, PodSpec, ResourceQuota } from "../../model/kubernetes.ts";

function podNeeds(spec: PodSpec, quotaKey: string): number {
  if (["count/pods", "count/replicasets.apps"].includes(quotaKey)) return thousandths("1");
  const amounts = quotaKey.startsWith("limits.") ? limitsOf(spec) : requestsOf(spec);
  return amounts[quotaKey.replace(/^(?:requests|limits)\./, "")] ?? 0;
}

/** Names the quota that has no room for one more pod. A scoped quota is left to the dry run. */
export function fullQuota(fleet: Fleet, { namespace, template }: Workload): string | undefined {
  if (!template) return undefined;
  const unscoped = fleet.within("ResourceQuota", namespace).filter(({ spec }) => !isScoped(spec));
  return unscoped.map((quota) => whyFull(quota, template.spec)).find((cause) => cause !== undefined);
}

function isScoped({ scopes = [], scopeSelector }: ResourceQuota["spec"] = {}): boolean {
  return scopes.length > 0 || scopeSelector !== undefined;
}

function whyFull({ metadata, spec, status }: ResourceQuota, pod: PodSpec): string | undefined {
  for (const [key, hard] of Object.entries(spec?.hard ?? {})) {
    const needs = podNeeds(pod, key);
    const used = status?.used?.[key];
    if (needs > 0 && thousandths(used) + needs > thousandths(hard)) {
      return `ResourceQuota ${metadata.name} has no room for one more pod (${key}: ${used ?? 0} of ${hard} used)`;
    }
  }
  return undefined;
}

/** Whether a dry run's quota error would stand even with an old pod gone, because injection makes the pod larger. */
export function outgrowsQuota({ template, pods }: Workload, refusal: string): boolean {
  const [, ...lists] = /requested: (\S+), used: (\S+), limited: (\S+)/.exec(refusal) ?? [];
  const [requested, used, limited] = lists.map(
    (list) => Object.fromEntries(list.split(",").map((pair) => pair.split("="))) as Labels,
  );
  const size = ({ containers, initContainers = [] }: PodSpec): number => containers.length + initContainers.length;
  // The template does not show what an old pod's injected sidecars use, so the room that it frees is unknown.
  if (!template || pods.some(({ spec }) => size(spec) > size(template.spec))) return false;
  return Object.entries(requested ?? {}).some(([key, amount]) => {
    const freed = podNeeds(template.spec, key);
    return freed > 0 && thousandths(used?.[key]) - freed + thousandths(amount) > thousandths(limited?.[key]);
  });
}
