import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { POLICY_KINDS, type PolicyKind } from "../sdk/model/installation.ts";
import type { Labels } from "../sdk/model/kubernetes.ts";
import type { PolicyObject, PolicySpec } from "../sdk/model/security-policy/flatten.ts";
import type { Wave } from "../sdk/model/wave.ts";
import { policyName } from "../sdk/kubearmor/suspensions.ts";
import { knownValueOf } from "./lifecycle/host/outputs.ts";
import { recoverable } from "./support/recoverable.ts";
import { Arguments } from "./support/arguments.ts";
import { warn } from "./support/log.ts";
import type { SecurityPolicyArgs } from "./types/inputs.ts";
import { runOfPolicy } from "../sdk/policies/rollout/names.ts";
import { applyPolicies, specAt } from "./policies/apply.ts";
import { POLICY_API_VERSION, securityPolicyArgs } from "./policies/args.ts";
import { declareLists } from "./policies/declared-lists.ts";
import { withoutEmptyKeys } from "./policies/empty-keys.ts";
import { asDerived, defaultNamespace, earlierName, standInName } from "./policies/identity.ts";
import { applyPolicyRules } from "./policies/impact.ts";
import { onceInForce } from "./policies/in-force.ts";
import { withoutRolloutSettings } from "./policies/rollout.ts";

type Metadata = Partial<PolicyObject["metadata"]> & { annotations?: Labels };

/**
 * One KubeArmor policy of any kind, in the shape of its manifest. A field that KubeArmor does not know fails the
 * preview, where the API server would drop it and leave a weaker policy. Whatever it would newly block is tried first,
 * and then enforced in stages. Give it `dependsOn: armor.crds`.
 */
export class SecurityPolicy extends pulumi.ComponentResource {
  /** The policy's name in the cluster. It resolves once what Pulumi wrote is enforced. */
  readonly name: pulumi.Output<string>;
  /** How its rollout stands, with a digest of the rules, for another's `after`. With `rollout: false` it is `planned`. */
  readonly wave: pulumi.Output<Wave>;

  constructor(name: string, args: SecurityPolicyArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("SecurityPolicy", name, withoutEmptyKeys(args), opts);
    super("kubearmor:index:SecurityPolicy", name, {}, recoverable(opts));
    given.belongTo(this);
    const settings = given.parse(securityPolicyArgs, withoutRolloutSettings(given.values));
    const kind: PolicyKind = given.values.kind ?? "KubeArmorPolicy";
    const metadata = settings.metadata.apply(({ namespace, ...rest }): Metadata => {
      if (namespace === undefined) return rest;
      if (POLICY_KINDS[kind].scope === "Namespaced") return { namespace, ...rest };
      // The API server ignores a namespace on a cluster-wide object, and upstream's own examples give one.
      void warn(`metadata.namespace has no effect: a ${kind} applies to all that it selects.`, this);
      return rest;
    });
    const spec: pulumi.OutputInstance<PolicySpec> = settings.spec;
    const policy = metadata.apply((known) => spec.apply((rules) => this.#whole(name, kind, known, rules)));
    // `policy` may wait for the install, whose postures must know of it sooner.
    declareLists(
      this,
      metadata.apply((known) => spec.apply((rules) => [{ kind, metadata: { name, ...known }, spec: rules }])),
    );
    const earlier = knownValueOf(metadata).then((known) =>
      known && !known.name ? earlierName(this, kind, name, known.namespace) : undefined,
    );
    const named = metadata.apply(async (known) => {
      const found = await earlier;
      return found?.isLost ? asDerived(known, found.name) : known;
    });

    const { created, last, wave } = applyPolicies(this, name, {
      kind: "policy",
      run: policy.apply((known) => runOfPolicy(kind, policyName(known.metadata))),
      policies: policy.apply((known) => [known]),
      storedName: earlier.then((found) => found?.name),
      rollout: given.values.rollout,
      dependsOn: opts?.dependsOn,
      create: (written, dependsOn): [k8s.apiextensions.CustomResource] => [
        new k8s.apiextensions.CustomResource(
          name,
          { apiVersion: POLICY_API_VERSION, kind, metadata: named, spec: specAt(written, 0) },
          { parent: this, dependsOn },
        ),
      ],
    });
    const stored = created[0].metadata;
    // Under Pulumi's mocks, nothing derives a name.
    const storedName = stored.name.apply((known: string | undefined) => known ?? name);
    const policies = pulumi.output([{ kind, metadata: { name: storedName, namespace: stored.namespace } }]);
    this.name = onceInForce(this, name, { policies, after: last }, storedName);
    this.wave = wave;
    this.registerOutputs({ name: this.name, wave });
  }

  /** The policy with a name and a namespace, once no rule blocks it. */
  async #whole(name: string, kind: PolicyKind, given: Metadata, spec: PolicySpec): Promise<PolicyObject> {
    const metadata = { ...given, name: given.name ?? (await standInName(this, name)) };
    if (POLICY_KINDS[kind].scope === "Namespaced") metadata.namespace ??= await defaultNamespace(this);
    const policy = { kind, metadata, spec };
    const isPreview = pulumi.runtime.isDryRun();
    const checked = applyPolicyRules(this, policy, isPreview);
    // Even a preview that fails must show the spec to the policy packs.
    if (!isPreview) await checked;
    return policy;
  }
}
