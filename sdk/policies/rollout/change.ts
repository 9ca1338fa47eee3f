/** A change of policies, set against the cluster's other policies and its pods. */
import { isDeepStrictEqual } from "node:util";
import type { Fleet } from "../../fleet/fleet.ts";
import { allWorkloads, findWorkload, type Workload, workloadUidOf } from "../../fleet/workload.ts";
import { type AgentConfig, posturesIn } from "../../kubearmor/agent-config.ts";
import { AgentNodes } from "../../kubearmor/injection/nodes.ts";
import { untrackedGap } from "../../kubearmor/injection/protection.ts";
import { cached } from "../../model/cached.ts";
import { digest } from "../../model/digest.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { flatten, type PolicyObject, type PolicySpec } from "../../model/security-policy/flatten.ts";
import type { PostureKind, Postures } from "../../model/security-policy/namespace-settings.ts";
import { PolicyIndex } from "../../model/security-policy/policy-index.ts";
import { appliesTo } from "../../model/security-policy/selects.ts";
import { withSelectorOf } from "../suspension/form.ts";
import {
  blockingKinds,
  identityOf,
  listOf,
  type NamedRule,
  type Restriction,
  restrictionOf,
} from "../trial/restriction.ts";
import { ROLLOUT_LABEL } from "./names.ts";
import type { PostureChange } from "./postures.ts";
import { isSame } from "./rename.ts";
import type { PolicyRef } from "./request.ts";

export interface PolicyChange {
  policy: PolicyObject;
  /** Its spec in the cluster, if it is there. */
  before?: PolicySpec;
  /** `policy` then has the old selector and no rules. */
  isRemoved?: boolean;
  /** Allow rules of the other changes, which its copy needs while it comes or goes. */
  borrowed?: PolicySpec;
}

/** A policy with no rules, which goes along with a change of postures: a sidecar writes a receipt for each new version. */
export const POSTURES_WITNESS: PolicyChange = {
  policy: { kind: "KubeArmorClusterPolicy", metadata: { name: "kubearmor-postures" }, spec: { action: "Audit" } },
};

export function removalsOf(removed: PolicyRef[], stored: PolicyObject[]): PolicyChange[] {
  return stored
    .filter((policy) => removed.some((other) => isSame(policy, other)))
    .map(({ spec: before, ...policy }) => {
      const spec = withSelectorOf(before, { action: "Audit" });
      return { policy: { ...policy, spec }, before, isRemoved: true };
    });
}

export function changesOf(wanted: PolicyObject[], stored: PolicyObject[]): PolicyChange[] {
  return wanted
    .map((policy) => ({ policy, before: stored.find((other) => isSame(policy, other))?.spec }))
    .filter(({ policy, before }) => !isDeepStrictEqual(policy.spec, before));
}

/** Whether a policy selects the pod, before its change or after. */
export function touches({ policy, before }: PolicyChange, pod: Pod): boolean {
  const { namespace = "" } = pod.metadata;
  return (
    appliesTo(policy, namespace, pod) ||
    (before !== undefined && appliesTo({ ...policy, spec: before }, namespace, pod))
  );
}

/** Whether the pod's profile changes. The witness selects every pod, and matters only where a posture does. */
export function concerns(changes: PolicyChange[], restrictions: Restrictions, pod: Pod): boolean {
  return changes.some((change) =>
    change.policy === POSTURES_WITNESS.policy ? restrictions.ofPod(pod).length > 0 : touches(change, pod),
  );
}

export const isList = ({ spec }: Pick<PolicyObject, "spec">): boolean =>
  flatten(spec).some(({ action }) => action === "Allow");

/** False for a policy that only audits, and replaces one that allowed nothing. */
export function mayRestrict({ policy, before = {} }: PolicyChange): boolean {
  return isList({ spec: before }) || flatten(policy.spec).some(({ action }) => action !== "Audit");
}

/** The pod may be gone, or its owners not yet listed. */
export function workloadKeyOf(fleet: Fleet, pod: Pod): string {
  return findWorkload(fleet, workloadUidOf(fleet, pod))?.key ?? `${pod.metadata.namespace}/Pod/${pod.metadata.name}`;
}

export interface Affected {
  workload: Workload;
  /** Its running pods that the change restricts, each with the restrictions of its containers. */
  pods: { pod: Pod; restrictions: Restriction[] }[];
}

/** One container's Allow rules of one kind, before the change and after. */
export interface ListChange {
  pod: Pod;
  before: NamedRule[];
  after: NamedRule[];
}

type Flattened = PolicyObject & { rules: NamedRule[] };

export const namedRules = ({ metadata, spec }: PolicyObject): NamedRule[] =>
  flatten(spec).map((rule) => ({ ...rule, policy: metadata.name }));

const flattened = (policy: PolicyObject): Flattened => ({ ...policy, rules: namedRules(policy) });

const rulesOf = (policies: readonly Flattened[]): NamedRule[] => policies.flatMap(({ rules }) => rules);

/** Whom a change restricts, and how. */
export class Restrictions {
  readonly nodes: AgentNodes;
  readonly config: AgentConfig;
  readonly postures?: PostureChange;
  readonly #fleet: Fleet;
  readonly #before: PolicyIndex<Flattened>;
  readonly #after: PolicyIndex<Flattened>;
  /** By the policies that select a container after the change, those before it, and the context. */
  readonly #shared = new Map<unknown, Map<unknown, Map<string, Restriction | undefined>>>();
  /** Replicas have the same labels, and so share an answer. */
  readonly #known = new Map<string, Restriction | undefined>();

