import { isServing } from "./pods.ts";
import { blockedPrograms, POLICY_KINDS } from "./selectors.ts";
import type { Store } from "./store.ts";
import { isInjected } from "./webhook.ts";

export const AGENT = { name: "kubearmor", namespace: "kubearmor", labels: { "kubearmor-app": "kubearmor" } };

const LOAD_MS = 50;

export const isAgent = (pod: any) => pod.metadata.labels?.["kubearmor-app"] === "kubearmor";

/** KubeArmor's agents. A Ready one loads each change of the policies, and a node keeps what was last loaded on it. */
export class Agents {
  #store: Store;
  #listeners: ((node: string, policies: any[]) => void)[] = [];
  /** By node: the policies in force, and the agent's pod. */
  #loaded = new Map<string, any[]>();
  #pods = new Map<string, any>();

  constructor(store: Store) {
    this.#store = store;
    for (const kind of POLICY_KINDS) store.listen(kind, () => this.#pods.keys().forEach((node) => this.#load(node)));
    store.listen("Pod", (pod, before) => {
      if (!isAgent(pod ?? before)) return;
      const { nodeName } = (pod ?? before).spec;
      this.#pods.set(nodeName, pod);
      if (isServing(pod) && !isServing(before)) this.#load(nodeName);
    });
  }

  /** Calls back whenever an agent has loaded the policies. */
  listen(listener: (node: string, policies: any[]) => void) {
    this.#listeners.push(listener);
  }

  /** The nodes run AppArmor, which holds only a pod that has a profile. */
  blocks(pod: any, program: string) {
    return isInjected(pod) && blockedPrograms(this.#loaded.get(pod.spec.nodeName) ?? [], pod).includes(program);
  }

  #load(node: string) {
    const written = () => POLICY_KINDS.flatMap((kind) => this.#store.all(kind));
    if (written().length === 0 && !this.#loaded.has(node)) return;
    this.#store.clock.after(LOAD_MS, () => {
      if (!isServing(this.#pods.get(node))) return;
      this.#loaded.set(node, written());
      for (const listener of this.#listeners) listener(node, written());
    });
  }
}
