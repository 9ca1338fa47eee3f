import { cached } from "../../model/cached.ts";
import type { PodTemplate } from "../../model/kubernetes.ts";
import { PART_LABEL } from "../../model/names.ts";
import { selectedContainers } from "../../model/security-policy/selects.ts";
import type { StoredPolicy } from "../install/installed.ts";

/** The policies that select each container, by its name. */
type Selection = Map<string, StoredPolicy[]>;

/** A trial's copy is gone in minutes. A stage's copy is what enforces its policy meanwhile, and so counts. */
const isTrialCopy = ({ metadata }: StoredPolicy): boolean => metadata.labels?.[PART_LABEL] === "trial";

/** Which policies select a pod. It is worked out once for all pods that are alike. */
export class Selections {
  readonly #byNamespace: Map<string | undefined, StoredPolicy[]>;
  readonly #known = new Map<string, Selection>();

  constructor(policies: StoredPolicy[]) {
    const lasting = policies.filter((policy) => !isTrialCopy(policy));
    this.#byNamespace = Map.groupBy(lasting, ({ metadata }) => metadata.namespace);
  }

  of(namespace: string, { metadata, spec }: PodTemplate): Selection {
    const pod = { namespace, labels: metadata?.labels, containers: spec.containers.map(({ name }) => name) };
    return cached(this.#known, JSON.stringify(pod), () => {
      const selection: Selection = new Map(pod.containers.map((name) => [name, []]));
      for (const policy of [namespace, undefined].flatMap((scope) => this.#byNamespace.get(scope) ?? [])) {
        for (const name of selectedContainers(policy, pod)) selection.get(name)?.push(policy);
      }
      return selection;
    });
  }
}
