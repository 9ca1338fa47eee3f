import type { FoundRun } from "../engine/record/store.ts";
import { RESOURCES, type Cluster } from "../model/cluster.ts";
import { InputError, onApiError, parseInput } from "../model/errors.ts";
import { matchesWorkload, parseWorkloadKey } from "../model/glob.ts";
import { encodeKeys } from "../model/key-list.ts";
import { workloadGlob } from "../model/selection-schemas.ts";
import { listSome, ownCommand } from "../model/wording.ts";
import { openRestart } from "./change.ts";
import { webhookExemption } from "./injectors/exemption.ts";

/** Has the next run lift the exemption of each workload that `glob` names, and restart it. Resolves with their keys. */
export async function requestRetry(cluster: Cluster, run: FoundRun, glob: string): Promise<string[]> {
  const { ref, record, requests } = openRestart(run);
  const globs = [parseInput(workloadGlob, glob, "The workload")];
  // An exemption outlives the record of the run that made it.
  const { injector } = record.policy;
  const webhook = injector?.webhook ?? injector?.kubearmor?.webhook;
  const exemption = webhook === undefined ? undefined : webhookExemption(cluster, webhook);
  const exempt = exemption?.by === "webhook" ? await exemption.list().catch(onApiError([403], () => [])) : [];
  const eligible = [...new Set([...Object.keys(record.rolledBack), ...Object.keys(record.failed), ...exempt])];
  const keys = eligible.filter((key) => matchesWorkload(globs, parseWorkloadKey(key)));
  if (keys.length === 0) {
    const others = eligible.length > 0 ? `Those are ${listSome(eligible, 10)}.` : "This run has none.";
    const skipped = `A workload that was skipped is looked at again after ${ownCommand(record.name, "resume")}.`;
    throw new InputError(`${glob} names no workload that failed or was rolled back. ${others} ${skipped}`);
  }
  const retry = encodeKeys(new Set([...requests.retry, ...keys]));
  await cluster.patch(RESOURCES.ConfigMap, ref, { data: { retry } });
  return keys;
}
