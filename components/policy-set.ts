import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { InputError } from "../sdk/model/errors.ts";
import type { PolicyObject } from "../sdk/model/security-policy/flatten.ts";
import type { Wave } from "../sdk/model/wave.ts";
import { type LoadedPolicies, loadPolicies } from "../sdk/policies/files/load.ts";
import type { PolicyRef } from "../sdk/policies/rollout/request.ts";
import { policyName } from "../sdk/kubearmor/suspensions.ts";
import { applyPolicies, specAt } from "./policies/apply.ts";
import { POLICY_API_VERSION } from "./policies/args.ts";
import { storedChildren } from "./policies/identity.ts";
import { onceInForce } from "./policies/in-force.ts";
import { Arguments } from "./support/arguments.ts";
import { info, warn } from "./support/log.ts";
import { recoverable } from "./support/recoverable.ts";
import { userError } from "./support/user-error.ts";
import type { PolicySetArgs } from "./types/inputs.ts";

const keyOf = ({ kind, metadata }: PolicyRef): string => `${policyName(metadata)} ${kind}`;

/**
 * KubeArmor policies from YAML files. Whatever they would newly block, also by a deletion that narrows an Allow list, goes
 * through one trial and one set of stages. Give it `dependsOn: armor.crds`.
 */
export class PolicySet extends pulumi.ComponentResource {
  /** Its policies, as `NAMESPACE/NAME` or `NAME`. It resolves once what Pulumi wrote is enforced. */
  readonly names: pulumi.Output<string[]>;
  /** How its rollout stands, with a digest of the rules, for another's `after`. With `rollout: false` it is `planned`. */
  readonly wave: pulumi.Output<Wave>;

  constructor(name: string, args: PolicySetArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("PolicySet", name, args, opts);
    const { policies: loaded, notes, warnings } = load(name, args);
    super("kubearmor:index:PolicySet", name, {}, recoverable(opts));
    given.belongTo(this);
    if (pulumi.runtime.isDryRun()) {
      for (const note of notes) void info(note, this);
      for (const warning of warnings) void warn(warning, this);
    }
    // Neither a resource nor the rollout depends on where a policy stands, so files can be split, joined and renamed.
    const policies = loaded.map(({ policy }) => policy).sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
    const childName = ({ metadata }: PolicyRef): string => `${name}/${policyName(metadata)}`;
    const declare = (policy: PolicyObject, spec: unknown, options: pulumi.CustomResourceOptions): pulumi.Resource =>
      new k8s.apiextensions.CustomResource(
        childName(policy),
        { apiVersion: POLICY_API_VERSION, kind: policy.kind, metadata: policy.metadata, spec },
        { parent: this, ...options },
      );
    const wanted = new Set(policies.map(keyOf));

    const { last, wave } = applyPolicies(this, name, {
      kind: "set",
      run: `set/${pulumi.getProject()}/${pulumi.getStack()}/${name}`,
      policies: pulumi.output<unknown>(policies) as pulumi.Output<PolicyObject[]>,
      removed: storedChildren(this, childName).then((stored) => stored.filter((each) => !wanted.has(keyOf(each)))),
      rollout: given.values.rollout,
      dependsOn: opts?.dependsOn,
      create: (written, dependsOn) => policies.map((policy, at) => declare(policy, specAt(written, at), { dependsOn })),
      keep: (policy, dependsOn) => declare(policy, policy.spec, { dependsOn, ignoreChanges: ["metadata", "spec"] }),
    });
    const names = pulumi.output(policies.map(({ metadata }) => policyName(metadata)));
    const refs = pulumi.output(policies.map(({ kind, metadata }) => ({ kind, metadata })));
    this.names = onceInForce(this, name, { policies: refs, after: last }, names);
    this.wave = wave;
    this.registerOutputs({ names: this.names, wave });
  }
}

function load(name: string, { files, namespaces }: PolicySetArgs): LoadedPolicies {
  try {
    return loadPolicies(files, { namespaces });
  } catch (error) {
    throw error instanceof InputError ? userError(`PolicySet "${name}": ${error.message}`) : error;
  }
}
