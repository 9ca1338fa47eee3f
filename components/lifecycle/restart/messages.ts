import { argument, quotedArgument } from "../../../sdk/model/argument-names.ts";
import { workloadKey } from "../../../sdk/model/glob.ts";
import type { PolicyInput } from "../../../sdk/model/policy.ts";
import type { Stop } from "../../../sdk/model/reasons.ts";
import { isWarning, type Report } from "../../../sdk/model/report.ts";
import { command, listSome, ownCommand, plural } from "../../../sdk/model/wording.ts";
import { reasonSections } from "../../../sdk/report/plan-text.ts";
import { describeCounts } from "../../../sdk/report/summary.ts";
import { joinSections } from "../../../sdk/report/text.ts";

const EXAMPLES = 10;

/** A halt for one of these reasons leaves the record as a kill would, so the next run goes on with no `resume`. */
const TRANSIENT_HALTS: readonly unknown[] = ["cluster-error", "lease-lost"] satisfies Stop["reason"][];

/** A pipeline's log may be all that its reader has, so the message gives the workload, the cause and every way out. */
export function haltMessage(name: string, report: Report, halt: "new" | "holds", policy: PolicyInput): string {
  const headline = halt === "new" ? "The restart halted" : "The restart is still halted, so nothing is restarted";
  // A failed workload's own entry gives the cause.
  const cause = report.reason === "workload-failed" && report.counts.failed > 0 ? undefined : report.detail;
  return joinSections([
    [`${headline}: ${describeCounts(report)}.`, ...(cause ? [cause] : [])],
    ...reasonSections(report, "failed", EXAMPLES),
    TRANSIENT_HALTS.includes(report.reason)
      ? ["The next `pulumi up` goes on from here."]
      : waysOut(name, report, policy),
  ]);
}

function waysOut(name: string, { reason, workloads }: Report, { whileHalted }: PolicyInput): string[] {
  const failed = workloads.filter(({ outcome }) => outcome === "failed");
  const keys = failed.map((workload) => `"${workloadKey(workload)}"`);
  return [
    `Until the halt is lifted, \`pulumi up\` restarts nothing and ${whileHalted === "fail" ? "fails" : "succeeds"}. Do one of these, then run it again:`,
    `  run ${ownCommand(name, "resume")}`,
    ...(reason === "workload-failed" ? [`  add ${listSome(keys, EXAMPLES)} to ${quotedArgument("exclude")}`] : []),
    `  change ${quotedArgument("triggers")}`,
    ...failed
      .filter(({ rolledBack }) => rolledBack)
      .slice(0, 1)
      .map(
        (workload) => `What was rolled back stays skipped until ${ownCommand(name, "retry", workloadKey(workload))}.`,
      ),
  ];
}

export function waitingMessage({ detail }: Pick<Report, "detail">): string {
  return `Nothing is restarted yet. ${detail}`;
}

/** How a run ended that did not halt. */
export function outcomeMessage(report: Report): string {
  const state = report.reason ? `${report.state} (${report.reason})` : report.state;
  return joinSections([
    [`The restart is ${state}: ${describeCounts(report)}.`, ...(report.detail ? [report.detail] : [])],
    ...reasonSections(report, "failed", EXAMPLES),
    ...reasonSections(report, "skipped", EXAMPLES),
    report.notes?.filter(isWarning) ?? [],
  ]);
}

/** A refresh sees the last update's arguments, so it cannot say what `onDrift` is in the update that follows. */
export function driftMessage({ workloads, counts }: Report): string {
  const names = workloads.filter(({ outcome }) => outcome === "planned").map(workloadKey);
  return joinSections([
    [
      `Drift: ${plural(counts.planned, "workload")} with pods that are not current, although the run finished.`,
      `  ${listSome(names, EXAMPLES)}`,
      `An update restarts them if its program has ${argument("onDrift")}: "restart", or changes ${quotedArgument("triggers")}.`,
    ],
  ]);
}

export function otherClusterMessage(urn: string): string {
  return [
    "The kubeconfig now leads to another cluster than the one this restart ran on: its kube-system has another UID.",
    "Nothing was restarted. Correct the kubeconfig or the context; or, to start afresh on this cluster, run:",
    `  ${command("pulumi", "up", "--replace", urn)}`,
  ].join("\n");
}
