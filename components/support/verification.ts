import { createHash } from "node:crypto";
import * as pulumi from "@pulumi/pulumi";
import type { VerifyMode } from "../../sdk/model/verification.ts";
import { lifecycleResource } from "../lifecycle/host/dynamic.ts";
import type { Target } from "../lifecycle/host/lifecycle.ts";

/** An install that is on its way out confines no new pod. */
export function verifyMode(
  verify: pulumi.Input<VerifyMode | undefined>,
  { enabled }: { enabled?: pulumi.Input<boolean | undefined> },
): pulumi.Output<VerifyMode> {
  return pulumi.all([verify, enabled]).apply(([given, isOn]) => (isOn === false ? "off" : (given ?? "warn")));
}

export interface VerificationArgs {
  mode: pulumi.Output<VerifyMode>;
  injection: object;
  /** Whatever else bears on enforcement. */
  settings: object;
  connection: pulumi.Output<Target>;
  readyTimeout: pulumi.Input<string>;
}

/** Proves that a policy blocks, once `install` is in place. */
export function verification(
  parent: pulumi.Resource,
  name: string,
  { mode, injection, settings, connection, readyTimeout }: VerificationArgs,
  install: pulumi.Resource,
): pulumi.Resource {
  const revision = pulumi
    .output({ settings, injection })
    .apply((known) => createHash("sha256").update(JSON.stringify(known)).digest("hex").slice(0, 16));
  const inputs = { connection, mode, revision, readyTimeout };
  return lifecycleResource("Verification", name, inputs, { parent, dependsOn: install, outputs: [] });
}
