import type { Fleet } from "../../fleet/fleet.ts";
import { Groups } from "../../fleet/groups.ts";
import { isAgent } from "../../kubearmor/injection/fitness.ts";
import type { Pod } from "../../model/kubernetes.ts";

/**
 * An answer about some of each node's pods. A run asks at every change in the cluster, so a node's answer is worked out
 * again only when the node, its agent or one of those pods has changed.
 */
export class ByNode<Answer> {
  readonly #answer: (node: string, pods: Pod[]) => Answer;
  readonly #pods = new Groups<Pod>();
  readonly #answers = new Map<string, Answer>();
  readonly #changed = new Set<string>();

  constructor(fleet: Fleet, concerns: (pod: Pod) => boolean, answer: (node: string, pods: Pod[]) => Answer) {
    this.#answer = answer;
    const uids = new Set<string>();
    const see = (pod: Pod): void => {
      const { nodeName } = pod.spec;
      const { uid } = pod.metadata;
      if (nodeName === undefined) return;
      const wasConcerned = uids.delete(uid);
      const isConcerned = fleet.get("Pod", uid) !== undefined && concerns(pod);
      if (wasConcerned || isConcerned || isAgent(pod)) this.#changed.add(nodeName);
      if (!isConcerned) return this.#pods.delete(nodeName, uid);
      uids.add(uid);
      this.#pods.set(nodeName, uid, pod);
    };
    for (const pod of fleet.all("Pod")) see(pod);
    fleet.subscribe((kind, object) => {
      if (kind === "Pod") see(object as Pod);
      if (kind === "Node") this.#changed.add(object.metadata.name);
    });
  }

  /** For the nodes that have such pods. */
  current(): Answer[] {
    for (const node of this.#changed) {
      const pods = this.#pods.of(node);
      if (pods.length > 0) this.#answers.set(node, this.#answer(node, pods));
      else this.#answers.delete(node);
    }
    this.#changed.clear();
    return [...this.#answers.values()];
  }

  /** To be called when something else that the answers depend on has changed. */
  invalidate(): void {
    for (const node of this.#answers.keys()) this.#changed.add(node);
  }
}
