import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import { POLICY_KINDS, type PolicyKind } from "../sdk/model/installation.ts";
import type { PolicyObject, PolicySpec } from "../sdk/model/security-policy/flatten.ts";
import type { Wave } from "../sdk/model/wave.ts";
import { recoverable } from "./support/recoverable.ts";
import { Arguments } from "./support/arguments.ts";
import { warn } from "./support/log.ts";
import type { SecurityPolicyArgs } from "./types/inputs.ts";
import { POLICY_API_VERSION, securityPolicyArgs } from "./policies/args.ts";
import { withoutEmptyKeys } from "./policies/empty-keys.ts";
import { showImpact, unlessRefused } from "./policies/impact.ts";
import { onceInForce } from "./policies/in-force.ts";
import { behindRollout, withoutRolloutSettings } from "./policies/rollout.ts";

/**
 * One KubeArmor policy of any kind, in the shape of its manifest. A field that KubeArmor does not know fails the
 * preview, where the API server would drop it and leave a weaker policy. A preview says what it would do in
 * the cluster. Give it `dependsOn: armor.crds`.
 */
export class SecurityPolicy extends pulumi.ComponentResource {
  /** The policy's name in the cluster. It resolves once the policy is enforced. */
  readonly name: pulumi.Output<string>;
  /** How its rollout stands, with a digest of the rules, for another's `after`. Without `rollout` it is `planned`. */
  readonly wave: pulumi.Output<Wave>;

  constructor(name: string, args: SecurityPolicyArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("SecurityPolicy", name, withoutEmptyKeys(args), opts);
    super("kubearmor:index:SecurityPolicy", name, {}, recoverable(opts));
    given.belongTo(this);
    const settings = given.parse(securityPolicyArgs, withoutRolloutSettings(given.values));
    const kind: PolicyKind = given.values.kind ?? "KubeArmorPolicy";
    const metadata = settings.metadata.apply(({ namespace, ...rest }) => {
      if (namespace === undefined) return rest;
      if (POLICY_KINDS[kind].scope === "Namespaced") return { namespace, ...rest };
      // The API server ignores a namespace on a cluster-wide object, and upstream's own examples give one.
      void warn(`metadata.namespace has no effect: a ${kind} applies to all that it selects.`, this);
      return rest;
    });
    const spec: pulumi.OutputInstance<PolicySpec> = settings.spec;
    const object = metadata.apply((known) =>
      spec.apply((rules): PolicyObject => ({ kind, metadata: { name, ...known }, spec: rules })),
    ) as pulumi.OutputInstance<PolicyObject>;
    showImpact(this, object);

    const checked = unlessRefused(this, kind, spec, object);
    const create = (dependsOn: pulumi.ResourceOptions["dependsOn"]): [k8s.apiextensions.CustomResource] => [
      new k8s.apiextensions.CustomResource(
        name,
        { apiVersion: POLICY_API_VERSION, kind, metadata, spec: checked },
        { parent: this, dependsOn },
      ),
    ];
    const staged = "rollout" in given.values ? given.values.rollout : undefined;
    const rollout = staged && {
      kind: "policy" as const,
      run: metadata.apply((known: Partial<PolicyObject["metadata"]>) =>
        ["policy", known.namespace, known.name].filter(Boolean).join("/"),
      ),
      // A rollout enforces copies of the policy, so it too must wait for the check that may refuse the policy.
      policies: checked.apply(() => object.apply((known) => [known])),
      settings: staged,
    };
    const { created, cleanup, wave } = behindRollout(this, name, rollout, { dependsOn: opts?.dependsOn, create });
    const stored = created[0].metadata;
    // Under Pulumi's mocks, nothing derives a name.
    const storedName = stored.name.apply((known: string | undefined) => known ?? name);
    const policies = pulumi.output([{ kind, metadata: { name: storedName, namespace: stored.namespace } }]);
    const hasReceipts = kind === "KubeArmorPolicy" || kind === "KubeArmorClusterPolicy";
    this.name = hasReceipts ? onceInForce(this, name, { policies, after: cleanup }, storedName) : storedName;
    this.wave = wave;
    this.registerOutputs({ name: this.name, wave });
  }
}
