import { MINUTE } from "../../sdk/model/duration.ts";
import { RECEIPT_ANNOTATION } from "../../sdk/model/receipt.ts";
import { Feeds } from "./feeds.ts";
import { mergePatch } from "./patch.ts";
import { isServing } from "./pods.ts";
import { profilesOf, receiptText } from "./receipt.ts";
import { allowedPrograms, blockedPrograms, POLICY_KINDS } from "./selectors.ts";
import type { Store } from "./store.ts";
import { isInjected } from "./webhook.ts";

export const AGENT = { name: "kubearmor", namespace: "kubearmor", labels: { "kubearmor-app": "kubearmor" } };

const POSTURE = "kubearmor-file-posture";
const RENEWAL = 5 * MINUTE;

export const isAgent = (pod: any) => pod.metadata.labels?.["kubearmor-app"] === "kubearmor";

export interface Denial {
  at: number;
  pod: any;
  program: string;
}

/**
 * KubeArmor's agents, with their sidecars. A Ready one loads each change of the policies, and a node keeps what was last
 * loaded on it. On AppArmor, an agent whose template asks for receipts writes them.
 */
export class Agents {
  readonly feeds: Feeds;
  /** All that any kernel has denied. */
  readonly denials: Denial[] = [];
  /** From a change of the policies until a node has loaded it, and from any change until its receipt tells. */
  loadMs: (node: string) => number = () => 50;
  receiptMs: (node: string) => number = () => 20;
  /** The parser's message, if it refuses this policy there. */
  refuses: (policy: any, node: string) => string | false | undefined = () => undefined;
  readsAuditLog: (node: string) => boolean = () => true;
  /** Whether the pod has the rules of another that shares its profile. */
  conflicts: (pod: any) => boolean = () => false;
  /** Whether the agents take notice of postures. */
  seesPostures = true;
  #store: Store;
  /** By node: the namespaces whose posture for files it has loaded as `block`. */
  #blocking = new Map<string, string[]>();
  #listeners: ((node: string, policies: any[]) => void)[] = [];
  /** By node: the policies in force, those that were refused, the agent's pod, and the denials that its receipt has. */
  #loaded = new Map<string, any[]>();
  #refused = new Map<string, [policy: any, message: string][]>();
  #pods = new Map<string, any>();
  #logged = new Map<string, Denial[]>();
  #stalls = new Set<(node: string) => boolean>();
  #receiptsDue = new Set<string>();
  #cancelRenewal = new Map<string, () => void>();

