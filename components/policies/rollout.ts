import * as pulumi from "@pulumi/pulumi";
import type { PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
import type { Wave } from "../../sdk/model/wave.ts";
import { rolloutId } from "../../sdk/policies/rollout/change-id.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import { RENDER_ONLY } from "../lifecycle/host/lifecycle.ts";
import type { RolloutInputs, RolloutOutputs } from "../lifecycle/rollout/rollout.ts";
import { connectionOf } from "../support/connection.ts";
import { after } from "../support/survey.ts";
import { makeWave, predecessors, unstagedWave } from "../support/wave.ts";
import type { PolicyRollout } from "../types/inputs.ts";

type DependsOn = pulumi.ResourceOptions["dependsOn"];

interface Rollout {
  kind: RolloutInputs["kind"];
  run: pulumi.Input<string>;
  policies: pulumi.OutputInstance<PolicyObject[]>;
  settings: PolicyRollout;
}

/**
 * The arguments that the policies are made from. With the rollout's settings among them, an `after` that a preview does
 * not know would make the policies unknown too, and a gate's secret token would make them secret.
 */
export function withoutRolloutSettings(args: object): object {
  return "rollout" in args && args.rollout ? { ...args, rollout: {} } : args;
}

/**
 * Creates policies, behind a rollout if there is one. They are the same resources either way, so adding or removing
 * `rollout` touches no policy, and Pulumi changes them only once the rollout has passed. After `cleanup`, they have
 * their own selectors again, and their copies are gone.
 */
export function behindRollout<Policies extends pulumi.Resource[]>(
  parent: pulumi.ComponentResource,
  name: string,
  rollout: Rollout | undefined,
  { dependsOn, create }: { dependsOn: DependsOn; create: (dependsOn: DependsOn) => Policies },
): { created: Policies; cleanup?: pulumi.Resource; wave: pulumi.Output<Wave> } {
  if (!rollout) return { created: create(dependsOn), wave: unstagedWave() };
  const { kind, run, policies, settings } = rollout;
  const { gates, recordNamespace } = settings;
  const shared = { run, recordNamespace, connection: connectionOf(parent) };
  // Pulumi does not store a resource whose creation fails or is killed. So that `destroy` still removes what such a
  // rollout left, a resource that is created before it does the removing.
  const guard = lifecycleResource("RolloutCleanup", `${name}-on-delete`, shared, { parent, dependsOn, outputs: [] });
  const passage = lifecycleResource<RolloutInputs & RolloutOutputs>(
    "Rollout",
    name,
    {
      kind,
      run,
      policies,
      rollout: { ...settings, gates: gates && pulumi.secret(gates), after: predecessors(settings.after) },
      connection: shared.connection,
    },
    { parent, dependsOn: [guard], outputs: ["passedAt", "policies"] },
  );
  const created = create([passage]);
  const cleanup = lifecycleResource(
    "RolloutCleanup",
    name,
    { ...shared, after: passage.passedAt },
    { parent, dependsOn: created, outputs: [] },
  );
  // A rollout that does not pass fails the update. Nothing has run under Pulumi's mocks, or where YAML is only rendered.
  const wave = pulumi
    .all([passage.passedAt, passage.policies, pulumi.unsecret(shared.connection)])
    .apply(([passedAt, passed, target]) =>
      passedAt && target !== RENDER_ONLY
        ? makeWave({ state: "complete" }, rolloutId(kind, passed))
        : makeWave({ state: "planned" }),
    );
  return { created, cleanup, wave: after([cleanup], wave) };
}
