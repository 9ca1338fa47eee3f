/** How the record of an upgrade stands to what the program asks for now. */
import { hasNewTriggers } from "../../engine/record/decision.ts";
import { COMMON_FORMAT, type StoredRun } from "../../engine/record/record.ts";
import { readRun, recordRef } from "../../engine/record/store.ts";
import { withoutSecrets } from "../../engine/record/stored-settings.ts";
import { readKinds } from "../../fleet/snapshot.ts";
import { releaseOf } from "../../model/agent-rollout.ts";
import type { Cluster } from "../../model/cluster.ts";
import { ownCommand } from "../../model/wording.ts";
import { AGENTS } from "../agents.ts";
import { Agents } from "./agents.ts";
import { type Target, targetsOf } from "./plan.ts";
import type { UpgradeRequest } from "./request.ts";
import { historyOf, readPool } from "./templates.ts";

export const triggersOf = ({ pools }: UpgradeRequest): unknown[] => [
  Object.fromEntries(pools.map(({ name, template }) => [name, releaseOf(template)])),
];

export const readUpgrade = (cluster: Cluster, { name, rollout }: UpgradeRequest): Promise<StoredRun | undefined> =>
  readRun(cluster, recordRef(name, rollout.recordNamespace), COMMON_FORMAT);

export function isOfRequest({ record }: StoredRun, request: UpgradeRequest): boolean {
  const { triggers } = withoutSecrets({ triggers: triggersOf(request), gates: [] });
  return !hasNewTriggers(record, { ...record.policy, triggers: triggers as typeof record.policy.triggers });
}

export const isUnfinished = (stored: StoredRun | undefined, request: UpgradeRequest): boolean =>
  stored !== undefined && stored.record.state !== "complete" && isOfRequest(stored, request);

export const hasFailed = ({ record }: StoredRun): boolean => Object.keys(record.failed).length > 0;

export async function readTargets(cluster: Cluster, { namespace, pools }: UpgradeRequest): Promise<Target[]> {
  return targetsOf(new Agents(await readKinds(cluster, { Node: {}, Pod: { ...AGENTS, namespace } }), namespace), pools);
}

/** Whether an update has something to do although the program is unchanged. */
export async function hasWorkLeft(cluster: Cluster, request: UpgradeRequest): Promise<boolean> {
  const stored = await readUpgrade(cluster, request);
  return isReverting(stored) || isUnfinished(stored, request) || (await readTargets(cluster, request)).length > 0;
}

export const isReverting = (stored: StoredRun | undefined): boolean =>
  stored !== undefined &&
  hasFailed(stored) &&
  (stored.record.state !== "halted" || Object.keys(stored.record.inFlight).length > 0);

/**
 * Why these templates must not be written, if one was reverted and nobody has resumed. It writes nothing. It does not
 * object while a revert is unfinished, since a preview that failed would keep the update from finishing it.
 */
export async function haltedRelease(cluster: Cluster, request: UpgradeRequest): Promise<string | undefined> {
  const { name, namespace, pools } = request;
  const stored = await readUpgrade(cluster, request);
  if (!stored || stored.requests.resume || isReverting(stored)) return undefined;
  const causes = isOfRequest(stored, request) ? Object.values(stored.record.failed).map(({ detail }) => detail) : [];
  for (const pool of pools) {
    const { halted } = historyOf(await readPool(cluster, { namespace, name: pool.name }));
    causes.push(...halted.flatMap(({ release, cause }) => (release === releaseOf(pool.template) ? `${cause}.` : [])));
  }
  return causes[0] && `This release of the agents failed earlier, and is halted. ${causes[0]}\n${wayOutOfHalt(name)}`;
}

export const wayOutOfHalt = (name: string): string =>
  `\`pulumi up\` fails until the change is mended or taken back. To try it again as it is, run ${ownCommand(name, "resume")}.`;
