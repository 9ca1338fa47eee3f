import { milliseconds, MINUTE, SECOND } from "../../../model/duration.ts";
import { VERIFY_TIMEOUT } from "../../../model/verification.ts";

/** How long each step of a proof may take, in milliseconds. */
export interface Timeouts {
  /** For the pod to be created and given its node. It is short, since a refusal of either seldom passes. */
  placing: number;
  /** For the pod to run. An agent that has just started loads the profiles of its node's pods one by one. */
  starting: number;
  /** For the policy's rules to reach the pod. */
  rules: number;
  /** The bounds of how long the program must stay denied. */
  leastHold: number;
  mostHold: number;
  /** From the pod's start until it has answered for certain. */
  answering: number;
  /** From then until its node's receipt has the policy. */
  receipt: number;
  stopping: number;
}

export function timeoutsOf(timeout: string): Timeouts {
  const step = milliseconds(timeout);
  // Whoever allows a longer timeout has slow nodes, on which every step is slow.
  const scaled = (usual: number): number =>
    Math.max(Math.min(step, usual), (usual * step) / milliseconds(VERIFY_TIMEOUT));
  const mostHold = Math.max(5 * SECOND, scaled(45 * SECOND));
  return {
    placing: scaled(20 * SECOND),
    starting: step,
    rules: step,
    leastHold: 5 * SECOND,
    mostHold,
    answering: step + mostHold + 10 * SECOND,
    receipt: scaled(20 * SECOND),
    stopping: scaled(MINUTE),
  };
}
