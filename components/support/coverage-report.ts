import * as pulumi from "@pulumi/pulumi";
import { withArgumentNames } from "../../sdk/model/argument-names.ts";
import type { Connection } from "../../sdk/model/cluster.ts";
import type { PolicyInput } from "../../sdk/model/policy.ts";
import { countOutcomes, type Report, type WorkloadReport } from "../../sdk/model/report.ts";
import { VERIFY_LABEL } from "../../sdk/model/verification.ts";
import { plural } from "../../sdk/model/wording.ts";
import { FIRST_POLICY } from "../../sdk/kubearmor/coverage/next-steps.ts";
import { NOTHING_BLOCKED } from "../../sdk/kubearmor/coverage/summary.ts";
import { listed } from "../../sdk/kubearmor/install/obstacles.ts";
import type { Target } from "../lifecycle/host/lifecycle.ts";
import { KUBEARMOR_NAMES } from "../lifecycle/restart/argument-names.ts";
import { capReport } from "../lifecycle/restart/report.ts";
import { declaresPolicy } from "../policies/declared-policies.ts";
import type { StagedRestartArgs } from "../types/inputs.ts";
import { warn } from "./log.ts";
import { begunEarly, survey } from "./survey.ts";

export const UNREAD: Report = {
  state: "planned",
  counts: countOutcomes([]),
  notes: ["No cluster was read."],
  workloads: [],
};

/** For an install with no `restart`: what one would do, and a warning that counts the workloads left as they were and names the next step. */
export function coverageReport(
  component: pulumi.Resource,
  name: string,
  args: StagedRestartArgs,
  { connection, installed }: { connection: pulumi.Output<Target>; installed: pulumi.Output<unknown> },
): pulumi.Output<Report> {
  const known = pulumi.output(args) as pulumi.Output<PolicyInput>;
  const once = installed.apply(() => connection);
  return known.apply((policy) => {
    const plan = begunEarly(component, connection, async (target) => {
      const { planRestart } = await import("../../sdk/index.ts");
      // The plan has a run name of its own, so that it does not read the record of a restart that is being removed.
      return withArgumentNames(KUBEARMOR_NAMES, () => planRestart({ ...policy, ...target, name: `${name}/coverage` }));
    });
    return survey(component, once, "the workloads", async (target) => {
      const report = await plan(target);
      const confining = policy.until?.confined === true;
      const left = leftBehind(report.workloads, confining);
      const next =
        confining && report.workloads.length > 0 ? await nextStep(component, target, left !== undefined) : undefined;
      const warning = [left, next].filter(Boolean).join("\n");
      if (warning) await warn(warning, component);
      return capReport(report);
    }).apply((report) => report ?? UNREAD);
  });
}

/** For an install whose `restart` has just confined the fleet, which could be taken for the end of the job. */
export function warnIfNothingIsBlocked(
  component: pulumi.Resource,
  report: pulumi.Output<Report>,
  confining: pulumi.Output<boolean>,
  connection: pulumi.Output<Target>,
): void {
  if (pulumi.runtime.isDryRun()) return;
  pulumi.all([report, confining]).apply(([{ state, workloads }, isOn]) => {
    if (!isOn || state !== "complete" || workloads.length === 0) return undefined;
    return survey(component, connection, "the policies", async (target) => {
      const warning = await nextStep(component, target, false);
      if (warning) await warn(warning, component);
    });
  });
}

/** The levels would take a second reading of every pod, and would miss the policies of this very update. */
async function nextStep(
  component: pulumi.Resource,
  connection: Connection,
  warnsAnyway: boolean,
): Promise<string | undefined> {
  const [{ withCluster }, { listPolicies }] = await Promise.all([
    import("../../sdk/cluster/index.ts"),
    import("../../sdk/kubearmor/install/installed.ts"),
  ]);
  // `verify` runs at the same time, under a throwaway policy.
  const lasting = { labelSelector: `!${VERIFY_LABEL}` };
  // A piece of advice must not fail the update.
  const policies = await withCluster(connection, (cluster) => listPolicies(cluster, lasting)).catch(() => undefined);
  if (policies?.length === 0 && !declaresPolicy(component))
    return `${NOTHING_BLOCKED} The cluster has no policy so far: ${FIRST_POLICY}`;
  return warnsAnyway ? "`npx pulumi-kubearmor coverage` shows what is blocked, and the next step." : undefined;
}

const namesOf = (workloads: WorkloadReport[]): string =>
  listed(workloads.map(({ namespace, name }) => `${namespace}/${name}`));

function leftBehind(workloads: WorkloadReport[], confining: boolean): string | undefined {
  const left = workloads.filter(({ outcome }) => outcome !== "current");
  if (left.length === 0) return undefined;
  const restartable = left.filter(({ outcome }) => outcome === "planned").length;
  const state = confining ? "unprotected" : "still confined";
  const recreated = left.filter(({ reason }) => reason === "operator-recreates");
  const spared =
    recreated.length > 0
      ? `\nThe webhook leaves ${namesOf(recreated)} alone, since an operator recreates each pod that is given a profile.`
      : "";
  return (
    `${plural(left.length, "workload")} ${left.length === 1 ? "is" : "are"} ${state}: ${namesOf(left)}.\n` +
    `No pod is restarted. Setting restart: {} would ${confining ? "confine" : "unconfine"} ${restartable} of them in stages; ` +
    "the report output gives the reason for any that it would skip." +
    spared
  );
}
