import { type ClusterCoverage, type Coverage, type CoverageAcross, LEVELS } from "../model/coverage.ts";
import { listSome, plural } from "../model/wording.ts";
import { describeNewPods } from "./coverage-text.ts";
import { alignColumns, joinSections } from "./text.ts";

export const CLUSTER_COLUMNS = ["Context", "Workloads", ...LEVELS, "Protected", "Blocks", "Agents up", "New pods"];

const UNKNOWN = "?";
const percent = (value?: number): string => (value === undefined ? "-" : `${value}%`);

/** Without the policies, every protected workload would pass for one in which nothing is blocked. */
const lacksPolicies = (coverage?: Coverage): boolean => coverage?.workloads.some(({ policies }) => !policies) ?? false;

function figures(summary: Coverage["summary"], isPartial: boolean): string[] {
  const levels = LEVELS.map((level) => (isPartial && level !== "unconfined" ? UNKNOWN : String(summary.levels[level])));
  const blocking = isPartial ? UNKNOWN : percent(summary.blockingPercent);
  return [String(summary.inScope), ...levels, percent(summary.percent), blocking];
}

/** A cell for each of CLUSTER_COLUMNS. */
export function clusterRow({ context, coverage }: ClusterCoverage): string[] {
  if (!coverage) return [context, ...CLUSTER_COLUMNS.slice(2).map(() => UNKNOWN), "cannot be read"];
  const { summary, nodes, newPods } = coverage;
  const agents = `${nodes.filter(({ agent }) => agent === "up").length}/${nodes.length}`;
  const verdict = newPods.confined === undefined ? "unknown" : newPods.confined ? "confined" : "unconfined";
  return [context, ...figures(summary, lacksPolicies(coverage)), agents, verdict];
}

/** None, where nothing was read. */
export function totalRows({ clusters, unread, summary }: CoverageAcross): string[][] {
  if (unread.length === clusters.length) return [];
  const isPartial = clusters.some(({ coverage }) => lacksPolicies(coverage));
  return [[unread.length > 0 ? "total of those read" : "total", ...figures(summary, isPartial), "", ""]];
}

export function describeAcross({ clusters, unread }: CoverageAcross): string {
  const all = plural(clusters.length, "context");
  return unread.length === 0 ? `Read ${all}.` : `${unread.length} of ${all} cannot be read: ${listSome(unread)}.`;
}

/** What its row cannot say. */
export function remarksOn({ coverage, error, sameAs }: ClusterCoverage): string[] {
  if (!coverage) return [`It cannot be read. ${error}`];
  if (sameAs !== undefined) return [`It is the same cluster as ${sameAs}, and counts once in the total.`];
  return [...(coverage.newPods.confined ? [] : [describeNewPods(coverage.newPods)]), ...coverage.notes];
}

export function formatClusters(across: CoverageAcross): string {
  const { clusters } = across;
  const head = CLUSTER_COLUMNS.map((column) => column.toUpperCase());
  return joinSections([
    [describeAcross(across)],
    alignColumns([head, ...clusters.map(clusterRow), ...totalRows(across)]),
    clusters.flatMap((cluster) => remarksOn(cluster).map((remark) => `${cluster.context}: ${remark}`)),
    ["For the workloads of a cluster, give only its --context, or add --html or --json."],
  ]);
}
