/** The resources around a component's policies that roll a change out. */
import * as pulumi from "@pulumi/pulumi";
import { digest } from "../../sdk/model/digest.ts";
import type { PolicyObject } from "../../sdk/model/security-policy/flatten.ts";
import type { Wave } from "../../sdk/model/wave.ts";
import { rolloutId } from "../../sdk/policies/rollout/change-id.ts";
import { lifecycleResource, type LifecycleResource, tokenOf } from "../lifecycle/host/dynamic.ts";
import { type StoredResources, storedResources } from "../lifecycle/host/internals.ts";
import { RENDER_ONLY } from "../lifecycle/host/lifecycle.ts";
import { knownValueOf, urnOf } from "../lifecycle/host/outputs.ts";
import type { RolloutInputs, RolloutOutputs } from "../lifecycle/rollout/inputs.ts";
import { connectionOf } from "../support/connection.ts";
import { warn } from "../support/log.ts";
import { perUpdate } from "../support/per-update.ts";
import { after } from "../support/survey.ts";
import { makeWave, predecessors } from "../support/wave.ts";
import type { PolicyRollout } from "../types/inputs.ts";

export type DependsOn = pulumi.ResourceOptions["dependsOn"];

/** The inputs that come from the cluster and from the stack's state. */
export type Circumstances = Pick<RolloutInputs, "storedName" | "suspended" | "removed" | "soonConfined">;

interface Rollout extends Pick<RolloutInputs, "kind"> {
  run: pulumi.Input<string>;
  policies: pulumi.Output<PolicyObject[]>;
  settings: PolicyRollout;
  circumstances: Promise<Circumstances | undefined>;
  dependsOn: DependsOn;
}

export interface Passage {
  /** The policies must depend on it. */
  resource: pulumi.Resource;
  /** Whether this very change has passed. It has not if the update skipped the resource, as `--target` can. */
  hasPassed(): Promise<boolean>;
  /** In a preview: undefined if the update will not run it. It has no `inputs` while they are unknown. */
  due(): Promise<{ inputs?: Omit<RolloutInputs, "connection">; supposesComplete: boolean } | undefined>;
  /** After `last`, the policies have their own selectors again, and their copies are gone. */
  finish(policies: pulumi.Resource[]): { last: pulumi.Resource[]; wave: pulumi.Output<Wave> };
}

type Stored = RolloutInputs & RolloutOutputs;
type Resource = LifecycleResource<{ [Key in keyof Required<Stored>]: Stored[Key] }>;

/**
 * The arguments that the policies are made from. With the rollout's settings among them, an `after` that a preview does
 * not know would make the policies unknown too, and a gate's secret token would make them secret.
 */
export function withoutRolloutSettings(args: object): object {
  return { ...args, rollout: undefined };
}

export function startRollout(parent: pulumi.ComponentResource, name: string, rollout: Rollout): Passage {
  const { kind, run, policies, settings, circumstances, dependsOn } = rollout;
  const { gates, recordNamespace } = settings;
  const connection = connectionOf(parent);
  const shared = { run, recordNamespace, connection };
  // Pulumi does not store a resource whose creation fails or is killed. So that `destroy` still removes what such a
  // rollout left, a resource that is created before it does the removing.
  const guard = lifecycleResource("RolloutCleanup", `${name}-on-delete`, shared, { parent, dependsOn, outputs: [] });
  const isRendered = pulumi.unsecret(connection).apply((target) => target === RENDER_ONLY);
  isRendered.apply((rendered) => rendered && sayNoTrial(parent));
  const pace = { ...settings, gates: gates && pulumi.secret(gates), after: predecessors(settings.after) };
  // Each is secret if the policies are, since it names them.
  const found = (key: keyof Circumstances): unknown => policies.apply(async () => (await circumstances)?.[key]);
  const resource: Resource = lifecycleResource(
    "Rollout",
    name,
    {
      kind,
      run,
      policies,
      rollout: pace,
      connection,
      storedName: found("storedName"),
      suspended: found("suspended"),
      removed: found("removed"),
      soonConfined: found("soonConfined"),
      isUnwritten: circumstances.then((known) => known && isUnwritten(parent, name)),
    },
    { parent, dependsOn: [guard], outputs: ["passedAt", "pausedFor", "drifted", "policies", "suspended"] },
  );
  return {
    resource,
    hasPassed: () => hasPassed(resource, rollout),
    due: async () => ((await knownValueOf(resource.passedAt)) ? undefined : inputsSoFar(rollout, pace)),
    finish(created) {
      const inputs = { ...shared, after: resource.passedAt };
      const cleanup = lifecycleResource("RolloutCleanup", name, inputs, { parent, dependsOn: created, outputs: [] });
      return { last: [cleanup], wave: after([cleanup], waveOf(kind, resource, isRendered)) };
    },
  };
}

