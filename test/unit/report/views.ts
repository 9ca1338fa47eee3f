import { countOutcomes, type Report, type WorkloadReport } from "../../../sdk/model/report.ts";

export const workload = (name: string, rest: Partial<WorkloadReport> = {}): WorkloadReport => ({
  namespace: "shop",
  kind: "Deployment",
  name,
  outcome: "planned",
  ...rest,
});

export const reportOf = (workloads: WorkloadReport[], rest: Partial<Report> = {}): Report => ({
  state: "planned",
  stages: ["canary", "stateless", "stateful", "daemons"],
  counts: countOutcomes(workloads),
  workloads,
  ...rest,
});

/** A report in which every field that comes from a cluster or a user holds `text`. */
export function reportFullOf(text: string): Report {
  const fields = { namespace: text, kind: text, stage: text, reason: text, detail: text, notes: [text] };
  const outcomes = ["planned", "restarted", "current", "skipped", "failed"] as const;
  return reportOf(
    outcomes.map((outcome) => workload(text, { ...fields, outcome })),
    { state: "halted", reason: text, detail: text, stages: [text], notes: [text] },
  );
}
