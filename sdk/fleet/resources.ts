/** What a pod asks for, summed as the scheduler and a quota sum it. */
import type { Container, Labels, PodSpec } from "../model/kubernetes.ts";

/** By resource name, in thousandths, which keeps sums of CPU whole. */
export type Amounts = Record<string, number>;

const DECIMAL: Record<string, number> = { n: -9, u: -6, m: -3, "": 0, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = "KMGTPE";

export function thousandths(quantity = "0"): number {
  const [, digits = "0", suffix = ""] = /^([+-]?[\d.]+(?:[eE][+-]?\d+)?)(\D*)$/.exec(quantity) ?? [];
  const scale = suffix.endsWith("i") ? 1024 ** (BINARY.indexOf(suffix.charAt(0)) + 1) : 10 ** (DECIMAL[suffix] ?? 0);
  return Math.round(Number(digits) * scale * 1000);
}

export function amountsOf(quantities: Labels = {}): Amounts {
  return Object.fromEntries(Object.entries(quantities).map(([name, quantity]) => [name, thousandths(quantity)]));
}

/** Adds to `total` in place, and returns it. */
export function addTo(total: Amounts, amounts: Amounts, times = 1): Amounts {
  for (const name in amounts) total[name] = (total[name] ?? 0) + (amounts[name] ?? 0) * times;
  return total;
}

/** The largest amount of each resource in `all`. */
export function largest(all: Iterable<Amounts>): Amounts {
  const most: Amounts = {};
  for (const amounts of all) for (const name in amounts) most[name] = Math.max(most[name] ?? 0, amounts[name] ?? 0);
  return most;
}

function podTotal(spec: PodSpec, read: (resources: Container["resources"]) => Labels | undefined): Amounts {
  // Native sidecars run beside every container that starts after them.
  const running: Amounts = {};
  const peaks = spec.resources ? [amountsOf(read(spec.resources))] : [];
  for (const { resources, restartPolicy } of spec.initContainers ?? []) {
    if (restartPolicy === "Always") addTo(running, amountsOf(read(resources)));
    else peaks.push(addTo(amountsOf(read(resources)), running));
  }
  for (const { resources } of spec.containers) if (resources) addTo(running, amountsOf(read(resources)));
  const total = peaks.length > 0 ? largest([running, ...peaks]) : running;
  return spec.overhead ? addTo(total, amountsOf(spec.overhead)) : total;
}

/** A pod's requests, with 1 of the resource `pods`. The API server defaults a missing request to the limit, and so does this. */
export function requestsOf(spec: PodSpec): Amounts {
  const total = podTotal(spec, (resources) => resources && { ...resources.limits, ...resources.requests });
  total.pods = 1000;
  return total;
}

export function limitsOf(spec: PodSpec): Amounts {
  return podTotal(spec, (resources) => resources?.limits);
}
