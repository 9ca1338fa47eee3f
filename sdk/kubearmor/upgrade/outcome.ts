import { argument } from "../../model/argument-names.ts";
import type { Report } from "../../model/report.ts";
import { listSome, ownCommand, plural } from "../../model/wording.ts";
import { wayOutOfHalt } from "./record.ts";
import type { UpgradeRequest } from "./request.ts";

const MOST_EXPLAINED = 3;

/** What a person is told of a report: why it halted or paused and the way on, or which nodes it left. */
export function upgradeMessage(name: string, report: Report): string | undefined {
  const { state, reason, detail, workloads, counts } = report;
  const failure = workloads.find(({ outcome }) => outcome === "failed");
  if (failure) {
    const cause = `The upgrade of the agents failed on node ${failure.name}, in stage ${failure.stage}. ${failure.detail}`;
    const why = reason === "workload-failed" ? "" : ` ${detail}`;
    return `${cause}\n${failure.rolledBack ? wayOutOfHalt(name) : `The revert did not finish, and the next \`pulumi up\` finishes it.${why}`}`;
  }
  if (state === "complete") return skips(report);
  const standing = `${plural(counts.restarted, "node")} passed so far.`;
  return [`The upgrade of the agents is ${state}. ${detail}`, standing, wayOn(name, reason)].filter(Boolean).join(" ");
}

/** For a report that is complete, with no node left out. */
export function upgradePassed({ pools }: UpgradeRequest, { counts }: Report): string {
  const images = new Set(pools.flatMap(({ template }) => template.spec.containers[0]?.image ?? []));
  return `The upgrade of the agents is complete: ${plural(counts.restarted, "node")} passed, on ${listSome([...images])}.`;
}

function skips({ workloads }: Report): string | undefined {
  const skipped = workloads.filter(({ outcome }) => outcome === "skipped");
  if (skipped.length === 0) return undefined;
  const names = listSome(
    skipped.map(({ name }) => name),
    10,
  );
  return [
    `The upgrade of the agents is complete, but ${plural(skipped.length, "node")} did not pass: ${names}. A later update takes up each that still has an old agent.`,
    ...skipped.slice(0, MOST_EXPLAINED).map(({ detail }) => detail),
  ].join("\n");
}

/** The detail of the other reasons gives their way on. */
function wayOn(name: string, reason: string | undefined): string | undefined {
  const resume = `run ${ownCommand(name, "resume")}, and then \`pulumi up\`.`;
  if (reason === "gate-closed") return `Once ${argument("gates")} are open, ${resume}`;
  return reason === "unconfirmed" ? `To go on, ${resume}` : undefined;
}
