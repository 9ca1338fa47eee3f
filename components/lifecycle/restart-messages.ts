import { workloadKey } from "../../sdk/model/glob.ts";
import type { PolicyInput } from "../../sdk/model/policy.ts";
import type { Report } from "../../sdk/model/report.ts";
import { joinSections, reasonSections } from "../../sdk/report/plan-text.ts";
import { describeCounts } from "../../sdk/report/summary.ts";
import { counted } from "../../sdk/report/text.ts";

const EXAMPLES = 10;

/** Whoever reads this may have nothing else, so it gives the workload, the cause and every way out. */
export function haltMessage(name: string, report: Report, halt: "new" | "holds"): string {
  const failed = report.workloads.filter(({ outcome }) => outcome === "failed");
  const rolledBack = failed.find((workload) => workload.rolledBack);
  const command = (words: string): string => `npx pulumi-kubearmor ${words} --run ${shellWord(name)}`;
  const headline = halt === "new" ? "The restart halted" : "The restart is still halted, so nothing is restarted";
  return joinSections([
    [`${headline}: ${describeCounts(report)}.`, ...(report.detail ? [report.detail] : [])],
    ...reasonSections(report, "failed", EXAMPLES),
    [
      "Until the halt is lifted, `pulumi up` restarts nothing and succeeds. To go on, do one of these, then run it again:",
      `  ${command("resume")}`,
      ...(failed.length > 0 && failed.length <= EXAMPLES
        ? [`  add ${failed.map((workload) => JSON.stringify(workloadKey(workload))).join(", ")} to \`exclude\``]
        : []),
      "  change `triggers`",
      ...(rolledBack
        ? [`A workload that was rolled back stays skipped until: ${command(`retry ${workloadKey(rolledBack)}`)}`]
        : []),
    ],
  ]);
}

/** How a run ended that did not halt. */
export function outcomeMessage(report: Report): string {
  const state = report.reason ? `${report.state} (${report.reason})` : report.state;
  return joinSections([
    [`The restart is ${state}: ${describeCounts(report)}.`, ...(report.detail ? [report.detail] : [])],
    ...reasonSections(report, "failed", EXAMPLES),
    ...reasonSections(report, "skipped", EXAMPLES),
  ]);
}

export function driftMessage({ workloads, counts }: Report, { onDrift }: PolicyInput): string {
  const names = workloads.filter(({ outcome }) => outcome === "planned").map(workloadKey);
  const more = names.length > EXAMPLES ? `, and ${names.length - EXAMPLES} more` : "";
  return joinSections([
    [
      `Drift: ${counted(counts.planned, "workload")} with pods that are not current, although the run finished.`,
      `  ${names.slice(0, EXAMPLES).join(", ")}${more}`,
      onDrift === "restart"
        ? 'onDrift is "restart", so `pulumi up` restarts them.'
        : 'To restart them, change `triggers`, or set onDrift to "restart" and run `pulumi up --refresh`.',
    ],
  ]);
}

export function otherClusterMessage(urn: string): string {
  return [
    "The kubeconfig now leads to another cluster than the one this restart ran on: its kube-system has another UID.",
    "Nothing was restarted. Correct the kubeconfig or the context; or, to start afresh on this cluster, run:",
    `  pulumi up --replace ${shellWord(urn)}`,
  ].join("\n");
}

/** Quotes `text` for a POSIX shell, where it needs that. */
export function shellWord(text: string): string {
  return /^\w[\w./-]*$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