  constructor(store: Store) {
    this.#store = store;
    this.feeds = new Feeds(store, {
      isUp: (node) => isServing(this.#pods.get(node)),
      policiesOn: (node) => this.#loaded.get(node) ?? [],
    });
    for (const kind of POLICY_KINDS) store.listen(kind, () => this.#pods.keys().forEach((node) => this.#load(node)));
    const postureOf = (object: any) => object?.metadata.annotations?.[POSTURE] ?? object?.data?.defaultFilePosture;
    for (const kind of ["Namespace", "ConfigMap"]) {
      store.listen(kind, (object, before) => {
        if (postureOf(object) !== postureOf(before)) this.#pods.keys().forEach((node) => this.#load(node));
      });
    }
    store.listen("Pod", (pod, before) => {
      const { nodeName } = (pod ?? before).spec;
      if (!nodeName) return;
      if (!isAgent(pod ?? before)) return void (pod?.spec.nodeName !== before?.spec.nodeName && this.report(nodeName));
      this.#pods.set(nodeName, pod);
      if (isServing(pod) && !isServing(before)) this.#load(nodeName);
    });
  }

  /** Calls back whenever an agent has loaded the policies. */
  listen(listener: (node: string, policies: any[]) => void) {
    this.#listeners.push(listener);
  }

  /** AppArmor holds only a pod that has a profile. */
  blocks(pod: any, program: string) {
    const { nodeName } = pod.spec;
    const isHeld = isInjected(pod) || this.#enforcerOf(nodeName) === "bpf";
    const isLeftOut = this.#listOf(pod)?.includes(program) === false;
    return isHeld && (isLeftOut || blockedPrograms(this.#loaded.get(nodeName) ?? [], pod).includes(program));
  }

  /** The Allow list that confines the pod, if one does. */
  #listOf(pod: any) {
    const { nodeName } = pod.spec;
    const isBlocking = this.#blocking.get(nodeName)?.includes(pod.metadata.namespace);
    return isBlocking ? allowedPrograms(this.#loaded.get(nodeName) ?? [], pod) : undefined;
  }

  #blockingNamespaces(): string[] {
    const { data } = this.#store.get("ConfigMap", { namespace: AGENT.namespace, name: "kubearmor-config" }) ?? {};
    const isBlocking = ({ metadata }: any) => (metadata.annotations?.[POSTURE] ?? data?.defaultFilePosture) === "block";
    return this.seesPostures
      ? this.#store
          .all("Namespace")
          .filter(isBlocking)
          .map(({ metadata }) => metadata.name)
      : [];
  }

  /** The pod tries to run a program, and goes on either way. */
  attempt(pod: any, program: string) {
    if (!this.blocks(pod, program)) return this.feeds.report(pod, { run: program });
    const { nodeName } = pod.spec;
    const denial = { at: this.#store.clock.now(), pod, program };
    this.denials.push(denial);
    this.#logged.set(nodeName, [...(this.#logged.get(nodeName) ?? []), denial]);
    this.feeds.deny(pod, program);
    this.report(nodeName);
  }

  /** The agents of these nodes, or of all, stay Ready, but load nothing and write no receipt. Returns the cure. */
  stall(...nodes: string[]) {
    const stall = (node: string) => nodes.length === 0 || nodes.includes(node);
    this.#stalls.add(stall);
    return () => {
      this.#stalls.delete(stall);
      for (const node of this.#pods.keys()) this.#load(node);
    };
  }

  isStalled(node: string) {
    return this.#stalls.values().some((stall) => stall(node));
  }

  /** Has the node's receipt brought up to date. */
  report(node: string) {
    const asksForOne = this.#pods.get(node)?.metadata.annotations?.[RECEIPT_ANNOTATION] !== undefined;
    if (!asksForOne || this.#receiptsDue.has(node)) return;
    this.#receiptsDue.add(node);
    this.#store.clock.after(this.receiptMs(node), () => {
      this.#receiptsDue.delete(node);
      if (this.#works(node) && this.#enforcerOf(node) === "apparmor") this.#writeReceipt(node);
    });
  }

  #writeReceipt(node: string) {
    const store = this.#store;
    const pods = store.podsOn(node).filter((pod) => profilesOf(pod).length > 0);
    const text = receiptText({
      at: store.clock.now(),
      pods,
      policies: this.#loaded.get(node) ?? [],
      refused: this.#refused.get(node) ?? [],
      conflicts: pods.filter(this.conflicts),
      hasAllowList: (pod) => this.blocks(pod, "/on/no/list"),
      feed: this.feeds.hasKernel(node) ? { port: 32765, key: "simulated" } : undefined,
      denials: this.readsAuditLog(node) ? (this.#logged.get(node) ?? []) : undefined,
    });
    store.update(mergePatch(this.#pods.get(node), { metadata: { annotations: { [RECEIPT_ANNOTATION]: text } } }));
    this.#cancelRenewal.get(node)?.();
    this.#cancelRenewal.set(
      node,
      store.clock.after(RENEWAL, () => this.report(node)),
    );
  }

  #enforcerOf(node: string) {
    return this.#store.get("Node", { name: node })?.metadata.labels["kubearmor.io/enforcer"];
  }

  #works(node: string) {
    return isServing(this.#pods.get(node)) && !this.isStalled(node);
  }

  #load(node: string) {
    const written = () => POLICY_KINDS.flatMap((kind) => this.#store.all(kind));
    if (written().length === 0 && !this.#loaded.has(node)) return this.report(node);
    this.#store.clock.after(this.loadMs(node), () => {
      if (!this.#works(node)) return;
      const verdicts = written().map((policy): [any, string] => [policy, this.refuses(policy, node) || ""]);
      const policies = verdicts.flatMap(([policy, message]) => (message ? [] : [policy]));
      this.#loaded.set(node, policies);
      this.#blocking.set(node, this.#blockingNamespaces());
      this.#refused.set(
        node,
        verdicts.filter(([, message]) => message),
      );
      // A receipt has the denials of the rules that are in force.
      this.#logged.set(node, this.#logged.get(node)?.filter(({ pod, program }) => this.blocks(pod, program)) ?? []);
      for (const listener of this.#listeners) listener(node, policies);
      this.report(node);
    });
  }
}
