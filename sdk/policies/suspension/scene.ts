/** What `suspend` and `resume` both read and write. */
import { isDeepStrictEqual } from "node:util";
import { listPolicies, type StoredPolicy } from "../../kubearmor/install/installed.ts";
import { encode, readSuspensions, recordRef, type SuspensionRecord } from "../../kubearmor/suspensions.ts";
import type { Clock } from "../../model/clock.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import { policyKinds } from "../../model/installation.ts";
import { suspendedTag } from "./form.ts";
import { belongsTo, holdSuspensions, isHeld } from "./hold.ts";

export interface Context {
  cluster: Cluster;
  clock: Clock;
  /** How long the nodes are given, in milliseconds. */
  timeout: number;
}

export interface Scene {
  /** All policies of every kind, with the copies that rollouts have made. */
  stored: StoredPolicy[];
  records: SuspensionRecord[];
}

export async function readScene(cluster: Cluster): Promise<Scene> {
  const [stored, records] = await Promise.all([listPolicies(cluster, {}, policyKinds), readSuspensions(cluster)]);
  return { stored, records };
}

export const notSuspended = ({ stored, records }: Scene): StoredPolicy[] =>
  stored.filter((policy) => !records.some((record) => belongsTo(policy, record.policy)));

/** False if the suspension has ended meanwhile. */
export function updateRecord(cluster: Cluster, record: SuspensionRecord): Promise<boolean> {
  const written = cluster.patch(RESOURCES.ConfigMap, recordRef(record.policy), encode(record));
  return written.then(
    () => true,
    onApiError([404], () => false),
  );
}

/**
 * Brings other suspensions to the grants that they now need, and resolves with their policies. The record comes first,
 * so that an update which is under way writes the same.
 */
export async function regrant(cluster: Cluster, records: SuspensionRecord[], before: Scene): Promise<StoredPolicy[]> {
  const isBehind = (record: SuspensionRecord): boolean =>
    before.stored.some((each) => belongsTo(each, record.policy) && suspendedTag(each.spec) && !isHeld(each, record));
  const changed = records.filter(
    (record) => isBehind(record) || !before.records.some((other) => isDeepStrictEqual(record, other)),
  );
  const written = await Promise.all(changed.map((record) => updateRecord(cluster, record)));
  return holdSuspensions(
    cluster,
    changed.filter((_, index) => written[index]),
  );
}
