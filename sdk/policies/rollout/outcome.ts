/** What a person is told of a rollout that did not complete. Each sentence follows from a code in its report. */
import { argument } from "../../model/argument-names.ts";
import type { Report } from "../../model/report.ts";
import { listSome, ownCommand } from "../../model/wording.ts";
import { SUSPENDED } from "./suspensions.ts";

export function unfinishedMessage(name: string, report: Report): string {
  const { state, reason, detail, workloads } = report;
  const resume = ownCommand(name, "resume");
  const failures = workloads.filter(({ outcome }) => outcome === "failed");
  const causes = failures.map((failure) => `The rollout failed in stage ${failure.stage}. ${failure.detail}`);
  if (failures.some(({ rolledBack }) => !rolledBack)) {
    const why = reason === "workload-failed" ? "" : ` ${detail}`;
    const wayOut = "The next `pulumi up` reverts them; so does taking the change back.";
    return [...causes, `The revert did not finish, so the new rules may still be in force.${why}`, wayOut].join("\n");
  }
  if (reason === SUSPENDED) return `The rollout is paused. ${detail} The next \`pulumi up\` begins its stages again.`;
  if (failures.length > 0) {
    const wayOut = `\`pulumi up\` fails until the policy is changed or taken back. To try it again as it is, run ${resume}.`;
    return [...causes, wayOut].join("\n");
  }
  return `The rollout is ${state}. ${detail}\n${whatIsInForce(report)} ${wayOn(report, resume)}`.trimEnd();
}

function whatIsInForce({ workloads }: Report): string {
  const begun = workloads.filter(({ outcome, phase }) => outcome === "restarted" || phase !== undefined);
  if (begun.length === 0) return "No stage has begun, so what was in force before still is.";
  return `The new rules stay in place in stage ${listSome([...new Set(begun.map(({ stage = "" }) => stage))])}, and the old ones elsewhere.`;
}

/** The detail of the other reasons gives their way on. */
function wayOn({ reason }: Report, resume: string): string {
  if (reason === "gate-closed") return `Once ${argument("gates")} are open, run ${resume}, and then \`pulumi up\`.`;
  return reason === "unconfirmed" ? `To go on, run ${resume}, and then \`pulumi up\`.` : "";
}
