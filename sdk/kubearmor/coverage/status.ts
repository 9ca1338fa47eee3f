/** Makes `status` count as `coverage` does, with what a run does not read: the webhook and the agents' ConfigMap. */
import { AgentNodes } from "../injection/nodes.ts";
import { untrackedGap } from "../injection/protection.ts";
import { noteInjectionPath, readAgentFleet, readInstalled, type Installed } from "../install/installed.ts";
import type { Cluster } from "../../model/cluster.ts";
import type { Coverage } from "../../model/coverage.ts";
import { isApiError } from "../../model/errors.ts";
import { NO_PODS } from "../../model/reasons.ts";
import { countOutcomes, type Report, type WorkloadReport } from "../../model/report.ts";
import { describeNewPods } from "../../report/coverage-text.ts";
import { judgeNewPods } from "./new-pods.ts";

export interface Recount {
  report: Report;
  /** Why new pods would not be confined, if that is so. The report has it as a note. */
  newPodsUnconfined?: string;
}

/** For the report of a run whose goal is confinement. */
export async function recount(cluster: Cluster, given: Report, installed: Installed): Promise<Recount> {
  const report = withoutUntracked(given, installed);
  const newPods = await readNewPods(cluster, installed);
  if (newPods.confined !== false) return { report };
  const notes = [...(report.notes ?? []), describeNewPods(newPods)];
  return { report: { ...report, notes }, newPodsUnconfined: newPods.detail };
}

/** A caller who may read only the run's record gets the report as it is. */
export async function recountIfAllowed(cluster: Cluster, report: Report): Promise<Report> {
  try {
    return (await recount(cluster, report, await readInstalled(cluster))).report;
  } catch (error) {
    if (!isApiError(error, 403)) throw error;
    return report;
  }
}

function withoutUntracked(report: Report, { untracked }: Installed): Report {
  if (untracked === undefined) return report;
  const workloads = report.workloads.map((workload): WorkloadReport => {
    const { namespace, kind, name, outcome, reason } = workload;
    const counted = (outcome === "current" || outcome === "restarted") && reason !== NO_PODS;
    const gap = counted ? untrackedGap(namespace, undefined, untracked) : undefined;
    return gap ? { namespace, kind, name, outcome: "skipped", ...gap } : workload;
  });
  return { ...report, workloads, counts: countOutcomes(workloads) };
}

async function readNewPods(cluster: Cluster, installed: Installed): Promise<Coverage["newPods"]> {
  const fleet = await readAgentFleet(cluster);
  await noteInjectionPath(cluster, fleet, installed);
  return judgeNewPods(cluster, { fleet, nodes: new AgentNodes(fleet), installed });
}
