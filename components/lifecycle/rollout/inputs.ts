/** What a `Rollout` resource stores, and the request that follows from it. */
import { parseInput } from "../../../sdk/model/errors.ts";
import type { PolicyObject } from "../../../sdk/model/security-policy/flatten.ts";
import { type RolloutInput, rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { rolloutId } from "../../../sdk/policies/rollout/change-id.ts";
import type { PolicyRef, RolloutRequest } from "../../../sdk/policies/rollout/request.ts";
import type { Target } from "../host/lifecycle.ts";

export const ARGUMENT_NAMES = { prefix: "rollout." };

export interface RolloutInputs {
  /** For its wave. It is the same for the life of a resource, so `diff` passes over it: release 0.2.0 stored none. */
  kind: "policy" | "baseline" | "set" | "list";
  /** The name of the run, and so of its record. */
  run: string;
  /** One that leaves its name to Pulumi has a stand-in here, which stays the same once it has a real one. */
  policies: PolicyObject[];
  /** As the user wrote it, without defaults. */
  rollout: RolloutInput;
  connection: Target;
  /** The name that Pulumi has derived for the only policy. */
  storedName?: string;
  /** The policies that are suspended. Their rules may change meanwhile, so the end of a suspension is a change. */
  suspended?: string[];
  removed?: PolicyRef[];
  soonConfined?: boolean;
  /** The last update ended before it had written the policies. What it found may no longer hold. */
  isUnwritten?: boolean;
}

export interface RolloutOutputs {
  /** Absent unless it has passed. The cleanup takes it as an input, and so runs after each pass. */
  passedAt?: string;
  /** Why it has not passed, as a stable code. */
  pausedFor?: string;
  /** It paused before Pulumi had derived a name. Under the real one it would be another change, and begin again. */
  keepsStandIn?: boolean;
  /** A refresh has found a policy gone or changed, which Pulumi is about to put back. */
  drifted?: boolean;
}

export function underStoredName(policies: PolicyObject[], name: string | undefined): PolicyObject[] {
  return name === undefined ? policies : policies.map((each) => ({ ...each, metadata: { ...each.metadata, name } }));
}

export function requestOf(inputs: Omit<RolloutInputs, "connection">): Omit<RolloutRequest, "say"> {
  const { kind, run, policies, rollout, storedName, removed, soonConfined } = inputs;
  return {
    name: run,
    id: rolloutId(kind, policies),
    policies: underStoredName(policies, storedName),
    removed,
    soonConfined,
    rollout: parseInput(rolloutSettings, rollout, "The rollout"),
  };
}
