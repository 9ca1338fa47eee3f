import * as pulumi from "@pulumi/pulumi";
import { stagedRestartArgs } from "../sdk/model/policy.ts";
import type { Report } from "../sdk/model/report.ts";
import { Arguments } from "./support/arguments.ts";
import { UNREAD } from "./support/coverage-report.ts";
import { connectionOf } from "./support/connection.ts";
import type { StagedRestartArgs } from "./types/inputs.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import type { RestartOutputs } from "./lifecycle/restart/restart.ts";

/**
 * Replaces running pods in stages, within their disruption budgets, until each carries what `until` asks for. A
 * preview shows the plan. A workload that fails halts the run and fails that update.
 */
export class StagedRestart extends pulumi.ComponentResource {
  /** What the last run did: at most 200 workloads, failures and skips first. */
  readonly report: pulumi.Output<Report>;

  constructor(name: string, args: StagedRestartArgs, opts?: pulumi.ComponentResourceOptions) {
    const given = new Arguments("StagedRestart", name, args, opts);
    // The arguments may hold credentials, so they go only to the child, which marks them secret.
    super("kubearmor:index:StagedRestart", name, {}, opts);
    given.belongTo(this);
    const { kubeconfig, context, cluster, requestsPerSecond, gates, after, ...policy } = given.values;
    const restart = lifecycleResource<RestartOutputs>(
      "Restart",
      name,
      {
        name: [pulumi.getProject(), pulumi.getStack(), name].join("/"),
        policy: { ...policy, gates: gates && pulumi.secret(gates), after: after && standings(after) },
        connection: connectionOf(this, { kubeconfig, context, cluster, requestsPerSecond }),
      },
      // A component's own `dependsOn` does not hold its children back in every version of Pulumi.
      { parent: this, dependsOn: opts?.dependsOn, outputs: ["report"] },
    );
    // Under Pulumi's mocks nothing runs, and so nothing reports.
    this.report = restart.report.apply((report: Report | undefined) => report ?? UNREAD);
    this.registerOutputs({ report: this.report });
  }
}

/** Keeps whole reports out of this resource's inputs. In a preview the list is known even if a report is not. */
function standings(after: NonNullable<StagedRestartArgs["after"]>): unknown {
  const { element } = stagedRestartArgs.shape.after.unwrap();
  const standing = (report: unknown): unknown => pulumi.output(report as object).apply((known) => element.parse(known));
  const ofList = (list: unknown): unknown => (Array.isArray(list) ? list.map(standing) : list);
  // Another stack's output that is not there yet stands for a wave of which nothing is known.
  return Array.isArray(after) ? ofList(after) : pulumi.output(after).apply((list) => ofList(list ?? [undefined]));
}
