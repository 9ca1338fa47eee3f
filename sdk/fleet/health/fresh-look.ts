/** A watch can die without a word, so its silence proves no health. A list does. */
import { mapFew } from "../../model/async.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Fleet } from "../fleet.ts";
import { isReady, restartCount } from "../pod.ts";

/** Past this many namespaces, one list of the whole cluster is cheaper. */
const MOST_LISTS = 3;

/**
 * Lists these pods afresh, and names one that has changed or gone without the watch having said so. A large list takes
 * seconds, so a pod of which the watch has had news meanwhile may differ from it. Beside its health, `more` is
 * compared.
 */
export async function laggingPod(
  { cluster, fleet }: { cluster: Cluster; fleet: Fleet },
  pods: Pod[],
  more?: (pod: Pod) => string,
): Promise<string | undefined> {
  const healthOf = (pod: Pod): string => `${isReady(pod)} ${restartCount(pod)} ${more?.(pod)}`;
  const fresh = new Map<string, string | undefined>(pods.map(({ metadata }) => [metadata.uid, undefined]));
  const before = pods.flatMap(({ metadata }) => fleet.get("Pod", metadata.uid) ?? []);
  const namespaces = [...new Set(pods.map(({ metadata }) => metadata.namespace))];
  // Each is dropped as it arrives, so that the list takes no memory.
  const note = (pod: Pod): Pod => {
    if (fresh.has(pod.metadata.uid)) fresh.set(pod.metadata.uid, healthOf(pod));
    return undefined as never;
  };
  await mapFew(namespaces.length > MOST_LISTS ? [undefined] : namespaces, (namespace) =>
    cluster.list(RESOURCES.Pod, { namespace }, note),
  );
  const stale = before.find(
    (pod) => fleet.get("Pod", pod.metadata.uid) === pod && healthOf(pod) !== fresh.get(pod.metadata.uid),
  );
  return stale && `the watch of pod ${stale.metadata.namespace}/${stale.metadata.name}`;
}
