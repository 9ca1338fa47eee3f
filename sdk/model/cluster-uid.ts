import { RESOURCES, type Cluster } from "./cluster.ts";

/** The UID of kube-system, which tells one cluster from another. */
export async function clusterUidOf(cluster: Cluster): Promise<string> {
  return (await cluster.get(RESOURCES.Namespace, { name: "kube-system" }))?.metadata.uid ?? "";
}
