import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import type { z } from "zod";
import { POLICY_KINDS, type PolicyKind } from "../sdk/model/installation.ts";
import type { PolicyObject, PolicySpec } from "../sdk/model/security-policy/flatten.ts";
import type { RolloutInput } from "../sdk/model/security-policy/rollout.ts";
import { parseArgs } from "./support/arguments.ts";
import type { Inputs } from "./support/inputs.ts";
import { POLICY_API_VERSION, securityPolicyArgs } from "./policies/args.ts";
import { withoutEmptyKeys } from "./policies/empty-keys.ts";
import { showImpact, unlessWidened } from "./policies/impact.ts";
import { behindRollout } from "./policies/rollout.ts";

interface Staged {
  /** Tries a new or changed policy, and then enforces it in stages. Without it, the policy is applied at once. */
  rollout?: Inputs<RolloutInput>;
}

type ArgsOf<Policy> = Policy extends { kind?: string }
  ? Pick<Policy, "kind"> &
      Inputs<Omit<Policy, "kind" | "rollout">> &
      ("rollout" extends keyof Policy ? Staged : unknown)
  : never;

export type SecurityPolicyArgs = ArgsOf<z.input<typeof securityPolicyArgs>>;

/**
 * One KubeArmor policy of any kind, in the shape of its manifest. A field that KubeArmor does not know fails the
 * preview, where the API server would drop it and leave a weaker policy. A preview says what it would do in
 * the cluster. Give it `dependsOn: armor.crds`.
 */
export class SecurityPolicy extends pulumi.ComponentResource {
  /** The policy's name in the cluster. */
  readonly name: pulumi.Output<string>;

  constructor(name: string, args: SecurityPolicyArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = withoutEmptyKeys(args ?? {}) as SecurityPolicyArgs & Staged;
    const settings = parseArgs(securityPolicyArgs, given, `SecurityPolicy "${name}"`, ["kind", "rollout"]);
    super("kubearmor:index:SecurityPolicy", name, {}, opts);
    const kind: PolicyKind = given.kind ?? "KubeArmorPolicy";
    const metadata = settings.metadata.apply(({ namespace, ...rest }) => {
      if (namespace === undefined) return rest;
      if (POLICY_KINDS[kind].scope === "Namespaced") return { namespace, ...rest };
      // The API server accepts this, and upstream's own examples do it.
      void pulumi.log.warn(`metadata.namespace has no effect: a ${kind} applies to all that it selects.`, this);
      return rest;
    });
    const spec: pulumi.OutputInstance<PolicySpec> = settings.spec;
    const object = metadata.apply((known) =>
      spec.apply((rules): PolicyObject => ({ kind, metadata: { name, ...known }, spec: rules })),
    ) as pulumi.OutputInstance<PolicyObject>;
    showImpact(this, object);

    const checked = unlessWidened(this, kind, spec);
    const create = (dependsOn: pulumi.ResourceOptions["dependsOn"]): [k8s.apiextensions.CustomResource] => [
      new k8s.apiextensions.CustomResource(
        name,
        { apiVersion: POLICY_API_VERSION, kind, metadata, spec: checked },
        { parent: this, dependsOn },
      ),
    ];
    const rollout = given.rollout && {
      run: metadata.apply((known: Partial<PolicyObject["metadata"]>) =>
        ["policy", known.namespace, known.name].filter(Boolean).join("/"),
      ),
      // Its copies of the policy must not get past the check either.
      policies: checked.apply(() => object.apply((known) => [known])),
      settings: given.rollout,
    };
    const [policy] = behindRollout(this, name, rollout, { dependsOn: opts?.dependsOn, create });
    this.name = policy.metadata.name;
    this.registerOutputs({ name: this.name });
  }
}
