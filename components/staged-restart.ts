import * as pulumi from "@pulumi/pulumi";
import type { Report } from "../sdk/model/report.ts";
import type { Wave } from "../sdk/model/wave.ts";
import { restartId } from "../sdk/restart/change-id.ts";
import { declareConfiner } from "./policies/confiners.ts";
import { Arguments, secretOnlyIf } from "./support/arguments.ts";
import { UNREAD } from "./support/coverage-report.ts";
import { connectionOf } from "./support/connection.ts";
import { makeWave, predecessors } from "./support/wave.ts";
import type { StagedRestartArgs } from "./types/inputs.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import type { RestartInputs, RestartOutputs } from "./lifecycle/restart/restart.ts";

/**
 * Replaces running pods in stages, within their disruption budgets, until each carries what `until` asks for. A
 * preview shows the plan. A workload that fails halts the run and fails that update.
 */
export class StagedRestart extends pulumi.ComponentResource {
  /** What the last run did: at most 200 workloads, failures and skips first. */
  readonly report: pulumi.Output<Report>;
  /** How the restart stands, with a digest of `triggers` and `until`, for another's `after`. It is secret if they are. */
  readonly wave: pulumi.Output<Wave>;

  constructor(name: string, args: StagedRestartArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("StagedRestart", name, args, opts);
    // The arguments may hold credentials, so they go only to the child, which marks them secret.
    super("kubearmor:index:StagedRestart", name, {}, opts);
    given.belongTo(this);
    const { kubeconfig, context, cluster, requestsPerSecond, gates, after, ...policy } = given.values;
    const connection = connectionOf(this, { kubeconfig, context, cluster, requestsPerSecond });
    const restart = lifecycleResource<RestartInputs & RestartOutputs>(
      "Restart",
      name,
      {
        name: [pulumi.getProject(), pulumi.getStack(), name].join("/"),
        policy: { ...policy, gates: gates && pulumi.secret(gates), after: predecessors(after) },
        connection,
      },
      // A component's own `dependsOn` does not hold its children back in every version of Pulumi.
      { parent: this, dependsOn: opts?.dependsOn, outputs: ["report", "policy"] },
    );
    // Under Pulumi's mocks nothing runs, and so nothing reports.
    const report = restart.report.apply((known: Report | undefined) => known ?? UNREAD);
    const wave = pulumi
      .all([report, pulumi.unsecret(restart.policy)])
      .apply(([known, ran]) => makeWave(known, ran && restartId(ran)));
    // A short secret can be guessed from its digest.
    this.wave = secretOnlyIf([policy.triggers, policy.until], wave);
    this.report = report.apply(async (known) =>
      (await pulumi.isSecret(this.wave)) ? known : wave.apply((own) => ({ ...known, wave: own })),
    ) as pulumi.Output<Report>;
    declareConfiner(this, { args: given.values, connection, restart: wave });
    this.registerOutputs({ report: this.report, wave: this.wave });
  }
}
