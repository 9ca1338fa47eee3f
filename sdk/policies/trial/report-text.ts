import { formatDuration, SECOND } from "../../model/duration.ts";
import { plural, printable } from "../../model/wording.ts";
import { conflictMessage } from "../specs/messages.ts";
import { editsFor, hitTable, unheardLines } from "./messages.ts";
import type { TrialReport } from "./try-files.ts";

function headlineOf({ verdict, hits, conflicts, workloads, heardSeconds, unheard }: TrialReport): string {
  const harmed = new Set([...hits, ...conflicts].map(({ workload }) => workload));
  if (verdict === "hit") return `These policies would harm ${plural(harmed.size, "workload")}.`;
  if (verdict === "unfinished")
    return `The trial is unfinished, after hearing ${formatDuration(heardSeconds * SECOND)}.`;
  if (workloads === 0 && unheard.length === 0) return "These policies would keep no workload from anything new.";
  if (workloads === 0) return "The trial had nothing to hear.";
  const time = formatDuration(heardSeconds * SECOND);
  return `In ${time} of ${plural(workloads, "workload")}, the trial heard nothing that would be blocked.`;
}

/** What the command prints. It quotes no command line. */
export function formatTrial(report: TrialReport): string {
  const { hits, conflicts, unheard, notes } = report;
  const parts = [
    [headlineOf(report)],
    hits.length > 0 ? [...hitTable(report), `To permit that, ${editsFor(hits)}.`] : [],
    conflicts.length > 0 ? conflictMessage(conflicts).split("\n") : [],
    unheardLines(unheard, Infinity),
    notes,
  ];
  return parts.flatMap((lines) => (lines.length > 0 ? lines.map(printable).join("\n") : [])).join("\n\n");
}
