import { NAME_LABEL, type SeenLabels } from "./admission/selector.ts";
import { podTemplateOf, type Subject, WORKLOADS } from "./subject.ts";
import type { Maybe } from "./truth.ts";

export const ENDPOINT_SLICE = "EndpointSlice.discovery.k8s.io";

export interface ServiceRef {
  namespace: string;
  name: string;
}

/** The objects bound for one cluster, or read from it, which rules consult about each other. */
export class Inventory {
  readonly #byType: Map<string, Subject[]>;

  constructor(subjects: readonly Subject[]) {
    this.#byType = Map.groupBy(subjects, ({ type }) => type);
  }

  of(...types: string[]): Subject[] {
    return types.flatMap((type) => this.#byType.get(type) ?? []);
  }

  /** Manifests often leave the namespace to whoever applies them, so an object without one may be in any. */
  find(type: string, { namespace, name }: { namespace?: string; name: string }): Subject | undefined {
    const named = this.of(type).filter((subject) => subject.name === name);
    return named.find((subject) => subject.namespace === namespace) ?? named.find((subject) => !subject.namespace);
  }

  /** Where no Namespace object shows them all, `hidden` is set. */
  namespaceLabels(name: string): SeenLabels {
    const objects = this.of("Namespace").filter((subject) => subject.name === name);
    const fields = objects.map(({ body }) => body.at("metadata", "labels"));
    const known = new Map([...fields.flatMap((labels) => [...labels.entries()]), [NAME_LABEL, name] as const]);
    const complete = objects.some(({ partial }) => !partial) && !fields.some((labels) => labels.unknown);
    return complete ? { known } : { known, hidden: `the Namespace ${name}` };
  }

  /** The workloads and pods that a Service sends traffic to. */
  backends(service: ServiceRef): Subject[] {
    const selector = [...this.selectorOf(service)];
    if (selector.length === 0) return [];
    return this.of(...WORKLOADS).filter((workload) => {
      if ((workload.namespace ?? service.namespace) !== service.namespace) return false;
      const { known } = podLabels(workload);
      return selector.every(([key, value]) => known.get(key) === value);
    });
  }

  selectorOf(service: ServiceRef): Map<string, Maybe<string>> {
    return this.find("Service", service)?.body.at("spec", "selector").entries() ?? new Map<string, string>();
  }

  /** Whether the Service is an alias of some host, with no pods of its own. */
  isExternal(service: ServiceRef): boolean {
    return this.find("Service", service)?.body.at("spec", "type").raw === "ExternalName";
  }
}

export function podLabels(workload: Subject): SeenLabels {
  const labels = podTemplateOf(workload).at("metadata", "labels");
  const known = labels.entries();
  return workload.partial || labels.unknown ? { known, hidden: `the pods of ${workload.id}` } : { known };
}
