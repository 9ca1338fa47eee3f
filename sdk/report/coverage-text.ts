import { type Coverage, LEVELS, type Shortfall, type WorkloadCoverage } from "../model/coverage.ts";
import { workloadKey } from "../model/glob.ts";
import { plural } from "../model/wording.ts";
import { alignColumns, joinSections } from "./text.ts";

const MOST_PODS_NAMED = 20;

type Standing = Pick<Coverage, "headline" | "nextSteps" | "summary">;

/** What is blocked, how many workloads have each level, and what to do next. */
export function describeLevels({ headline, nextSteps, summary: { levels } }: Standing): string[] {
  const counts = LEVELS.map((level) => `${levels[level].toLocaleString("en-US")} ${level}`);
  return [headline, `Levels: ${counts.join(", ")}.`, ...nextSteps.map((step) => `Next: ${step}`)];
}

/** A workload that has something to be mended, with its pods that have it. */
export interface Finding {
  workload: WorkloadCoverage;
  detail?: string;
  pods: (Shortfall["pods"][number] & { reason?: string })[];
}

/** Why these workloads are not protected, by reason. */
export function gapsByReason(workloads: WorkloadCoverage[]): [string, Finding[]][] {
  const unprotected = workloads.filter(({ reason }) => reason);
  const findings = unprotected.map((workload) => ({
    workload,
    detail: workload.detail,
    pods: workload.unprotectedPods,
  }));
  return [...Map.groupBy(findings, ({ workload }) => workload.reason ?? "")];
}

export function shortfallsByReason(workloads: WorkloadCoverage[]): [string, Finding[]][] {
  const findings = workloads.flatMap((workload) =>
    workload.shortfalls.map((shortfall) => ({ workload, ...shortfall })),
  );
  return [...Map.groupBy(findings, ({ reason }) => reason)];
}

export function describeProtected({ summary: { inScope, protected: covered, percent } }: Coverage): string {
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

export function describeShortfalls({ shortfalls }: WorkloadCoverage): string {
  return shortfalls.length > 0 ? `(${[...new Set(shortfalls.map(({ reason }) => reason))].join(",")})` : "";
}

export const profileName = (profile: string | null): string => profile?.replace(/^localhost\//, "") ?? "default";

export function policyNames({ policies }: WorkloadCoverage): string[] | undefined {
  return policies?.map(({ kind, name }) => (kind === "KubeArmorClusterPolicy" ? `cluster/${name}` : name));
}

/** The workloads in scope, then the others, then what is to be mended in each one in scope. */
export function formatCoverage(coverage: Coverage): string {
  const { workloads, newPods, takenAt, notes } = coverage;
  const inScope = workloads.filter((workload) => workload.inScope);
  const others = workloads.filter((workload) => !workload.inScope);
  return joinSections([
    describeLevels(coverage),
    [
      `Cluster ${describeCluster(coverage)} at ${takenAt}`,
      `Coverage: ${describeProtected(coverage)}`,
      describeNewPods(newPods),
    ],
    table("In scope", inScope),
    table("Not counted", others),
    ...gapsByReason(inScope).map(([reason, members]) => [`Not protected, ${reason}:`, ...members.flatMap(explain)]),
    ...shortfallsByReason(inScope).map(([reason, members]) => [`Shortfall, ${reason}:`, ...members.flatMap(explain)]),
    notes.map((note) => `Note: ${note}`),
  ]);
}

function table(title: string, workloads: WorkloadCoverage[]): string[] {
  if (workloads.length === 0) return [];
  const rows = workloads.map((workload) => [
    workloadKey(workload),
    [workload.level, describeShortfalls(workload)].join(" ").trim(),
    workload.protected ? `yes (${workload.evidence})` : `no (${workload.reason})`,
    `${workload.pods - workload.unprotectedPods.length}/${workload.pods}`,
    workload.enforcers.join(",") || "-",
    describeAgents(workload),
    (policyNames(workload)?.join(",") ?? "?") || "-",
    workload.containers.map(({ name, profiles }) => `${name}=${profiles.map(profileName).join("|")}`).join(" ") || "-",
  ]);
  const head = ["WORKLOAD", "LEVEL", "PROTECTED", "PODS", "ENFORCER", "AGENTS", "POLICIES", "PROFILES"];
  return [`${title}:`, ...alignColumns([head, ...rows])];
}

function explain({ workload, detail, pods: all }: Finding): string[] {
  const pods = all
    .slice(0, MOST_PODS_NAMED)
    .map(({ name, node, reason }) => `    ${name} on ${node}${reason === undefined ? "" : `: ${reason}`}`);
  const more = all.length - pods.length;
  return [
    `  ${workloadKey(workload)}: ${detail}`,
    ...pods,
    ...(more > 0 ? [`    and ${more} more, which --json names`] : []),
  ];
}
