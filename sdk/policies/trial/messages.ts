/** What a trial tells a person. It quotes no command line. */
import { formatDuration, SECOND } from "../../model/duration.ts";
import { excerpt, listSome, plural, printable } from "../../model/wording.ts";
import { alignColumns } from "../../report/text.ts";
import type { Hit } from "./findings.ts";
import type { TrialResult, Unheard } from "./result.ts";

const MOST_LISTED = 20;

const more = (count: number): string[] => (count > 0 ? [`and ${count.toLocaleString("en-US")} more`] : []);
const indent = (lines: string[]): string[] => lines.map((line) => `  ${line}`);
const text = (lines: string[]): string => lines.map(printable).join("\n");

export function acceptEntry(fields: Record<string, string | undefined>): string {
  const given = Object.entries(fields).filter(([, value]) => value);
  return `{ ${given.map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", ")} }`;
}

export const describeHit = ({ workload, program, resource }: Hit): string =>
  `${workload} would be denied ${excerpt(resource)}${program ? `, which ${excerpt(program)} uses` : ""}.`;

export const heardOf = (heard: number, trial: string): string =>
  `The trial has heard ${formatDuration(heard)} of ${trial}.`;

/** One line for each cause. */
export function describeUnheard(unheard: Unheard[], most = MOST_LISTED): string[] {
  const lines = [...Map.groupBy(unheard, ({ cause }) => cause)].map(([cause, group]) => {
    const workloads = group.map(({ workload }) => workload);
    return `${listSome(workloads, 10)}: ${cause}`;
  });
  return [...lines.slice(0, most), ...more(lines.length - most)];
}

/** Each workload comes once before any comes twice, so that a busy one hides no other. */
function shownOf(hits: Hit[]): Hit[] {
  const groups = [...Map.groupBy(hits, ({ workload }) => workload).values()];
  const ranked = groups.flatMap((group) => group.map((hit, rank) => ({ hit, rank }))).sort((a, b) => a.rank - b.rank);
  const chosen = new Set(ranked.slice(0, MOST_LISTED).map(({ hit }) => hit));
  return groups.flat().filter((hit) => chosen.has(hit));
}

export function hitTable({ hits, unlisted }: TrialResult, shown = hits): string[] {
  const rows = shown.map(({ workload, program = "-", resource, count }) => [workload, program, resource, `${count}`]);
  const table = alignColumns([["workload", "program", "resource", "count"], ...rows]);
  return [
    "It would block what these workloads did:",
    ...indent([...table, ...more(hits.length - shown.length + unlisted)]),
  ];
}

export const editsFor = (hits: { edit: string }[]): string => listSome([...new Set(hits.map(({ edit }) => edit))], 5);

export function unheardLines(unheard: Unheard[], most = MOST_LISTED): string[] {
  return unheard.length > 0 ? ["It cannot vouch for these:", ...indent(describeUnheard(unheard, most))] : [];
}

export function hitMessage(result: TrialResult): string {
  const shown = shownOf(result.hits);
  const workloads = plural(new Set(result.hits.map(({ workload }) => workload)).size, "workload");
  return text([
    `The trial found that ${workloads} would be harmed, so nothing new is blocked. What was in force stays in force.`,
    ...hitTable(result, shown),
    `To go on, ${editsFor(shown)}; or add to rollout.accept:`,
    ...indent(shown.map(({ workload, program, resource }) => `${acceptEntry({ workload, program, resource })},`)),
    "A hit stands until then, so accept one that a workload has since stopped.",
  ]);
}

export function unfinishedMessage({ heardSeconds, unheard }: TrialResult, trial: string): string {
  const awaited = unheard.filter(({ holds }) => holds);
  const entries = awaited
    .slice(0, MOST_LISTED)
    .map(({ workload, resource }) => `${acceptEntry({ workload, resource })},`);
  const waits = [
    "It waits for these:",
    ...indent(describeUnheard(awaited)),
    "To block without knowing, add to rollout.accept:",
    ...indent([...entries, ...more(awaited.length - entries.length)]),
  ];
  return text([heardOf(heardSeconds * SECOND, trial), ...(awaited.length > 0 ? waits : [])]);
}

/** A line each. Most trials hear no start, so that has a sentence of its own. */
export function passedMessages({ accepted, unheard }: TrialResult): string[] {
  const { starts = [], others = [] } = Object.groupBy(unheard, ({ reason }) =>
    reason === "no-start" ? "starts" : "others",
  );
  const apart = accepted > 0 ? `, apart from ${plural(accepted, "event")} that it accepts` : "";
  const headline = others.length > 0 ? "The trial heard nothing that would be blocked" : "The trial is clean";
  return [`${headline}${apart}.`, ...unheardLines(others), ...describeUnheard(starts)].map(printable);
}
