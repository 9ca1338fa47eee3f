import { recordRef } from "../../engine/record/store.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { NODE_KINDS } from "./kinds.ts";
import { idOf } from "./names.ts";
import { removeCopies, removeStages, removeTrial } from "./objects.ts";

/** A rollout writes its record before anything else, and its cleanup removes it last. */
export async function isUnfinished(cluster: Cluster, run: string, recordNamespace: string): Promise<boolean> {
  return (await cluster.get(RESOURCES.ConfigMap, recordRef(run, recordNamespace))) !== undefined;
}

/** Leaves each policy in force as its owner wrote it, and nothing of the rollout. */
export async function cleanUpRollout(cluster: Cluster, run: string, recordNamespace: string): Promise<void> {
  await removeTrial(cluster, idOf(run));
  await removeCopies(cluster, idOf(run), "trial", NODE_KINDS);
  await removeStages(cluster, idOf(run));
  await cluster.delete(RESOURCES.ConfigMap, recordRef(run, recordNamespace));
}
