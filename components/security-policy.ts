import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";
import type { z } from "zod";
import { POLICY_KINDS, type PolicyKind } from "../sdk/model/installation.ts";
import type { PolicySpec } from "../sdk/model/security-policy/flatten.ts";
import { parseArgs } from "./support/arguments.ts";
import type { Inputs } from "./support/inputs.ts";
import { POLICY_API_VERSION, securityPolicyArgs } from "./policies/args.ts";
import { withoutEmptyKeys } from "./policies/empty-keys.ts";
import { showImpact, unlessWidened } from "./policies/impact.ts";

type ArgsOf<Policy> = Policy extends { kind?: string } ? Pick<Policy, "kind"> & Inputs<Omit<Policy, "kind">> : never;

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
    const settings = parseArgs(securityPolicyArgs, withoutEmptyKeys(args ?? {}), `SecurityPolicy "${name}"`, ["kind"]);
    super("kubearmor:index:SecurityPolicy", name, {}, opts);
    const kind: PolicyKind = args.kind ?? "KubeArmorPolicy";
    const metadata = settings.metadata.apply(({ namespace, ...rest }) => {
      if (namespace === undefined) return rest;
      if (POLICY_KINDS[kind].scope === "Namespaced") return { namespace, ...rest };
      // The API server accepts this, and upstream's own examples do it.
      void pulumi.log.warn(`metadata.namespace has no effect: a ${kind} applies to all that it selects.`, this);
      return rest;
    });
    const spec: pulumi.OutputInstance<PolicySpec> = settings.spec;
    showImpact(
      this,
      metadata.apply((known) => spec.apply((rules) => ({ kind, metadata: { name, ...known }, spec: rules }))),
    );
    const policy = new k8s.apiextensions.CustomResource(
      name,
      { apiVersion: POLICY_API_VERSION, kind, metadata, spec: unlessWidened(this, kind, spec) },
      { parent: this, dependsOn: opts?.dependsOn },
    );
    this.name = policy.metadata.name;
    this.registerOutputs({ name: this.name });
  }
}
