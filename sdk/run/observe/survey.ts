/** A plan for a real cluster: the pure plan, corrected by what dry runs show. */
import { ownCommand, plural } from "../../model/wording.ts";
import type { Admission, Situation } from "../../plan/candidate.ts";
import { makePlan, stepsOf, type Plan } from "../../plan/plan.ts";
import { tryWorkload } from "./admission.ts";
import { mapFew } from "../async.ts";
import type { Surveyed } from "../live/context.ts";
import type { RunRecord } from "../record/record.ts";

export interface Survey {
  situation: Situation;
  plan: Plan;
  notes: string[];
  /** No dry run was injected, not even of a workload that is already current. */
  injectsNothing: boolean;
}

export function situationOf({ fleet, policy, injector, name }: Surveyed, record: RunRecord): Situation {
  // A workload that confinement harmed must not be the one that keeps its confined pods.
  const held = policy.until?.confined === false ? {} : record.rolledBack;
  const rolledBack = Object.entries(held).map(([key, reason]): [string, string] => [
    key,
    `It was rolled back (${reason}); once that is fixed, run ${ownCommand(name, "retry", key)}.`,
  ]);
  const { retrying, takenByStage } = record;
  return { fleet, policy, goal: injector, rolledBack: new Map(rolledBack), retrying, takenByStage };
}

interface Options {
  /** How many workloads get a dry run, in the order of the run. */
  most?: number;
  /** The injector has already been seen to work. */
  proven?: boolean;
}

export async function survey(
  run: Surveyed,
  record: RunRecord,
  { most = Infinity, proven }: Options = {},
): Promise<Survey> {
  const situation = situationOf(run, record);
  const plan = makePlan(situation);
  const notes = [...run.injector.assumptions];
  const workloads = stepsOf(plan)
    .map(({ workload }) => workload)
    .filter(({ key, template }) => template && !record.retrying.includes(key));
  const tried = workloads.slice(0, most);
  const admissions = new Map(
    await mapFew(tried, async (workload) => [workload.key, await tryWorkload(run, workload)] as const),
  );
  const having = (verdict: Admission["verdict"]): typeof tried =>
    tried.filter(({ key }) => admissions.get(key)?.verdict === verdict);

  const control = plan.current.find(({ template, pods }) => template && pods.length > 0);
  const injectsNothing =
    !proven &&
    having("bare").length > 0 &&
    having("injected").length === 0 &&
    !(control && (await tryWorkload(run, control)).verdict === "injected");
  if (injectsNothing) {
    for (const { key } of having("bare")) admissions.delete(key);
  } else {
    // A fail-open webhook that was slow once must not get a workload skipped.
    await mapFew(having("bare"), async (workload) => admissions.set(workload.key, await tryWorkload(run, workload)));
  }

  if (tried.length < workloads.length) {
    notes.push(
      `Only the first ${most} workloads had a dry run; the run tries all ${workloads.length} before it starts.`,
    );
  }
  if (having("unknown").length > 0) {
    const count = plural(having("unknown").length, "workload");
    notes.push(
      `Admission is unchecked for ${count}: that takes permission to create pods, and webhooks that allow a dry run.`,
    );
  }
  if (admissions.values().every(({ verdict }) => verdict === "injected" || verdict === "unknown")) {
    return { situation, plan, notes, injectsNothing };
  }
  const corrected = { ...situation, admissions };
  return { situation: corrected, plan: makePlan(corrected), notes, injectsNothing };
}
