import { awaitedWave } from "../../engine/waves.ts";
import { readFleet } from "../../fleet/snapshot.ts";
import { readAgentConfig } from "../../kubearmor/agent-config.ts";
import { argument } from "../../model/argument-names.ts";
import type { Cluster } from "../../model/cluster.ts";
import { milliseconds } from "../../model/duration.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { listSome, plural } from "../../model/wording.ts";
import { type Affected, changesOf, mayRestrict, Restrictions } from "./change.ts";
import { isUnfinished } from "./cleanup.ts";
import type { RolloutRequest } from "./entry.ts";
import { readPolicies } from "./objects.ts";
import { type PlannedStage, planStages } from "./stages.ts";

export const AT_ONCE = "No running pod would be kept from anything new, so there is nothing to try and no stages.";

export function stagesFor(affected: Affected[], { stages }: Rollout): PlannedStage[] {
  const sizes = new Map<string, number>();
  for (const { workload, pods } of affected)
    sizes.set(workload.namespace, (sizes.get(workload.namespace) ?? 0) + pods.length);
  return planStages(sizes, stages);
}

/** What the update would do, or nothing if it changes no policy. */
export async function forecastRollout(
  cluster: Cluster,
  { name, id, policies, rollout }: Omit<RolloutRequest, "say">,
): Promise<string | undefined> {
  const stored = await readPolicies(cluster);
  const changes = changesOf(policies, stored);
  if (changes.length === 0) return undefined;
  if (!changes.some(mayRestrict)) return AT_ONCE;
  const lastId = (await isUnfinished(cluster, name, rollout.recordNamespace)) ? id : undefined;
  const waiting = awaitedWave({ id, lastId, after: rollout.after });
  if (waiting) return `The update will fail, and write no policy. ${waiting.detail}`;
  const [fleet, config] = await Promise.all([readFleet(cluster), readAgentConfig(cluster)]);
  if (!config) return "KubeArmor is not running yet. The trial needs it: make the policy depend on the whole install.";
  const affected = new Restrictions(changes, stored, fleet, config).affected();
  if (affected.length === 0) return AT_ONCE;
  const trial = milliseconds(rollout.trial) > 0 ? `A trial of ${rollout.trial}` : "No trial";
  const stages = stagesFor(affected, rollout).map(
    ({ name, namespaces, bake = rollout.bake }) => `${name} (${listSome(namespaces)}; bakes ${bake})`,
  );
  return `It restricts ${plural(affected.length, "workload")} anew. ${trial}, then the stages: ${stages.join(", ")}.${mayPause(rollout)}`;
}

function mayPause({ through, windows, maxDuration }: Rollout): string {
  const limits = Object.entries({ through, windows: windows[0], maxDuration }).filter(([, given]) => given);
  const names = limits.map(([field]) => argument(field)).join(" or ");
  return names && ` If ${names} pauses it, the update fails, and a later one goes on.`;
}
