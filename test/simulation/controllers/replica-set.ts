import { availableAt, isLive, isServing } from "../pods.ts";
import { availablePods, type Context, controlLoop, createPod } from "./control-loop.ts";

const RETRY_MS = 10_000;

/** Unscheduled pods go first, then unready ones, then those that turned Ready last. */
const rank = (pod: any) => (isServing(pod) ? 2 : pod.spec.nodeName ? 1 : 0);
const readySince = (pod: any) => (isServing(pod) ? availableAt(pod) : 0);

export function runReplicaSets(context: Context) {
  const { store } = context;
  controlLoop(store, "ReplicaSet", "Pod", (set, again) => {
    const live = () => store.childrenOf(set).filter(isLive);
    const found = live();
    let refused = false;
    for (let count = found.length; count < set.spec.replicas && !refused; count++) refused = !createPod(context, set);
    if (refused) again(RETRY_MS);
    const surplus = found.length - set.spec.replicas;
    if (surplus > 0) {
      const cheapest = found.reverse().sort((a, b) => rank(a) - rank(b) || readySince(b) - readySince(a));
      for (const pod of cheapest.slice(0, surplus)) store.delete(pod);
    }
    const pods = live();
    const failure = { type: "ReplicaFailure", status: "True", reason: "FailedCreate", message: "admission refused it" };
    store.setStatus(set, {
      observedGeneration: set.metadata.generation,
      replicas: pods.length,
      readyReplicas: pods.filter(isServing).length,
      availableReplicas: availablePods(store, set, pods, again).length,
      ...(refused && { conditions: [failure] }),
    });
  });
}
