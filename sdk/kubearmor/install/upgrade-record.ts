import { findRuns } from "../../engine/record/store.ts";
import { RESOURCES, type Cluster } from "../../model/cluster.ts";

/** The name of the run that upgrades the agents. A cluster has one install, so no renaming of it can lose a halt. */
export const UPGRADE_RUN = "agents";

/** From whichever namespace holds it. */
export async function forgetUpgrade(cluster: Cluster): Promise<void> {
  for (const { ref } of await findRuns(cluster, UPGRADE_RUN)) await cluster.delete(RESOURCES.ConfigMap, ref);
}
