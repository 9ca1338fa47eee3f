/** Counts the levels, says what they come to, and names the next step. */
import { type Coverage, isBlocking, type Level, LEVELS, type WorkloadCoverage } from "../../model/coverage.ts";
import { plural } from "../../model/wording.ts";
import { leavesDoubt } from "./shortfalls.ts";

export const NOTHING_BLOCKED = "Nothing is blocked.";
export const FIRST_POLICY =
  '`new HardeningBaseline("baseline")` is a start that only audits (docs/guides/first-policy.md).';

const LIMITS =
  "A Block does not stop a script, or a program under another name: docs/confinement.md#what-a-block-does-not-stop";

const ON_BPF =
  "BPF-LSM gives no receipts. There a rule counts once its policy is written and the agent is up, although it may " +
  "take some seconds to arrive, and is off while the agent restarts.";

/** `workloads` are those that count. */
export function summarise(workloads: WorkloadCoverage[]): Pick<Coverage, "headline" | "nextSteps" | "summary"> {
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
  return { headline: headlineOf(workloads, summary), nextSteps: nextSteps(workloads), summary };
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

const STEPS: Partial<Record<Level, (workloads: string) => string>> = {
  unconfined: (workloads) =>
    `Confine ${workloads}: \`restart: {}\` replaces pods that lack a profile, and each other reason has its own way out.`,
  confined: (workloads) => `Give ${workloads} a policy: ${FIRST_POLICY}`,
  audited: (workloads) =>
    `Go from auditing to blocking in ${workloads}: read \`npx pulumi-kubearmor alerts\`, then set \`action: "Block"\` with \`rollout: {}\`.`,
  blocking: (workloads) =>
    `For least privilege, give ${workloads} an Allow list of programs, under the file posture "block" (docs/security-policies.md#postures).`,
};

function nextSteps(workloads: WorkloadCoverage[]): string[] {
  const short = workloads.filter(({ shortfalls }) => shortfalls.length > 0);
  const reasons = [...new Set(short.flatMap(({ shortfalls }) => shortfalls.map(({ reason }) => reason)))];
  // Where a policy falls short, or cannot be read, another one may not be what is missing.
  const isPlain = ({ level, shortfalls, policies }: WorkloadCoverage): boolean =>
    level === "unconfined" || (policies !== undefined && shortfalls.every(({ reason }) => reason === "loose"));
  const byLevel = Map.groupBy(workloads.filter(isPlain), ({ level }) => level);
  const mend = `See to the shortfalls of ${plural(short.length, "workload")} (${reasons.join(", ")}): \`coverage\` gives each with its way out.`;
  return [
    ...(short.length > 0 ? [mend] : []),
    ...LEVELS.flatMap((level) => {
      const members = byLevel.get(level);
      return (members && STEPS[level]?.(plural(members.length, "workload"))) ?? [];
    }),
  ];
}

/** What the levels rest on, where that is no receipt. */
export function notesOnLevels(workloads: WorkloadCoverage[]): string[] {
  return workloads.some(({ level, enforcers }) => isBlocking(level) && enforcers.includes("bpf")) ? [ON_BPF] : [];
}
