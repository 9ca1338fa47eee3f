import * as pulumi from "@pulumi/pulumi";
import { withCluster } from "../sdk/cluster/index.ts";
import type { PolicyObject } from "../sdk/model/security-policy/flatten.ts";
import type { Wave } from "../sdk/model/wave.ts";
import { providerNamespaces } from "../sdk/kubearmor/install/platform.ts";
import {
  BASELINE_NAMES,
  baselineArgs,
  type Baseline,
  type BaselineName,
  baselinePolicy,
} from "../sdk/policies/baseline.ts";
import { unlessRefused } from "./policies/impact.ts";
import { onceInForce } from "./policies/in-force.ts";
import { behindRollout, withoutRolloutSettings } from "./policies/rollout.ts";
import { SecurityPolicy } from "./security-policy.ts";
import { Arguments, partOf } from "./support/arguments.ts";
import { connectionOf } from "./support/connection.ts";
import { survey } from "./support/survey.ts";
import type { HardeningBaselineArgs, SecurityPolicyArgs } from "./types/inputs.ts";

const KIND = "KubeArmorClusterPolicy" as const;

/**
 * Cluster policies against what an intruder commonly does in a container. They only audit until `action` is "Block",
 * which is safest with `rollout`. Give it `dependsOn: armor.crds`.
 */
export class HardeningBaseline extends pulumi.ComponentResource {
  /** The names of its policies in the cluster. */
  readonly names: pulumi.Output<string[]>;
  /** How its rollout stands, with a digest of the rules, for another's `after`. Without `rollout` it is `planned`. */
  readonly wave: pulumi.Output<Wave>;

  constructor(name: string, args: HardeningBaselineArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("HardeningBaseline", name, args, opts);
    super("kubearmor:index:HardeningBaseline", name, {}, opts);
    given.belongTo(this);
    const asked = given.parse(baselineArgs, withoutRolloutSettings(given.values));
    const settings = asked.apply((known) => this.#sparingProvider(known));
    const chosen: BaselineName[] = args.policies ?? BASELINE_NAMES;

    const create = (dependsOn: pulumi.ComponentResourceOptions["dependsOn"]): SecurityPolicy[] =>
      chosen.map((each) => {
        const { metadata, spec } = settings.apply((known) => baselinePolicy(known, each));
        const policy = { kind: KIND, metadata, spec } as SecurityPolicyArgs;
        return new SecurityPolicy(`${name}-${each}`, policy, partOf(this, { dependsOn }));
      });
    const rollout = given.values.rollout && {
      kind: "baseline" as const,
      run: asked.prefix.apply((prefix) => `baseline/${prefix}`),
      policies: settings.apply((known) => pulumi.all(chosen.map((each) => this.#checked(baselinePolicy(known, each))))),
      settings: given.values.rollout,
    };
    const { created, cleanup, wave } = behindRollout(this, name, rollout, { dependsOn: opts?.dependsOn, create });
    const names = pulumi.all(created.map((policy) => policy.name));
    // Each has waited for itself, but the end of a rollout changes them once more.
    const policies = names.apply((all) => all.map((each) => ({ kind: KIND, metadata: { name: each } })));
    this.names = cleanup ? onceInForce(this, name, { policies, after: cleanup }, names) : names;
    this.wave = wave;
    this.registerOutputs({ names: this.names, wave });
  }

  /** The policies check themselves only after the rollout, which would by then have enforced copies of them. */
  #checked(policy: PolicyObject): pulumi.Output<PolicyObject> {
    const object = pulumi.output(policy) as pulumi.Output<PolicyObject>;
    if (pulumi.runtime.isDryRun()) return object;
    return unlessRefused(this, KIND, object.spec, object).apply(() => policy);
  }

  /** A policy's selector takes only exact names, so the provider's namespaces are looked up. */
  #sparingProvider(baseline: Baseline): pulumi.Output<Baseline> {
    if (baseline.namespaces) return pulumi.output(baseline);
    return survey(this, connectionOf(this), "the cluster's namespaces", (connection) =>
      withCluster(connection, providerNamespaces),
    ).apply((found = []) => ({ ...baseline, excludeNamespaces: [...baseline.excludeNamespaces, ...found] }));
  }
}
