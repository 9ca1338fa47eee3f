import * as pulumi from "@pulumi/pulumi";
import type { PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import type { RolloutOutputs } from "../lifecycle/rollout/rollout.ts";
import { connectionOf } from "../support/connection.ts";
import type { PolicyRollout } from "../types/inputs.ts";

type DependsOn = pulumi.ResourceOptions["dependsOn"];

interface Rollout {
  run: pulumi.Input<string>;
  policies: pulumi.OutputInstance<PolicyObject[]>;
  settings: PolicyRollout;
}

/**
 * Creates policies, behind a rollout if there is one. They are the same resources either way, so adding or removing
 * `rollout` touches no policy, and Pulumi changes them only once the rollout has passed.
 */
export function behindRollout<Policies extends pulumi.Resource[]>(
  parent: pulumi.ComponentResource,
  name: string,
  rollout: Rollout | undefined,
  { dependsOn, create }: { dependsOn: DependsOn; create: (dependsOn: DependsOn) => Policies },
): Policies {
  if (!rollout) return create(dependsOn);
  const { run, policies, settings } = rollout;
  const { gates, recordNamespace } = settings;
  const shared = { run, recordNamespace, connection: connectionOf(parent) };
  // A resource whose creation is killed is not in the state, so one that comes before it must do the removing.
  const guard = lifecycleResource("RolloutCleanup", `${name}-on-delete`, shared, { parent, dependsOn, outputs: [] });
  const passage = lifecycleResource<RolloutOutputs>(
    "Rollout",
    name,
    { run, policies, rollout: { ...settings, gates: gates && pulumi.secret(gates) }, connection: shared.connection },
    { parent, dependsOn: [guard], outputs: ["passedAt"] },
  );
  const created = create([passage]);
  lifecycleResource(
    "RolloutCleanup",
    name,
    { ...shared, after: passage.passedAt },
    { parent, dependsOn: created, outputs: [] },
  );
  return created;
}
