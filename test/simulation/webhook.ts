import { parse } from "@marcbachmann/cel-js";
import { ApiError } from "../../sdk/model/errors.ts";
import { workloadOf } from "./pods.ts";
import type { Store } from "./store.ts";

export const WEBHOOK = "kubearmor";
export const SIDECAR = { name: "proxy", image: "mesh/proxy:2" };
/** The sidecar injector leaves alone a pod with this label. */
export const OPT_OUT = { label: "mesh/inject", value: "false" };

const APPARMOR = "container.apparmor.security.beta.kubernetes.io/";

export const isInjected = (pod: any) =>
  pod.spec.containers.some(({ name }) => name === SIDECAR.name) ||
  Object.keys(pod.metadata.annotations ?? {}).some((key) => key.startsWith(APPARMOR));

/** A fail-open webhook: KubeArmor's, which annotates a pod when it is bound, or one that adds a sidecar at creation. */
export class Webhook {
  /** While it is down, pods are admitted bare. */
  up = false;
  /** Another admission check: a message refuses the pod. */
  refuse: (pod: any) => string | false | undefined = () => undefined;
  /** The workloads, as "namespace/name", whose pods are refused as by a full quota. */
  readonly barred = new Set<string>();
  readonly injector: "kubearmor" | "sidecar";
  #store: Store;
  #programs = new Map<string, (variables: object) => unknown>();

  constructor(store: Store, injector: "kubearmor" | "sidecar") {
    this.#store = store;
    this.injector = injector;
  }

  admit(pod: any) {
    const refusal = this.barred.has(workloadOf(pod)) ? "exceeded quota" : this.refuse(pod);
    if (refusal) throw new ApiError(403, refusal);
    if (this.injector === "kubearmor") return pod.spec.nodeName ? this.bind(pod, pod.spec.nodeName) : pod;
    if (!this.up || pod.metadata.labels?.[OPT_OUT.label] === OPT_OUT.value) return pod;
    return { ...pod, spec: { ...pod.spec, containers: [...pod.spec.containers, SIDECAR] } };
  }

  bind(pod: any, nodeName: string) {
    const bound = { ...pod, spec: { ...pod.spec, nodeName } };
    const enforcer = this.#store.get("Node", { name: nodeName })?.metadata.labels["kubearmor.io/enforcer"];
    if (this.injector !== "kubearmor" || !this.up || enforcer !== "apparmor" || !this.#matches(pod, !pod.spec.nodeName))
      return bound;
    const { namespace, labels } = pod.metadata;
    const profiles = pod.spec.containers.map(({ name }) => [
      APPARMOR + name,
      `localhost/kubearmor-${namespace}-${labels?.app ?? "pod"}-${name}`,
    ]);
    const annotations = { ...Object.fromEntries(profiles), ...pod.metadata.annotations };
    return { ...bound, metadata: { ...pod.metadata, annotations } };
  }

  #compiled(expression: string) {
    if (!this.#programs.has(expression)) this.#programs.set(expression, parse(expression));
    return this.#programs.get(expression)!;
  }

  /** A Binding carries only its pod's name. */
  #matches({ metadata }: any, asBinding: boolean) {
    const { matchConditions = [] } = this.#store.get("MutatingWebhookConfiguration", { name: WEBHOOK }).webhooks[0];
    const object = { metadata: asBinding ? { name: metadata.name } : JSON.parse(JSON.stringify(metadata)) };
    const variables = { request: { namespace: metadata.namespace }, object };
    return matchConditions.every(({ expression }) => this.#compiled(expression)(variables));
  }
}
