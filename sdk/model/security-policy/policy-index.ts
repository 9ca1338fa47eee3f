import { cached } from "../cached.ts";
import { type SelectedPod, type SelectingPolicy, selects } from "./selects.ts";

/** The same for two policies just if they select alike. */
export const selectorKeyOf = ({ metadata, spec }: SelectingPolicy): string =>
  JSON.stringify([metadata.namespace, spec?.selector]);

/** Which of many policies select a pod. Each selector of its namespace, or of the cluster, is asked once. */
export class PolicyIndex<Policy extends SelectingPolicy> {
  readonly #byNamespace: Map<string, [Policy, ...Policy[]][]>;
  readonly #lists = new Map<string, Policy[]>();

  constructor(policies: readonly Policy[]) {
    const alike = [...Map.groupBy(policies, selectorKeyOf).values()] as [Policy, ...Policy[]][];
    this.#byNamespace = Map.groupBy(alike, ([{ metadata }]) => metadata.namespace ?? "");
  }

  /** Pods that the same policies select get the same array, so that it can be the key of a cache. */
  selecting(pod: SelectedPod): readonly Policy[] {
    const [own, shared] = [pod.namespace, ""].map((namespace) => this.#byNamespace.get(namespace) ?? []);
    const candidates = [...(shared ?? []), ...(own ?? [])];
    const taken = candidates.map(([first]) => (selects(first, pod) ? 1 : 0));
    const isOwn = taken.lastIndexOf(1) >= (shared?.length ?? 0);
    const key = isOwn ? `${pod.namespace}/${taken.join("")}` : taken.slice(0, shared?.length).join("");
    return cached(this.#lists, key, () => candidates.filter((_, index) => taken[index]).flat());
  }
}
