import type { Coverage, WorkloadCoverage } from "../model/coverage.ts";
import { workloadKey } from "../model/glob.ts";
import { plural } from "../model/wording.ts";
import { alignColumns, joinSections } from "./text.ts";

const MOST_PODS_NAMED = 20;

export function coverageHeadline({ summary: { inScope, protected: covered, percent } }: Coverage): string {
  if (percent === undefined) return "No workload is in scope.";
  return `${covered.toLocaleString("en-US")} of ${plural(inScope, "workload")} confined (${percent}%).`;
}

export function describeNewPods({ confined, detail }: Coverage["newPods"]): string {
  if (confined === undefined) return `Whether new pods would be confined is not known: ${detail}`;
  return `New pods would ${confined ? "" : "not "}be confined: ${detail}`;
}

export function describeCluster({ cluster: { name, uid } }: Coverage): string {
  return name === undefined ? uid : `${name} (${uid})`;
}

export function describeAgents({ pods, agentsUp }: WorkloadCoverage): string {
  return pods === 0 ? "-" : agentsUp ? "up" : "not up";
}

export const profileName = (profile: string | null): string => profile?.replace(/^localhost\//, "") ?? "default";

export function policyNames({ policies }: WorkloadCoverage): string[] | undefined {
  return policies?.map(({ kind, name }) => (kind === "KubeArmorClusterPolicy" ? `cluster/${name}` : name));
}

/** The workloads in scope, then the others, then why each one in scope is not protected. */
export function formatCoverage(coverage: Coverage): string {
  const { workloads, newPods, takenAt, notes } = coverage;
  const inScope = workloads.filter((workload) => workload.inScope);
  const others = workloads.filter((workload) => !workload.inScope);
  const unprotected = inScope.filter(({ reason }) => reason);
  const byReason = [...Map.groupBy(unprotected, ({ reason }) => reason)];
  return joinSections([
    [
      `Cluster ${describeCluster(coverage)} at ${takenAt}`,
      `Coverage: ${coverageHeadline(coverage)}`,
      describeNewPods(newPods),
    ],
    table("In scope", inScope),
    table("Not counted", others),
    ...byReason.map(([reason, members]) => [`Not protected, ${reason}:`, ...members.flatMap(explain)]),
    notes.map((note) => `Note: ${note}`),
  ]);
}

function table(title: string, workloads: WorkloadCoverage[]): string[] {
  if (workloads.length === 0) return [];
  const rows = workloads.map((workload) => [
    workloadKey(workload),
    workload.protected ? `yes (${workload.evidence})` : `no (${workload.reason})`,
    `${workload.pods - workload.unprotectedPods.length}/${workload.pods}`,
    workload.enforcers.join(",") || "-",
    describeAgents(workload),
    (policyNames(workload)?.join(",") ?? "?") || "-",
    workload.containers.map(({ name, profiles }) => `${name}=${profiles.map(profileName).join("|")}`).join(" ") || "-",
  ]);
  const head = ["WORKLOAD", "PROTECTED", "PODS", "ENFORCER", "AGENTS", "POLICIES", "PROFILES"];
  return [`${title}:`, ...alignColumns([head, ...rows])];
}

function explain(workload: WorkloadCoverage): string[] {
  const { detail, unprotectedPods } = workload;
  const pods = unprotectedPods
    .slice(0, MOST_PODS_NAMED)
    .map(({ name, node, reason }) => `    ${name} on ${node}: ${reason}`);
  const more = unprotectedPods.length - pods.length;
  return [
    `  ${workloadKey(workload)}: ${detail}`,
    ...pods,
    ...(more > 0 ? [`    and ${more} more, which --json names`] : []),
  ];
}
