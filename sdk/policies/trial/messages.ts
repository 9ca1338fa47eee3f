import { excerpt, listSome, plural, printable } from "../../model/wording.ts";
import { alignColumns } from "../../report/text.ts";
import type { Doubt, Findings, Hit } from "./findings.ts";

const MOST_LISTED = 20;

const more = (count: number): string[] => (count > 0 ? [`  and ${count.toLocaleString("en-US")} more`] : []);

export function acceptEntry(fields: Record<string, string | undefined>): string {
  const given = Object.entries(fields).filter(([, value]) => value);
  return `{ ${given.map(([key, value]) => `${key}: ${JSON.stringify(value)}`).join(", ")} }`;
}

export const describeHit = ({ workload, program, resource }: Hit): string =>
  `${workload} would be denied ${excerpt(resource)}${program && `, which ${excerpt(program)} uses`}.`;

function hitLines(hits: Hit[], unlisted: number): string[] {
  if (hits.length === 0) return [];
  const shown = hits.slice(0, MOST_LISTED);
  const rows = shown.map(({ workload, program, resource, count }) => [workload, program || "-", resource, `${count}`]);
  return [
    "It would block what these workloads did:",
    ...alignColumns([["workload", "program", "resource", "count"], ...rows]).map((row) => `  ${row}`),
    ...more(hits.length - shown.length + unlisted),
    `To go on, have them stop; or ${listSome([...new Set(shown.map(({ edit }) => edit))], 5)}; or add to rollout.accept:`,
    ...shown.map(({ workload, program, resource }) => `  ${acceptEntry({ workload, program, resource })},`),
  ];
}

function doubtLines(doubts: Doubt[]): string[] {
  if (doubts.length === 0) return [];
  const causes = [...Map.groupBy(doubts, ({ cause }) => cause)];
  const shown = doubts.slice(0, MOST_LISTED);
  return [
    "It could not hear everything:",
    ...causes
      .slice(0, MOST_LISTED)
      .map(([cause, group]) => `  ${listSome([...new Set(group.map(({ workload }) => workload))])}: ${cause}`),
    ...more(causes.length - MOST_LISTED),
    "To go on, mend that; or, to block without knowing, add to rollout.accept:",
    ...shown.map(({ workload, resource }) => `  ${acceptEntry({ workload, resource })},`),
    ...more(doubts.length - shown.length),
  ];
}

/** For a trial that was not clean. It quotes no command line. */
export function trialMessage({ verdict, summary: { hits, doubts, unlisted } }: Findings): string {
  const workloads = plural(new Set(hits.map(({ workload }) => workload)).size, "workload");
  const headline =
    verdict === "hit" ? `The trial found that ${workloads} would be harmed` : "The trial is inconclusive";
  return [
    `${headline}, so nothing new is blocked. What was in force stays in force.`,
    ...hitLines(hits, unlisted),
    ...doubtLines(doubts),
    "The next `pulumi up` makes a new trial.",
  ]
    .map(printable)
    .join("\n");
}
