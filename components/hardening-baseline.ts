import * as pulumi from "@pulumi/pulumi";
import type { z } from "zod";
import { BASELINE_NAMES, baselineArgs, type BaselineName, baselinePolicy } from "../sdk/policies/baseline.ts";
import { behindRollout } from "./policies/rollout.ts";
import { SecurityPolicy, type SecurityPolicyArgs } from "./security-policy.ts";
import { parseArgs } from "./support/arguments.ts";
import type { Inputs } from "./support/inputs.ts";

type Plain = z.input<typeof baselineArgs>;

export type HardeningBaselineArgs = Inputs<Omit<Plain, "policies" | "rollout">> &
  Pick<Plain, "policies"> & { rollout?: Inputs<NonNullable<Plain["rollout"]>> };

/**
 * Cluster policies against what an intruder commonly does in a container. They only audit until `action` is "Block",
 * which is safest with `rollout`. Give it `dependsOn: armor.crds`.
 */
export class HardeningBaseline extends pulumi.ComponentResource {
  /** The names of its policies in the cluster. */
  readonly names: pulumi.Output<string[]>;

  constructor(name: string, args: HardeningBaselineArgs = {}, opts?: pulumi.ComponentResourceOptions) {
    const chosen: BaselineName[] = args.policies ?? BASELINE_NAMES;
    const plain = ["policies", "rollout", ...BASELINE_NAMES.map((_, index) => `policies.${index}`)];
    const settings = parseArgs(baselineArgs, args, `HardeningBaseline "${name}"`, plain);
    super("kubearmor:index:HardeningBaseline", name, {}, opts);

    const create = (dependsOn: pulumi.ComponentResourceOptions["dependsOn"]): SecurityPolicy[] =>
      chosen.map((each) => {
        const { metadata, spec } = settings.apply((known) => baselinePolicy(known, each));
        const policy = { kind: "KubeArmorClusterPolicy", metadata, spec } as SecurityPolicyArgs;
        return new SecurityPolicy(`${name}-${each}`, policy, { parent: this, dependsOn });
      });
    const rollout = args.rollout && {
      run: settings.prefix.apply((prefix) => `baseline/${prefix}`),
      policies: settings.apply((known) => chosen.map((each) => baselinePolicy(known, each))),
      settings: args.rollout,
    };
    const policies = behindRollout(this, name, rollout, { dependsOn: opts?.dependsOn, create });
    this.names = pulumi.all(policies.map((policy) => policy.name));
    this.registerOutputs({ names: this.names });
  }
}
