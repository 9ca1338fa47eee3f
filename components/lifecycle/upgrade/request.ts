/** What the resources before and after the agents' DaemonSets have in common. */
import { UPGRADE_RUN } from "../../../sdk/kubearmor/install/upgrade-record.ts";
import type { PoolRelease, UpgradeRequest } from "../../../sdk/kubearmor/upgrade/request.ts";
import { agentRollout, type AgentRolloutInput } from "../../../sdk/model/agent-rollout.ts";
import type { ArgumentNames } from "../../../sdk/model/argument-names.ts";
import { parseInput } from "../../../sdk/model/errors.ts";
import type { IntOrPercent } from "../../../sdk/model/kubernetes.ts";
import type { ChangeId } from "../../../sdk/model/wave.ts";
import type { Target } from "../host/lifecycle.ts";

export interface ReleaseInputs {
  connection: Target;
  namespace: string;
  pools: PoolRelease[];
  /** As the user wrote it, without defaults. */
  rollout: AgentRolloutInput | false;
  maxUnavailable?: IntOrPercent;
  readyTimeout: string;
  /** Whether the canaries must show a denial. */
  verify: boolean;
  change: ChangeId;
}

/** Undefined where the DaemonSets roll by themselves. */
export function requestOf(inputs: ReleaseInputs): UpgradeRequest | undefined {
  const { namespace, pools, rollout, maxUnavailable, readyTimeout, verify, change } = inputs;
  if (rollout === false) return undefined;
  return {
    name: UPGRADE_RUN,
    namespace,
    pools,
    rollout: parseInput(agentRollout, rollout, "The agents' rollout"),
    maxUnavailable,
    readyTimeout,
    verify: verify && {},
    id: change,
  };
}

export function argumentNames(urn: string): Partial<ArgumentNames> {
  return { prefix: urn.includes("kubearmor:index:KubeArmor$kubearmor:index:Agent$") ? "agent.rollout." : "rollout." };
}
