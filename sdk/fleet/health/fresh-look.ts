/** A watch can die without a word, so its silence proves no health. A list does. */
import { mapFew } from "../../model/async.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Fleet } from "../fleet.ts";
import { isReady, restartCount } from "../pod.ts";

/** Past this many namespaces, one list of the whole cluster is cheaper. */
const MOST_LISTS = 3;

const healthOf = (pod: Pod): string => `${isReady(pod)} ${restartCount(pod)}`;

/** Lists these pods afresh, and names one that has changed or gone without the watch having said so. */
export async function laggingPod(
  { cluster, fleet }: { cluster: Cluster; fleet: Fleet },
  pods: Pod[],
): Promise<string | undefined> {
  const fresh = new Map<string, string | undefined>(pods.map(({ metadata }) => [metadata.uid, undefined]));
  const namespaces = [...new Set(pods.map(({ metadata }) => metadata.namespace))];
  // Each is dropped as it arrives, so that the list takes no memory.
  const note = (pod: Pod): Pod => {
    if (fresh.has(pod.metadata.uid)) fresh.set(pod.metadata.uid, healthOf(pod));
    return undefined as never;
  };
  await mapFew(namespaces.length > MOST_LISTS ? [undefined] : namespaces, (namespace) =>
    cluster.list(RESOURCES.Pod, { namespace }, note),
  );
  for (const [uid, health] of fresh) {
    const pod = fleet.get("Pod", uid);
    if (pod && healthOf(pod) !== health) return `the watch of pod ${pod.metadata.namespace}/${pod.metadata.name}`;
  }
  return undefined;
}
