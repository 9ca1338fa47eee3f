import * as k8s from "@pulumi/kubernetes";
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
import { keepSecrets, secretsOf } from "./lifecycle/host/secrets.ts";
import { applyPolicies, specAt } from "./policies/apply.ts";
import { POLICY_API_VERSION } from "./policies/args.ts";
import { onceInForce } from "./policies/in-force.ts";
import { type DependsOn, withoutRolloutSettings } from "./policies/rollout.ts";
import { Arguments } from "./support/arguments.ts";
import { connectionOf } from "./support/connection.ts";
import { recoverable } from "./support/recoverable.ts";
import { survey } from "./support/survey.ts";
import type { HardeningBaselineArgs } from "./types/inputs.ts";

/**
 * Cluster policies against what an intruder commonly does in a container. They only audit until `action` is "Block",
 * which is tried first, and then enforced in stages. Give it `dependsOn: armor.crds`.
 */
export class HardeningBaseline extends pulumi.ComponentResource {
  /** The names of its policies in the cluster. */
  readonly names: pulumi.Output<string[]>;
  /** How its rollout stands, with a digest of the rules, for another's `after`. With `rollout: false` it is `planned`. */
  readonly wave: pulumi.Output<Wave>;

  constructor(name: string, args: HardeningBaselineArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("HardeningBaseline", name, args, opts);
    super("kubearmor:index:HardeningBaseline", name, {}, opts);
    given.belongTo(this);
    const asked = given.parse(baselineArgs, withoutRolloutSettings(given.values));
    const settings = asked.apply((known) => this.#sparingProvider(known));
    const chosen: BaselineName[] = args.policies ?? BASELINE_NAMES;

    const policies = settings.apply((known) => chosen.map((each) => baselinePolicy(known, each)));

    const { last, wave } = applyPolicies(this, name, {
      kind: "baseline",
      run: asked.prefix.apply((prefix) => `baseline/${prefix}`),
      policies,
      rollout: given.values.rollout,
      dependsOn: opts?.dependsOn,
      create: (written, dependsOn) =>
        chosen.map((each, at) => {
          const metadata = policies.apply((all) => (all[at] as PolicyObject).metadata);
          return this.#declare(`${name}-${each}`, { metadata, spec: specAt(written, at) }, dependsOn);
        }),
    });
    const names = policies.apply((all) => all.map(({ metadata }) => metadata.name));
    this.names = onceInForce(this, name, { policies, after: last }, names);
    this.wave = wave;
    this.registerOutputs({ names: this.names, wave });
  }

  /** Each policy stands under a component of `SecurityPolicy`'s type, which is part of its URN. */
  #declare(
    name: string,
    fields: { metadata: pulumi.Output<PolicyObject["metadata"]>; spec: unknown },
    dependsOn: DependsOn,
  ): pulumi.Resource {
    const parent = new pulumi.ComponentResource(
      "kubearmor:index:SecurityPolicy",
      name,
      {},
      recoverable({ parent: this }),
    );
    keepSecrets(parent, secretsOf(this) ?? new Set());
    const args = { apiVersion: POLICY_API_VERSION, kind: "KubeArmorClusterPolicy", ...fields };
    return new k8s.apiextensions.CustomResource(name, args, { parent, dependsOn });
  }

  /** A policy's selector takes only exact names, so the provider's namespaces are looked up. */
  #sparingProvider(baseline: Baseline): pulumi.Output<Baseline> {
    if (baseline.namespaces) return pulumi.output(baseline);
    return survey(this, connectionOf(this), "the cluster's namespaces", (connection) =>
      withCluster(connection, providerNamespaces),
    ).apply((found = []) => ({ ...baseline, excludeNamespaces: [...baseline.excludeNamespaces, ...found] }));
  }
}
