import { formatDuration, SECOND } from "../model/duration.ts";
import { workloadKey } from "../model/glob.ts";
import type { Learning, LearningGap, LearntWorkload } from "../model/learning.ts";
import { listSome, plural, printable } from "../model/wording.ts";

const AWAITED: Partial<Record<LearningGap["reason"], string>> = {
  "no-start": "a start",
  "no-stop": "a stop",
  "no-run": "a run",
};

function headOf({ workloads }: Learning): string {
  const whole = workloads.filter((each) => each.whole).length;
  const programs = workloads.reduce((sum, each) => sum + each.programs, 0);
  return `${whole} of ${plural(workloads.length, "list")} whole, with ${plural(programs, "program")}.`;
}

export function progressOf(learning: Learning): string {
  const awaited = Object.entries(AWAITED).flatMap(([reason, what]) => {
    const keys = learning.workloads.filter(({ gaps }) => gaps.some((gap) => gap.reason === reason)).map(workloadKey);
    return keys.length > 0 ? [`Yet to hear ${what} of ${listSome(keys)}.`] : [];
  });
  return [headOf(learning), ...awaited].join(" ");
}

function linesOf(workload: LearntWorkload): string[] {
  const { file, whole, programs, gaps, added = [], unheard, leftOut, notExercised } = workload;
  const named = { added, "heard only on earlier images": unheard, "left out": leftOut, "not exercised": notExercised };
  const details = Object.entries(named).flatMap(([what, items]) => (items[0] ? `${what}: ${listSome(items, 10)}` : []));
  return [
    `${workloadKey(workload)}: ${plural(programs, "program")}, ${whole ? "whole" : "not whole"}, in ${file}`,
    ...[...gaps.map(({ detail }) => detail), ...details].map((line) => `  ${line}`),
  ];
}

export const summaryOf = (learning: Learning): string =>
  [...learning.workloads.flatMap(linesOf), headOf(learning)].map(printable).join("\n");

export const timeLeftOf = ({ secondsLeft }: Learning): string =>
  `Listening for ${formatDuration(secondsLeft * SECOND)} more.`;
