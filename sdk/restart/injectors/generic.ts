import { matchesGlob } from "../../model/glob.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { OptOut, PodTest } from "../../model/policy.ts";
import type { Exemption, Injector } from "./injector.ts";

/** Whether the pod has the container, annotation or label that an `until` or a `where` names. */
export function carries(pod: Pod, { container, image = "*", annotation, label, value }: PodTest): boolean {
  if (container !== undefined) {
    const sidecars = pod.spec.initContainers?.filter(({ restartPolicy }) => restartPolicy === "Always") ?? [];
    return [...pod.spec.containers, ...sidecars].some(
      (each) => each.name === container && matchesGlob(image, each.image ?? ""),
    );
  }
  const entries = (annotation === undefined ? pod.metadata.labels : pod.metadata.annotations) ?? {};
  const key = annotation ?? label ?? "";
  return Object.hasOwn(entries, key) && (value === undefined || entries[key] === value);
}

export function optOutExemption({ label, annotation, value }: OptOut): Exemption {
  const key = label ?? annotation ?? "";
  const part = label === undefined ? "annotations" : "labels";
  return {
    by: "template",
    key,
    value,
    read: (metadata) => metadata?.[part]?.[key],
    patch: (exempt, former) => ({ [part]: { [key]: exempt ? value : (former ?? null) } }),
  };
}

/** An injector known only by what it leaves on a pod. */
export function genericInjector(isCurrent: (pod: Pod) => boolean): Omit<Injector, "concerns"> {
  return {
    assumptions: [],
    statusOf: (pod) => (isCurrent(pod) ? "current" : "stale"),
    probeNodes: () => [undefined],
    aimProbe: (pod) => pod,
    trouble: () => undefined,
  };
}