  constructor(
    changes: PolicyChange[],
    stored: PolicyObject[],
    fleet: Fleet,
    config: AgentConfig & { postureChange?: PostureChange },
  ) {
    this.postures = config.postureChange;
    this.#fleet = fleet;
    this.config = config;
    this.nodes = new AgentNodes(fleet);
    const before = stored.map(flattened);
    this.#before = new PolicyIndex(before);
    const untouched = before.filter((other) => !changes.some(({ policy }) => isSame(policy, other)));
    this.#after = new PolicyIndex([...changes.map(({ policy }) => flattened(policy)), ...untouched]);
  }

  of({ metadata: { namespace = "", labels }, spec: { nodeName } }: Pod, container: string): Restriction | undefined {
    if (labels?.[ROLLOUT_LABEL] || untrackedGap(namespace, this.nodes.poolOf(nodeName), this.config.untracked)) {
      return undefined;
    }
    const context = { ...this.#posturesIn(namespace), enforcer: this.nodes.enforcerOf(nodeName) };
    const subject = { namespace, labels, containers: [container] };
    return cached(this.#known, JSON.stringify([subject, context]), () => {
      const [before, after] = [this.#before.selecting(subject), this.#after.selecting(subject)];
      const byContext = cached(
        cached(this.#shared, after, () => new Map()),
        before,
        () => new Map(),
      );
      const shared = cached(byContext, JSON.stringify(context), () =>
        restrictionOf(rulesOf(before), rulesOf(after), context),
      );
      // Its rules are shared, and the object is its own, by which `distinct` tells workloads apart.
      return shared && { ...shared };
    });
  }

  ofPod(pod: Pod): Restriction[] {
    const containers = [...pod.spec.containers, ...(pod.spec.initContainers ?? [])];
    return containers.flatMap(({ name }) => this.of(pod, name) ?? []);
  }

  /** The workloads that it would restrict, by their templates, and that have no pod to hear. */
  idle(): string[] {
    return this.#templates().flatMap(({ key, pod }) => (this.ofPod(pod).length > 0 ? key : []));
  }

  affected(): Affected[] {
    return allWorkloads(this.#fleet).flatMap((workload) => {
      const pods = workload.pods
        .filter(({ spec }) => spec.nodeName)
        .map((pod) => ({ pod, restrictions: this.ofPod(pod) }))
        .filter(({ restrictions }) => restrictions.length > 0);
      return pods.length > 0 ? [{ workload, pods }] : [];
    });
  }

  /** Each way in which it restricts some workload, with a pod or a template that it restricts so. */
  distinct(): { pod: Pod; restriction: Restriction }[] {
    const running = allWorkloads(this.#fleet).flatMap(({ pods }) => pods.filter(({ spec }) => spec.nodeName));
    const found = new Map<Restriction, Pod>();
    for (const pod of [...running, ...this.#templates().map((each) => each.pod)]) {
      for (const restriction of this.ofPod(pod)) found.set(restriction, pod);
    }
    return [...found].map(([restriction, pod]) => ({ pod, restriction }));
  }

  /** The lists that block in running containers, with one pod for all that are alike. */
  lists(): ListChange[] {
    const alike = new Map<string, ListChange[]>();
    for (const pod of allWorkloads(this.#fleet).flatMap(({ pods }) => pods.filter(({ spec }) => spec.nodeName))) {
      const { namespace = "", labels } = pod.metadata;
      const enforcer = this.nodes.enforcerOf(pod.spec.nodeName);
      for (const { name } of pod.spec.containers) {
        const subject = { namespace, labels, containers: [name] };
        cached(alike, JSON.stringify([subject, enforcer]), () => {
          const [before, after] = [rulesOf(this.#before.selecting(subject)), rulesOf(this.#after.selecting(subject))];
          return blockingKinds(this.#posturesIn(namespace).postures).map((kind) => ({
            pod,
            before: listOf(before, kind, enforcer),
            after: listOf(after, kind, enforcer),
          }));
        });
      }
    }
    return [...alike.values()].flat();
  }

  /** A digest of each Allow list to which it confines some workload more narrowly. */
  confinements(): string[] {
    const digests = this.distinct().flatMap(({ pod, restriction: { confined, after } }) => {
      const allowed = after.filter(({ action }) => action === "Allow").map(identityOf);
      return confined.length > 0 ? digest([pod.metadata.namespace, confined, allowed.sort()]).slice(0, 10) : [];
    });
    return [...new Set(digests)].sort();
  }

  /** The kinds of list that begin to block in this container because their posture changes. */
  newPostures(pod: Pod, container: string): PostureKind[] {
    const confined: string[] = this.of(pod, container)?.confined ?? [];
    const tightened = this.postures?.tightened(this.#fleet.namespace(pod.metadata.namespace ?? "")) ?? [];
    return tightened.filter((kind) => confined.includes(kind) || (kind === "file" && confined.includes("process")));
  }

  /** A posture that turns to `audit` is not counted on, since it is written only when the rest has passed. */
  #posturesIn(name: string): { postures: Postures; earlierPostures?: Postures } {
    const namespace = this.#fleet.namespace(name);
    if (!this.postures) return { postures: posturesIn(namespace, this.config) };
    const earlierPostures = this.postures.before(namespace);
    const tightened = this.postures.tightened(namespace).map((kind): [string, string] => [kind, "block"]);
    return { postures: { ...earlierPostures, ...Object.fromEntries(tightened) }, earlierPostures };
  }

  /** Of the workloads that have no pod on a node. */
  #templates(): { key: string; pod: Pod }[] {
    return allWorkloads(this.#fleet).flatMap(({ key, uid, name, namespace, template, pods }) => {
      if (!template || pods.some(({ spec }) => spec.nodeName)) return [];
      return [{ key, pod: { metadata: { ...template.metadata, uid, name, namespace }, spec: template.spec } }];
    });
  }
}
