import { cached } from "../model/cached.ts";
import { NAME_LABEL } from "../model/selector.ts";
import type { MetadataMap } from "./admission/metadata-tests.ts";
import type { SeenLabels } from "./admission/selector.ts";
import { podTemplateOf, type Subject, WORKLOADS } from "./subject.ts";
import { isKnown, type Maybe } from "./truth.ts";

export const ENDPOINT_SLICE = "EndpointSlice.discovery.k8s.io";
export const SERVICE_NAME_LABEL = "kubernetes.io/service-name";

export interface ServiceRef {
  namespace: string;
  name: string;
}

const keyOf = (...parts: (string | undefined)[]): string => JSON.stringify(parts);

/** The objects bound for one cluster, or read from it, which rules consult about each other. */
export class Inventory {
  readonly #byType: Map<string, Subject[]>;
  readonly #byName: Map<string, Subject[]>;
  readonly #derived = new Map<string, unknown>();

  constructor(subjects: readonly Subject[]) {
    this.#byType = Map.groupBy(subjects, ({ type }) => type);
    this.#byName = Map.groupBy(subjects, ({ type, namespace, name }) => keyOf(type, namespace, name));
  }

  of(...types: string[]): Subject[] {
    return types.flatMap((type) => this.#byType.get(type) ?? []);
  }

  /** Works something out once for all the objects that are judged, which keeps an audit linear in their number. */
  once<T>(key: readonly (string | undefined)[], derive: () => T): T {
    return cached(this.#derived, keyOf(...key), derive) as T;
  }

  /** Manifests often leave the namespace to whoever applies them, so an object without one may be in any. */
  find(type: string, { namespace, name }: { namespace?: string; name: string }): Subject | undefined {
    return (this.#byName.get(keyOf(type, namespace, name)) ?? this.#byName.get(keyOf(type, undefined, name)))?.[0];
  }

  /** The labels of a namespace. `hidden` is set unless a whole Namespace object shows all of them. */
  namespaceLabels(name: string): SeenLabels {
    return this.once(["labels", name], () => {
      const objects = this.#byName.get(keyOf("Namespace", undefined, name)) ?? [];
      const fields = objects.map(({ body }) => body.at("metadata", "labels"));
      const known = new Map([...fields.flatMap((labels) => [...labels.entries()]), [NAME_LABEL, name] as const]);
      const complete = objects.some(({ partial }) => !partial) && !fields.some((labels) => labels.unknown);
      return complete ? { known } : { known, hidden: `the Namespace ${name}` };
    });
  }

  workloadsIn(namespace: string | undefined): Subject[] {
    return (
      this.once(["workloads"], () => Map.groupBy(this.of(...WORKLOADS), (it) => it.namespace)).get(namespace) ?? []
    );
  }

  /** The workloads and pods that a Service sends traffic to. */
  backends(service: ServiceRef, selector = this.selectorOf(service)): Subject[] {
    const terms = [...selector];
    const fewest = (namespace: string | undefined): Subject[] =>
      terms.map(([key, value]) => this.#labelled(namespace, key, value)).sort((a, b) => a.length - b.length)[0] ?? [];
    return [...fewest(service.namespace), ...fewest(undefined)].filter((workload) => {
      const { known } = podMetadata(workload, "labels");
      return terms.every(([key, value]) => known.get(key) === value);
    });
  }

  selectorOf(service: ServiceRef): Map<string, Maybe<string>> {
    return this.find("Service", service)?.body.at("spec", "selector").entries() ?? new Map<string, string>();
  }

  /** Whether the Service is an alias of some host, with no pods of its own. */
  isExternal(service: ServiceRef): boolean {
    return this.find("Service", service)?.body.at("spec", "type").raw === "ExternalName";
  }

  #labelled(namespace: string | undefined, key: string, value: Maybe<string>): Subject[] {
    const byLabel = this.once(["labelled", namespace], () => {
      const labels = this.workloadsIn(namespace).flatMap((workload) =>
        [...podMetadata(workload, "labels").known].map((label) => ({ label, workload })),
      );
      const groups = Map.groupBy(labels, ({ label }) => JSON.stringify(label));
      return new Map([...groups].map(([label, holders]) => [label, holders.map(({ workload }) => workload)]));
    });
    return isKnown(value) ? (byLabel.get(keyOf(key, value)) ?? []) : [];
  }
}

export function podMetadata(workload: Subject, map: MetadataMap): SeenLabels {
  const field = podTemplateOf(workload).at("metadata", map);
  const known = field.entries();
  return workload.partial || field.unknown ? { known, hidden: `the pods of ${workload.id}` } : { known };
}
