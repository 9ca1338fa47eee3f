import type { Session } from "../../engine/live/context.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import type { Evidence } from "../in-force/evidence.ts";
import type { Restrictions } from "./change.ts";

/** What the stages of one run share. */
export interface StageSetting {
  session: Session;
  restrictions: Restrictions;
  evidence: Evidence;
  accept: Rollout["accept"];
  /** How long a stage or a revert waits for its evidence, in milliseconds. */
  timeout: number;
}
