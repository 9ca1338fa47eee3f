import type { Fleet } from "../../fleet/fleet.ts";
import type { OpenFeeds } from "../../kubearmor/feeds/listener.ts";
import type { Clock } from "../../model/clock.ts";
import type { Cluster } from "../../model/cluster.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import type { PolicyChange, Restrictions } from "../rollout/change.ts";

/** What every part of a trial is given. */
export interface TrialSetting {
  cluster: Cluster;
  clock: Clock;
  /** Kept current by watches. */
  fleet: Fleet;
  /** The API server's clock, to the second. */
  serverNow: () => number;
  openFeeds: OpenFeeds;
  /** On all that the trial makes. */
  id: string;
  changes: PolicyChange[];
  reach: Restrictions;
  rollout: Pick<Rollout, "trial" | "accept" | "probe">;
  /** Pods that lack only their AppArmor profile are about to get it, and so must be heard too. */
  soonConfined?: boolean;
  /** The caller may write no cluster policy. */
  inNamespaces?: boolean;
}
