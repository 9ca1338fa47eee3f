/** A change of policies, set against the cluster's other policies and its pods. */
import { isDeepStrictEqual } from "node:util";
import type { Fleet } from "../../fleet/fleet.ts";
import { allWorkloads, findWorkload, type Workload, workloadUidOf } from "../../fleet/workload.ts";
import { type AgentConfig, posturesIn } from "../../kubearmor/agent-config.ts";
import { AgentNodes } from "../../kubearmor/injection/nodes.ts";
import { untrackedGap } from "../../kubearmor/injection/protection.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { flatten, type PolicyObject, type PolicySpec } from "../../model/security-policy/flatten.ts";
import { appliesTo, selects } from "../../model/security-policy/selects.ts";
import { type NamedRule, type Restriction, restrictionOf } from "../trial/restriction.ts";
import { ROLLOUT_LABEL } from "./names.ts";
import { isSame } from "./rename.ts";

export interface PolicyChange {
  policy: PolicyObject;
  /** Its spec in the cluster, if it is there. */
  before?: PolicySpec;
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

/** False for a policy that only audits, and replaces one that allowed nothing. */
export function mayRestrict({ policy, before = {} }: PolicyChange): boolean {
  const isAllowing = flatten(before).some(({ action }) => action === "Allow");
  return isAllowing || flatten(policy.spec).some(({ action }) => action !== "Audit");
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

type Flattened = PolicyObject & { rules: NamedRule[] };

const flattened = (policy: PolicyObject): Flattened => ({
  ...policy,
  rules: flatten(policy.spec).map((rule) => ({ ...rule, policy: policy.metadata.name })),
});

/** Whom a change restricts, and how. */
export class Restrictions {
  readonly nodes: AgentNodes;
  readonly config: AgentConfig;
  readonly #fleet: Fleet;
  readonly #before: Flattened[];
  readonly #after: Flattened[];
  /** Replicas have the same labels, and so share an answer. */
  readonly #known = new Map<string, Restriction | undefined>();

  constructor(changes: PolicyChange[], stored: PolicyObject[], fleet: Fleet, config: AgentConfig) {
    this.#fleet = fleet;
    this.config = config;
    this.nodes = new AgentNodes(fleet);
    this.#before = stored.map(flattened);
    const untouched = this.#before.filter((other) => !changes.some(({ policy }) => isSame(policy, other)));
    this.#after = [...changes.map(({ policy }) => flattened(policy)), ...untouched];
  }

  of({ metadata: { namespace = "", labels }, spec: { nodeName } }: Pod, container: string): Restriction | undefined {
    if (labels?.[ROLLOUT_LABEL] || untrackedGap(namespace, this.nodes.poolOf(nodeName), this.config.untracked)) {
      return undefined;
    }
    const context = {
      postures: posturesIn(this.#fleet.namespace(namespace), this.config),
      enforcer: this.nodes.enforcerOf(nodeName),
    };
    const subject = { namespace, labels, containers: [container] };
    const key = JSON.stringify([subject, context]);
    if (!this.#known.has(key)) {
      const rulesOf = (policies: Flattened[]): NamedRule[] =>
        policies.filter((policy) => selects(policy, subject)).flatMap(({ rules }) => rules);
      this.#known.set(key, restrictionOf(rulesOf(this.#before), rulesOf(this.#after), context));
    }
    return this.#known.get(key);
  }

  ofPod(pod: Pod): Restriction[] {
    const containers = [...pod.spec.containers, ...(pod.spec.initContainers ?? [])];
    return containers.flatMap(({ name }) => this.of(pod, name) ?? []);
  }

  /** The workloads that it would restrict, by their templates, and that have no pod to hear. */
  idle(): string[] {
    return allWorkloads(this.#fleet).flatMap(({ key, uid, name, namespace, template, pods }) => {
      if (!template || pods.some(({ spec }) => spec.nodeName)) return [];
      const pod = { metadata: { ...template.metadata, uid, name, namespace }, spec: template.spec };
      return this.ofPod(pod).length > 0 ? [key] : [];
    });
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
}
