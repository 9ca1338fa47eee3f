import type { Session } from "../../engine/live/context.ts";
import type { StepFailure } from "../../engine/steps.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import type { Evidence } from "../in-force/evidence.ts";
import type { Restrictions } from "./change.ts";

/** What all the steps of one run share. */
export interface SharedSetting {
  session: Session;
  accept: Rollout["accept"];
  /** How long a stage or a revert waits for its evidence, in milliseconds. */
  timeout: number;
  /** Set once one of the run's policies has been suspended. */
  suspension: () => StepFailure | undefined;
  /** Takes every step back, and resolves with how that went. The last receipts of `silent` nodes prove nothing. */
  revert: (silent?: string[]) => Promise<string>;
}

/** What the stages for pods go by. */
export interface StageSetting extends Pick<SharedSetting, "session" | "accept" | "timeout"> {
  restrictions: Restrictions;
  evidence: Evidence;
}
