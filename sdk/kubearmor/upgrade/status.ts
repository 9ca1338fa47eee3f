/** How an upgrade stands. Its record has only the nodes that it has begun, so the others are read from the cluster. */
import { COMMON_FORMAT, type StoredRun } from "../../engine/record/record.ts";
import type { FoundRun } from "../../engine/record/store.ts";
import { stepsStatus } from "../../engine/status.ts";
import { releaseOf } from "../../model/agent-rollout.ts";
import type { Cluster } from "../../model/cluster.ts";
import { onApiError } from "../../model/errors.ts";
import { countOutcomes, type RunView, type WorkloadReport } from "../../model/report.ts";
import { listSome } from "../../model/wording.ts";
import { statusOrRecord } from "../../restart/status.ts";
import { describeHolds } from "../injection/startup-taint.ts";
import { readAgentNodes } from "../install/installed.ts";
import { Agents } from "./agents.ts";
import { type Notes, notesOf } from "./notes.ts";
import { UPGRADE_KIND } from "./request.ts";

const RECORD_ONLY =
  "The caller may not read the nodes and their agents, so only those that the run has begun are listed.";

/** Of a run of any kind. */
export function statusOfRun(
  reader: Parameters<typeof statusOrRecord>[0],
  run: FoundRun,
): ReturnType<typeof statusOrRecord> {
  return run.kind === UPGRADE_KIND
    ? upgradeStatus(reader.cluster, run.open(COMMON_FORMAT))
    : statusOrRecord(reader, run);
}

export async function upgradeStatus(cluster: Cluster, stored: StoredRun): Promise<RunView> {
  const view = await stepsStatus(cluster, stored);
  const notes = notesOf(stored.record);
  if (!notes) return view;
  const present = await readPresent(cluster, notes).catch(
    onApiError([403], () => ({ nodes: [], remarks: [RECORD_ONLY] })),
  );
  const begun = new Set(view.report.workloads.map(({ name }) => name));
  const workloads = [...view.report.workloads, ...present.nodes.filter(({ name }) => !begun.has(name))];
  const remarks = present.remarks.length > 0 && { notes: present.remarks };
  return { ...view, report: { ...view.report, ...remarks, workloads, counts: countOutcomes(workloads) } };
}

async function readPresent(
  cluster: Cluster,
  { namespace, pools }: Notes,
): Promise<{ nodes: WorkloadReport[]; remarks: string[] }> {
  const [found, now] = await Promise.all([readAgentNodes(cluster), cluster.serverTime()]);
  const agents = new Agents(found.fleet, namespace);
  const nodes = pools.flatMap(({ name: pool, release }) =>
    agents.of(pool).map(([name, agent]): WorkloadReport => {
      return { namespace, kind: "Node", name, outcome: releaseOf(agent) === release ? "current" : "planned" };
    }),
  );
  const down = nodes.map(({ name }) => name).filter((name) => !agents.works(name, now));
  const remarks = down.length > 0 ? [`The agent is not up on ${listSome(down.sort(), 10)}.`] : [];
  return {
    nodes: nodes.sort((a, b) => (a.name < b.name ? -1 : 1)),
    remarks: [...remarks, ...describeHolds(found.holds(now))],
  };
}
