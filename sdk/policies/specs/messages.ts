import { listSome, plural, printable } from "../../model/wording.ts";
import { acceptEntry } from "../trial/messages.ts";
import type { SpecConflict } from "./conflicts.ts";

const MOST_LISTED = 20;

function some(lines: string[]): string[] {
  const rest = lines.length - MOST_LISTED;
  return [...lines.slice(0, MOST_LISTED), ...(rest > 0 ? [`  and ${rest.toLocaleString("en-US")} more`] : [])];
}

const describe = ({ workload, container, field, program }: SpecConflict): string =>
  `  ${workload}, container ${container}: its ${field} ${program ? `runs ${program}` : "needs a TCP socket"}`;

/** For an error or a preview. It quotes no command line. */
export function conflictMessage(conflicts: SpecConflict[]): string {
  const workloads = plural(new Set(conflicts.map(({ workload }) => workload)).size, "workload");
  const edits = listSome([...new Set(conflicts.map(({ edit }) => edit))], 5);
  const entries = new Set(conflicts.map(({ workload, resource }) => `  ${acceptEntry({ workload, resource })},`));
  return [
    `It would block what is in the spec of ${workloads}:`,
    ...some(conflicts.map(describe)),
    `To go on, change that spec; or ${edits}; or add to rollout.accept:`,
    ...some([...entries]),
  ]
    .map(printable)
    .join("\n");
}
