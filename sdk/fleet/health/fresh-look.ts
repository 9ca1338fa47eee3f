import { RESOURCES } from "../../model/cluster.ts";
import type { Pod } from "../../model/kubernetes.ts";
import { isReady, restartCount } from "../pod.ts";
import type { Workload } from "../workload.ts";
import { mapFew } from "../../model/async.ts";
import type { Session } from "../../engine/live/context.ts";

/** Past this many namespaces, one list of the whole cluster is cheaper. */
const MOST_LISTS = 3;

const healthOf = (pod: Pod): string => `${isReady(pod)} ${restartCount(pod)}`;

/** Lists these workloads' pods afresh, and names one of which the watch has yet to tell the same. */
export async function laggingPod({ cluster, fleet }: Session, workloads: Workload[]): Promise<string | undefined> {
  const uids = new Set(workloads.flatMap(({ pods }) => pods.map(({ metadata }) => metadata.uid)));
  const namespaces = [...new Set(workloads.map(({ namespace }) => namespace))];
  const fresh = new Map<string, string>();
  // Each is dropped as it arrives, so that the list takes no memory.
  const note = (pod: Pod): Pod => {
    if (uids.has(pod.metadata.uid)) fresh.set(pod.metadata.uid, healthOf(pod));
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
