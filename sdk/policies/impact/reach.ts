/** Whom a selector takes. A program may have hundreds of policies, so replicas, and selectors that are alike, are judged once. */
import type { Workload } from "../../fleet/workload.ts";
import { firstGaps } from "../../kubearmor/coverage/gaps.ts";
import { type Place, placeOf } from "../../kubearmor/ineffective.ts";
import type { Gap } from "../../kubearmor/injection/protection.ts";
import { cached } from "../../model/cached.ts";
import type { Pod, PodTemplate } from "../../model/kubernetes.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import { selectorKeyOf } from "../../model/security-policy/policy-index.ts";
import { selectableLabels, selectedContainers, type SelectedPod } from "../../model/security-policy/selects.ts";
import type { ClusterSnapshot } from "./snapshot.ts";

/** The pods of a workload that no selector can tell apart. A workload with no pods at present has its template. */
export class Replicas implements SelectedPod {
  readonly workload: Workload;
  readonly namespace: string;
  readonly labels: SelectedPod["labels"];
  readonly containers: string[];
  /** Those that have a node. */
  readonly pods: Pod[];
  readonly #like: PodTemplate;
  readonly #snapshot: ClusterSnapshot;
  #gaps?: (Gap<string> | undefined)[];

  constructor(workload: Workload, like: PodTemplate, pods: Pod[], snapshot: ClusterSnapshot) {
    this.workload = workload;
    this.namespace = workload.namespace;
    this.labels = like.metadata?.labels;
    this.containers = like.spec.containers.map(({ name }) => name);
    this.pods = pods.filter(({ spec }) => spec.nodeName);
    this.#like = like;
    this.#snapshot = snapshot;
  }

  /** The first gap of each pod. A protected one has undefined. */
  get gaps(): (Gap<string> | undefined)[] {
    const { nodes, installed, config } = this.#snapshot;
    this.#gaps ??= firstGaps(
      { nodes, installed: { ...installed, untracked: config?.untracked } },
      this.workload,
      this.pods,
    );
    return this.#gaps;
  }

  /** By container. */
  places(): [string, Place][] {
    const { nodes } = this.#snapshot;
    const enforcer = this.pods.map(({ spec }) => nodes.enforcerOf(spec.nodeName)).find((each) => each === "apparmor");
    const { spec } = this.workload.template ?? this.#like;
    return this.#like.spec.containers.map((each) => [each.name, placeOf(each, spec, enforcer)]);
  }
}

function replicasOf(workload: Workload, snapshot: ClusterSnapshot): Replicas[] {
  const { pods, template } = workload;
  if (pods.length === 0) return template ? [new Replicas(workload, template, [], snapshot)] : [];
  const alike = Map.groupBy(pods, ({ metadata, spec }) =>
    [...selectableLabels(metadata.labels), ...spec.containers.map(({ name }) => name)].join(),
  );
  return [...alike.values()].map((group) => new Replicas(workload, group[0] as Pod, group, snapshot));
}

export class Reaches {
  readonly #snapshot: ClusterSnapshot;
  readonly #replicas = new Map<string, Replicas[]>();
  readonly #reaches = new Map<string, Replicas[]>();

  constructor(snapshot: ClusterSnapshot) {
    this.#snapshot = snapshot;
  }

  /** Policies that select alike get the same array. */
  of(policy: PolicyObject): Replicas[] {
    return cached(this.#reaches, selectorKeyOf(policy), () =>
      this.within(policy.metadata.namespace).filter((each) => selectedContainers(policy, each).length > 0),
    );
  }

  /** All of a namespace, or of the cluster. */
  within(namespace = ""): Replicas[] {
    const { workloads } = this.#snapshot;
    return cached(this.#replicas, namespace, () =>
      namespace
        ? (workloads.get(namespace) ?? []).flatMap((workload) => replicasOf(workload, this.#snapshot))
        : [...workloads.keys()].flatMap((each) => (each ? this.within(each) : [])),
    );
  }
}

/** Each caller may lay its program's settings over the one read, of which only `untracked` bears on a reach. */
const known = new WeakMap<ClusterSnapshot["workloads"], Map<string | undefined, Reaches>>();

export function reachesIn(snapshot: ClusterSnapshot): Reaches {
  const bySettings = cached(known, snapshot.workloads, () => new Map<string | undefined, Reaches>());
  return cached(bySettings, snapshot.config?.untracked, () => new Reaches(snapshot));
}

/** `derive`, worked out once for each reach. */
export function perReach<Value>(derive: (reach: Replicas[]) => Value): (reach: Replicas[]) => Value {
  const values = new WeakMap<Replicas[], Value>();
  return (reach) => cached(values, reach, () => derive(reach));
}

export const namespacesOf = perReach((reach) => [...new Set(reach.map(({ namespace }) => namespace))]);
export const keysOf = (some: Iterable<Replicas>): string[] => [
  ...new Set(Array.from(some, ({ workload }) => workload.key)),
];
