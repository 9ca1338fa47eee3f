/** Counts the levels, says what they come to, and names the next step. */
import { type Coverage, isBlocking, type Level, LEVELS, type WorkloadCoverage } from "../../model/coverage.ts";
import type { Suspension } from "../../model/suspension.ts";
import { plural } from "../../model/wording.ts";
import { nextSteps } from "./next-steps.ts";
import { leavesDoubt } from "./shortfalls.ts";

export const NOTHING_BLOCKED = "Nothing is blocked.";

const LIMITS =
  "A Block does not stop a script, or a program under another name: docs/confinement.md#what-a-block-does-not-stop";

const ON_BPF =
  "BPF-LSM gives no receipts. There a rule counts once its policy is written and the agent is up, although it may " +
  "take some seconds to arrive, and is off while the agent restarts.";

/** `workloads` are those that count. */
export function summarise(
  workloads: WorkloadCoverage[],
  suspensions: Suspension[] = [],
): Pick<Coverage, "headline" | "nextSteps" | "summary"> {
  const count = (test: (level: Level) => boolean): number => workloads.filter(({ level }) => test(level)).length;
  const percentOf = (part: number): number => Math.floor((100 * part) / workloads.length);
  const levels = Object.fromEntries(LEVELS.map((level) => [level, count((its) => its === level)])) as Record<
    Level,
    number
  >;
  const blocking = count(isBlocking);
  const covered = workloads.length - levels.unconfined;
  const percentages = workloads.length > 0 && { blockingPercent: percentOf(blocking), percent: percentOf(covered) };
  const summary = { inScope: workloads.length, levels, blocking, protected: covered, ...percentages };
  return {
    headline: headlineOf(workloads, summary),
    nextSteps: nextSteps(
      workloads,
      suspensions.map(({ policy }) => policy),
    ),
    summary,
  };
}

function headlineOf(
  workloads: WorkloadCoverage[],
  { inScope, blocking, blockingPercent }: Coverage["summary"],
): string {
  if (blocking > 0) {
    const share = `${blocking.toLocaleString("en-US")} of ${plural(inScope, "workload")} blocking (${blockingPercent}%)`;
    return `${share}. ${LIMITS}`;
  }
  if (workloads.some(({ policies }) => !policies))
    return "What is blocked is not known, as the policies cannot be read.";
  return workloads.some(mayBlock) ? "No workload is known to be blocking." : NOTHING_BLOCKED;
}

/** Rules can outlast an agent, and can hold in some pods or containers of a workload that is not protected. */
function mayBlock({ shortfalls, policies = [], pods, unprotectedPods, containers }: WorkloadCoverage): boolean {
  if (shortfalls.some(leavesDoubt)) return true;
  if (unprotectedPods.length === 0 || policies.length === 0) return false;
  const profiles = containers.flatMap((container) => container.profiles);
  return unprotectedPods.length < pods || profiles.some((profile) => profile?.startsWith("localhost/kubearmor-"));
}

/** What the levels rest on, where that is no receipt. */
export function notesOnLevels(workloads: WorkloadCoverage[]): string[] {
  return workloads.some(({ level, enforcers }) => isBlocking(level) && enforcers.includes("bpf")) ? [ON_BPF] : [];
}
