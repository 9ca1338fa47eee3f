/** Makes `status` count as `coverage` does, with what a run does not read: the webhook, the agents' ConfigMap and the policies. */
import type { Cluster } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import { workloadKey } from "../../model/glob.ts";
import { NO_PODS } from "../../model/reasons.ts";
import { countOutcomes, type Report, type WorkloadReport } from "../../model/report.ts";
import { describeLevels, describeNewPods } from "../../report/coverage-text.ts";
import { untrackedGap } from "../injection/protection.ts";
import { noteInjectionPath, readAgentNodes, readInstalled, type Installed } from "../install/installed.ts";
import { readSuspensionsIfAllowed } from "../suspensions.ts";
import { readFacts } from "./coverage.ts";
import { judgeNewPods } from "./new-pods.ts";
import { notesOnLevels, summarise } from "./summary.ts";
import { coverWorkloads } from "./workloads.ts";

export interface Recount {
  report: Report;
  /** Why new pods would not be confined, if that is so. The report has it as a note. */
  newPodsUnconfined?: string;
}

/** For the report of a run whose goal is confinement. */
export async function recount(cluster: Cluster, given: Report, installed: Installed): Promise<Recount> {
  const report = withoutUntracked(given, installed);
  const nodes = await readAgentNodes(cluster);
  await noteInjectionPath(cluster, nodes.fleet, installed);
  const newPods = await judgeNewPods(cluster, { nodes, installed });
  if (newPods.confined !== false) return { report };
  const notes = [...(report.notes ?? []), describeNewPods(newPods)];
  return { report: { ...report, notes }, newPodsUnconfined: newPods.detail };
}

/** A caller who may read only the run's record gets the report as it is. */
export function recountIfAllowed(cluster: Cluster, report: Report): Promise<Report> {
  return readInstalled(cluster)
    .then(async (installed) => (await recount(cluster, report, installed)).report)
    .catch(onApiError([403], () => report));
}

/** What is blocked among the report's workloads, and the next step, line by line. */
export async function readLevels(cluster: Cluster, report: Report): Promise<string[]> {
  const [{ facts, policies }, suspensions] = await Promise.all([readFacts(cluster), readSuspensionsIfAllowed(cluster)]);
  const keys = new Set(report.workloads.map(workloadKey));
  const counted = coverWorkloads(facts, policies).filter((each) => each.inScope && keys.has(workloadKey(each)));
  return counted.length > 0 ? [...describeLevels(summarise(counted, suspensions)), ...notesOnLevels(counted)] : [];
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
