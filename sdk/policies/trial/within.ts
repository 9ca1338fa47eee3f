import type { Cluster, Query, ResourceType } from "../../model/cluster.ts";
import { KUBEARMOR_APP_LABEL } from "../../model/names.ts";

const CLUSTER_WIDE = /^(?:Namespace|Node|PersistentVolume|KubeArmorClusterPolicy|\w+WebhookConfiguration)$/;
/** The agents are known by these. */
const OF_AGENTS = ["Pod", "DaemonSet"];

/** The cluster for a caller who may list and watch only in some namespaces, and KubeArmor's own objects in another. */
export function within(cluster: Cluster, namespaces: string[], agents: string): Cluster {
  const split = ({ kind }: ResourceType, query: Query = {}): Query[] => {
    if (query.namespace !== undefined || CLUSTER_WIDE.test(kind)) return [query];
    if (query.labelSelector?.startsWith(KUBEARMOR_APP_LABEL)) return [{ ...query, namespace: agents }];
    const all = OF_AGENTS.includes(kind) && !query.labelSelector ? [...namespaces, agents] : namespaces;
    return [...new Set(all)].map((namespace) => ({ ...query, namespace }));
  };
  const list: Cluster["list"] = async (type, query, keep) =>
    (await Promise.all(split(type, query).map((each) => cluster.list(type, each, keep)))).flat();
  const watch: Cluster["watch"] = async (type, query, handler) => {
    const stops = await Promise.all(split(type, query).map((each) => cluster.watch(type, each, handler)));
    return () => stops.forEach((stop) => stop());
  };
  const own: Partial<Cluster> = { list, watch };
  return new Proxy(cluster, { get: (_, method: keyof Cluster) => own[method] ?? cluster[method]?.bind(cluster) });
}
