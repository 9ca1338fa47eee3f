/** What to do next about a cluster's coverage. What is broken comes before what would raise a level. */
import { type Level, LEVELS, type WorkloadCoverage } from "../../model/coverage.ts";
import { resumeCommand } from "../../model/suspension.ts";
import { listSome, plural } from "../../model/wording.ts";
import { policyName } from "../suspensions.ts";

export const FIRST_POLICY =
  '`new HardeningBaseline("baseline")` is a start that only audits (docs/guides/first-policy.md).';

const STEPS: Partial<Record<Level, (workloads: string) => string>> = {
  unconfined: (workloads) =>
    `Confine ${workloads}: \`restart: {}\` replaces pods that lack a profile. If the program has it, a preview says why they were left.`,
  confined: (workloads) => `Give ${workloads} a policy: ${FIRST_POLICY}`,
  audited: (workloads) =>
    `Go from auditing to blocking in ${workloads}: read \`npx pulumi-kubearmor alerts\`, then set \`action: "Block"\` with \`rollout: {}\`.`,
  blocking: (workloads) =>
    `For least privilege, give ${workloads} an Allow list of programs, under the file posture "block" (docs/security-policies.md#postures).`,
};

const policiesOf = ({ namespace, policies = [] }: WorkloadCoverage): string[] =>
  policies.map(({ kind, name }) => policyName({ name, ...(kind === "KubeArmorPolicy" && { namespace }) }));

/** `suspended` are the names of the suspended policies. */
export function nextSteps(workloads: WorkloadCoverage[], suspended: string[]): string[] {
  const suspendedIn = (workload: WorkloadCoverage): string[] =>
    policiesOf(workload).filter((policy) => suspended.includes(policy));
  // Where a policy falls short, is suspended or cannot be read, another one may not be what is missing.
  const isPlain = (workload: WorkloadCoverage): boolean => {
    const { level, reason, policies, shortfalls } = workload;
    if (level === "unconfined") return reason === "no-profile";
    return policies !== undefined && !suspendedIn(workload).length && shortfalls.every((it) => it.reason === "loose");
  };
  const byLevel = Map.groupBy(workloads.filter(isPlain), ({ level }) => level);
  return [
    ...repairAgents(workloads),
    ...[...new Set(workloads.flatMap(suspendedIn))].map(
      (policy) => `Correct the suspended policy ${policy}, and run ${resumeCommand(policy)}.`,
    ),
    ...seeTo("gaps", workloads, ({ reason }) =>
      !reason || ["no-profile", "agent-down"].includes(reason) ? [] : [reason],
    ),
    ...seeTo("shortfalls", workloads, ({ shortfalls }) => shortfalls.map(({ reason }) => reason)),
    ...LEVELS.flatMap((level) => {
      const members = byLevel.get(level);
      return (members && STEPS[level]?.(plural(members.length, "workload"))) ?? [];
    }),
  ];
}

function repairAgents(workloads: WorkloadCoverage[]): string[] {
  const pods = workloads.flatMap(({ unprotectedPods }) => unprotectedPods);
  const nodes = [...new Set(pods.flatMap(({ reason, node }) => (reason === "agent-down" ? node : [])))].sort();
  if (nodes.length === 0) return [];
  return [`Repair KubeArmor's agent on ${listSome(nodes, 10)} (docs/monitoring.md#kubearmoragentdown).`];
}

function seeTo(what: string, workloads: WorkloadCoverage[], reasonsOf: (it: WorkloadCoverage) => string[]): string[] {
  const each = workloads.map(reasonsOf).filter((reasons) => reasons.length > 0);
  if (each.length === 0) return [];
  const reasons = [...new Set(each.flat())].join(", ");
  return [
    `See to the ${what} of ${plural(each.length, "workload")} (${reasons}): \`coverage\` gives each with its way out.`,
  ];
}