/** The cleanup follows the policies, so it has the rollout's `passedAt` only once they are written. */
async function isUnwritten(parent: pulumi.Resource, name: string): Promise<true | undefined> {
  const state = await storedResources().catch((): StoredResources => ({}));
  const outputsOf = async (kind: "Rollout" | "RolloutCleanup"): Promise<{ passedAt?: unknown; after?: unknown }> =>
    state[await urnOf(tokenOf(kind), name, parent)]?.outputs ?? {};
  const [{ passedAt }, { after }] = await Promise.all([outputsOf("Rollout"), outputsOf("RolloutCleanup")]);
  return (typeof passedAt === "string" && passedAt !== after) || undefined;
}

const said = perUpdate(() => ({ noTrial: false }));

async function sayNoTrial(component: pulumi.Resource): Promise<void> {
  if (!pulumi.runtime.isDryRun() || said().noTrial) return;
  said().noTrial = true;
  await warn("No policy is tried: the Kubernetes provider only renders YAML. rollout: false accepts that.", component);
}

async function hasPassed(resource: Resource, { policies, circumstances }: Rollout): Promise<boolean> {
  const [passedAt, drifted, ...passed] = await Promise.all(
    [resource.passedAt, resource.drifted, resource.policies, resource.suspended].map(knownValueOf<unknown>),
  );
  const wanted = [await knownValueOf(policies), (await circumstances)?.suspended];
  return Boolean(passedAt) && !drifted && digest(passed) === digest(wanted);
}

/** The waves that a preview does not know are those that the update will run, and they are left out. */
async function inputsSoFar(
  rollout: Rollout,
  { after: waves, ...pace }: { after: unknown },
): ReturnType<Passage["due"]> {
  const { kind, run, policies, circumstances } = rollout;
  const known = (input: unknown): Promise<unknown> => knownValueOf(pulumi.output(input));
  const ended = Array.isArray(waves)
    ? await Promise.all(waves.map(known))
    : waves && ((await known(waves)) ?? [undefined]);
  const list = (ended ?? []) as unknown[];
  const given = { kind, run, policies, rollout: { ...pace, after: list.filter(Boolean) }, ...(await circumstances) };
  return { inputs: (await known(given)) as RolloutInputs | undefined, supposesComplete: list.includes(undefined) };
}

/** Nothing has run under Pulumi's mocks, or where YAML is only rendered. A suspended policy is no example to follow. */
function waveOf(kind: string, resource: Resource, isRendered: pulumi.Output<boolean>): pulumi.Output<Wave> {
  const { passedAt, pausedFor, policies, suspended } = resource;
  return pulumi
    .all([passedAt, pausedFor, policies, suspended, isRendered])
    .apply(([passed, paused, tried, lifted, rendered]) => {
      if (rendered || !(passed || paused)) return makeWave({ state: "planned" });
      const reason = paused ?? (lifted && "suspended");
      return makeWave(reason ? { state: "paused", reason } : { state: "complete" }, rolloutId(kind, tried));
    });
}
