/** Makes `status` count as `coverage` does, with what a run does not read: the webhook and the agents' ConfigMap. */
import { AgentNodes } from "../injectors/kubearmor/nodes.ts";
import { untrackedGap } from "../injectors/kubearmor/protection.ts";
import { noteInjectionPath, readAgentFleet, type Installed } from "../install/installed.ts";
import type { Cluster } from "../model/cluster.ts";
import type { Coverage } from "../model/coverage.ts";
import { NO_PODS } from "../model/reasons.ts";
import { countOutcomes, type Report, type WorkloadReport } from "../model/report.ts";
import { judgeNewPods } from "./new-pods.ts";

export function withoutUntracked(report: Report, { untracked }: Installed): Report {
  if (untracked === undefined) return report;
  const workloads = report.workloads.map((workload): WorkloadReport => {
    const { namespace, kind, name, outcome, reason } = workload;
    const counted = (outcome === "current" || outcome === "restarted") && reason !== NO_PODS;
    const gap = counted ? untrackedGap(namespace, undefined, untracked) : undefined;
    return gap ? { namespace, kind, name, outcome: "skipped", ...gap } : workload;
  });
  return { ...report, workloads, counts: countOutcomes(workloads) };
}

export async function readNewPods(cluster: Cluster, installed: Installed): Promise<Coverage["newPods"]> {
  const fleet = await readAgentFleet(cluster);
  await noteInjectionPath(cluster, fleet, installed);
  return judgeNewPods(cluster, { fleet, nodes: new AgentNodes(fleet), installed });
}
