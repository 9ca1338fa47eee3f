import type { AgentRollout } from "../../model/agent-rollout.ts";
import type { IntOrPercent, PodTemplate } from "../../model/kubernetes.ts";
import type { ChangeId } from "../../model/wave.ts";

/** The `kind` of an upgrade's run record. Each step's key is `NAMESPACE/Node/NAME`, with the agents' namespace. */
export const UPGRADE_KIND = "upgrade";

export interface PoolRelease {
  /** The name of its DaemonSet. */
  name: string;
  /** As the program wants it, from `withRelease`. */
  template: PodTemplate;
}

export interface UpgradeRequest {
  /** The run's name, for `status`, `pause` and `resume`. */
  name: string;
  /** The agents' namespace. */
  namespace: string;
  pools: PoolRelease[];
  rollout: AgentRollout;
  /** Of each pool. Without it, 10%. */
  maxUnavailable?: IntOrPercent;
  /** How long one node may take to pull an image, and again to enforce. */
  readyTimeout: string;
  /** How the canaries show a denial. With `false` they need not. */
  verify?: { namespace?: string; timeout?: string } | false;
  /** What a wave in `after` must be of. */
  id?: ChangeId;
}
