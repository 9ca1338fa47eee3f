/** What an operator asks of a run, live or not. */
import { RESOURCES, type Cluster } from "../model/cluster.ts";
import type { RecordRef } from "./record/record.ts";

/** A live run lets what is in flight settle and then pauses; a later one does not start. */
export async function requestPause(cluster: Cluster, { ref }: { ref: RecordRef }): Promise<void> {
  await cluster.patch(RESOURCES.ConfigMap, ref, { data: { pause: "true", resume: null } });
}

/** Lifts a pause or a halt. After a complete run, it has the next one look at the skipped workloads again. */
export async function requestResume(cluster: Cluster, { ref }: { ref: RecordRef }): Promise<void> {
  await cluster.patch(RESOURCES.ConfigMap, ref, { data: { pause: null, resume: "true" } });
}
