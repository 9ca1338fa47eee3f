import * as pulumi from "@pulumi/pulumi";
import type { z } from "zod";
import { stagedRestartArgs } from "../sdk/model/policy.ts";
import type { Report } from "../sdk/model/report.ts";
import { connectionOf } from "./support/connection.ts";
import type { Inputs } from "./support/inputs.ts";
import { lifecycleResource } from "./lifecycle/host/dynamic.ts";
import type { RestartOutputs } from "./lifecycle/restart/restart.ts";

export type StagedRestartArgs = Inputs<z.input<typeof stagedRestartArgs>>;

/**
 * Replaces running pods in stages, within their disruption budgets, until each carries what `until` asks for. A
 * preview shows the plan. A workload that fails halts the run and fails that update.
 */
export class StagedRestart extends pulumi.ComponentResource {
  /** What the last run did: at most 200 workloads, failures and skips first. */
  readonly report: pulumi.Output<Report>;

  constructor(name: string, args: StagedRestartArgs, opts?: pulumi.ComponentResourceOptions) {
    // The arguments may hold credentials, so they go only to the child, which marks them secret.
    super("kubearmor:index:StagedRestart", name, {}, opts);
    const { kubeconfig, context, cluster, requestsPerSecond, gates, after, ...policy } = args ?? {};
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
    this.report = restart.report;
    this.registerOutputs({ report: this.report });
  }
}

/** Keeps whole reports out of this resource's inputs. In a preview the list is known even if a report is not. */
function standings(after: NonNullable<StagedRestartArgs["after"]>): unknown {
  const { element } = stagedRestartArgs.shape.after.unwrap();
  const standing = (report: unknown): unknown => pulumi.output(report as object).apply((known) => element.parse(known));
  const ofList = (list: unknown): unknown => (Array.isArray(list) ? list.map(standing) : list);
  return Array.isArray(after) ? ofList(after) : pulumi.output(after).apply(ofList);
}
