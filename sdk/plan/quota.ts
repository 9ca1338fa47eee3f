import type { Container, Labels, PodSpec } from "../model/kubernetes.ts";
import type { Fleet } from "./fleet.ts";
import type { Workload } from "./workload.ts";

const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, "": 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = "KMGTPE";

/** A Kubernetes quantity in thousandths, which keeps sums of CPU whole. */
export function thousandths(quantity = "0"): number {
  const [, digits = "0", suffix = ""] = /^([+-]?[\d.]+(?:[eE][+-]?\d+)?)(\D*)$/.exec(quantity) ?? [];
  const scale = suffix.endsWith("i") ? 1024 ** (BINARY.indexOf(suffix.charAt(0)) + 1) : 10 ** (DECIMAL[suffix] ?? 0);
  return Math.round(Number(digits) * scale * 1000);
}

function podNeeds(spec: PodSpec, quotaKey: string): number {
  if (["pods", "count/pods", "count/replicasets.apps"].includes(quotaKey)) return thousandths("1");
  const resource = quotaKey.replace(/^(?:requests|limits)\./, "");
  const amount = ({ resources }: Container): number => {
    const limit = resources?.limits?.[resource];
    return thousandths(quotaKey.startsWith("limits.") ? limit : (resources?.requests?.[resource] ?? limit));
  };
  const { sidecars = [], inits = [] } = Object.groupBy(spec.initContainers ?? [], ({ restartPolicy }) =>
    restartPolicy === "Always" ? "sidecars" : "inits",
  );
  const running = [...spec.containers, ...sidecars].reduce((sum, container) => sum + amount(container), 0);
  return Math.max(running, ...inits.map(amount));
}

/** Names the quota that has no room for one more pod. A scoped quota is left to the dry run. */
export function fullQuota(fleet: Fleet, { namespace, template }: Workload): string | undefined {
  if (!template) return undefined;
  for (const { metadata, spec, status } of fleet.within("ResourceQuota", namespace)) {
    if (spec?.scopes?.length || spec?.scopeSelector) continue;
    for (const [key, hard] of Object.entries(spec?.hard ?? {})) {
      const needs = podNeeds(template.spec, key);
      const used = status?.used?.[key];
      if (needs > 0 && thousandths(used) + needs > thousandths(hard)) {
        return `ResourceQuota ${metadata.name} has no room for one more pod (${key}: ${used ?? 0} of ${hard} used)`;
      }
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
  // What an old pod's own sidecars use is not known, nor what a LimitRange gave it.
  if (!template || pods.some(({ spec }) => size(spec) > size(template.spec))) return false;
  return Object.entries(requested ?? {}).some(([key, amount]) => {
    const freed = podNeeds(template.spec, key);
    return freed > 0 && thousandths(used?.[key]) - freed + thousandths(amount) > thousandths(limited?.[key]);
  });
}
