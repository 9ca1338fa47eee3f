/** What is asked of a rollout, and how it ends. Every change of policies or postures goes this way. */
import type { Report } from "../../model/report.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { PostureSettings } from "../../model/security-policy/namespace-settings.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import type { ChangeId } from "../../model/wave.ts";

export type PolicyRef = Pick<PolicyObject, "kind" | "metadata">;

export interface Wanted {
  /** Of any kind, as the program has them. The rollout reads their suspensions itself. */
  policies: PolicyObject[];
  /** The policies that this update deletes. */
  removed?: PolicyRef[];
  /** Without it, the postures stay as they are. */
  postures?: PostureSettings;
  /** What the program has written on namespaces so far. Whatever `postures` lacks of it is about to be removed. */
  earlierPostures?: PostureSettings["namespaces"];
}

export interface RolloutRequest extends Wanted {
  /** The name of the run, and so of its record. */
  name: string;
  /** What a wave in `after` must be of. */
  id?: ChangeId;
  rollout: Rollout;
  /** A restart may confine pods after this rollout, so those that lack only their profile are tried too. */
  soonConfined?: boolean;
  /** With `postures`: the `listKey` of each Allow list that the program declares, and may be about to write. */
  declaredLists?: string[];
  signal?: AbortSignal;
  say: (message: string) => void;
}

/** What may be written while a rollout has not passed. It blocks nothing that is not blocked already. */
export interface Held {
  /** One for each wanted policy, in order: with the spec that the cluster has, or in its auditing form if it is new. */
  policies: PolicyObject[];
  /** Those of `removed` that must stay for now, with the specs that the cluster has. */
  removed: PolicyObject[];
  postures?: PostureSettings;
}

export type RolloutOutcome =
  /** All that is wanted may be written, after which `cleanUpRollout` must follow. Without a report, nothing ran. */
  | { state: "complete"; report?: Report }
  /** Only `held` may be written, and nothing cleaned up. The next run goes on. It is "waiting" for a wave in `after`. */
  | { state: "paused" | "waiting"; report: Report; message: string; held: Held };
