/** A plan for a real cluster: the pure plan, corrected by what dry runs show. */
import { takenBy } from "../../engine/record/transitions.ts";
import type { Workload } from "../../fleet/workload.ts";
import { argumentNames } from "../../model/argument-names.ts";
import { mapFew } from "../../model/async.ts";
import { onApiError } from "../../model/errors.ts";
import type { Policy } from "../../model/policy.ts";
import type { Skip } from "../../model/reasons.ts";
import { ownCommand, plural } from "../../model/wording.ts";
import type { ObservedRun } from "../context.ts";
import type { Admission, Situation } from "../plan/candidate.ts";
import { makePlan, stepsOf, type Plan } from "../plan/plan.ts";
import { type PlannedWorkload } from "../plan/stages.ts";
import type { RestartRecord } from "../record.ts";
import { tryWorkload } from "./admission.ts";
import { checkReferences } from "./references.ts";
import { tryStamp, type StampTrial } from "./stamp-trial.ts";

export interface CheckedPlan {
  situation: Situation;
  plan: Plan;
  notes: string[];
  /** No dry run was injected, not even of a workload that is already current. */
  injectsNothing: boolean;
}

export function situationOf({ fleet, policy, injector, name, clock }: ObservedRun, record: RestartRecord): Situation {
  // A run that unconfines does not skip rolled-back workloads: they were harmed, and may still have confined pods.
  const skipped = policy.until?.confined === false ? {} : record.rolledBack;
  const rolledBack = Object.entries(skipped).map(
    ([key, reason]) => [key, rolledBackDetail(name, key, reason)] as const,
  );
  const { retrying } = record;
  const evicting = Object.keys(record.inFlight).filter((key) => record.inFlight[key]?.method === "evict");
  const partlyEvicted = [...(record.partlyEvicted ?? []), ...evicting];
  const past = { rolledBack: new Map(rolledBack), retrying, partlyEvicted, takenByStage: placesTaken(record, policy) };
  const dryRuns = { admissions: new Map(), rewrites: new Map() };
  const now = (): number => clock.now();
  return { fleet, policy, goal: injector, now, ...dryRuns, ...past };
}

/** A failed workload keeps its place in the last approved stage, or the run would restart more than was approved. */
function placesTaken(record: RestartRecord, { through }: Policy): RestartRecord["takenByStage"] {
  if (through === undefined) return record.takenByStage;
  const failed = Object.values(record.failed).filter(({ stage }) => stage === through).length;
  return { ...record.takenByStage, [through]: takenBy(record, through) + failed };
}

const rolledBackDetail = (run: string, key: string, reason: string): string =>
  `It was rolled back (${reason}); once that is fixed, run ${ownCommand(run, "retry", key)}.`;

interface Options {
  /** How many workloads get a dry run, in the order of the run. */
  most?: number;
  /** The injector has already been seen to work. */
  proven?: boolean;
  /** Whether the webhook may come to treat a workload otherwise before the run, so that its dry run proves nothing. */
  mayChange?: (workload: Workload) => boolean;
}

const untestedNote = (): string =>
  `A dry run of its pod ${argumentNames().missesGoal} today, so it is restarted only if this update changes that.`;

export async function checkPlan(run: ObservedRun, record: RestartRecord, options: Options = {}): Promise<CheckedPlan> {
  const { most = Infinity, proven, mayChange } = options;
  const { situation, plan: draft, notes: unread } = await withReferences(run, situationOf(run, record), most);
  const steps = stepsOf(draft).filter(({ workload }) => !record.retrying.includes(workload.key));
  const foreseen = await foresee(run, steps);
  const open = steps.filter(({ workload }) => workload.template && !foreseen.has(workload));
  const tried = await mapFew(open.slice(0, most), (step) => tryStep(run, step));
  noteForeseen(situation, foreseen, mayChange);

  const bare = tried.filter(({ admission }) => admission.verdict === "bare");
  const injectsNothing = !proven && bare.length > 0 && !(await injectsAny(run, draft, tried));
  const inconclusive = bare.filter(({ workload }) => injectsNothing || mayChange?.(workload));
  // A fail-open webhook that was slow once must not get a workload skipped.
  const retried = [...new Set(bare).difference(new Set(inconclusive))];
  await mapFew(retried, async (each) => (each.admission = await tryWorkload(run, each.workload)));

  const plan = noteFindings(situation, new Set(tried).difference(new Set(inconclusive))) ? makePlan(situation) : draft;
  if (!injectsNothing) for (const { workload } of inconclusive) addNote(plan, workload, untestedNote());
  for (const [workload, { detail }] of foreseen)
    addNote(plan, workload, `It is restarted only if this update changes the following. ${detail}`);
  const unchecked = [
    ...uncheckedNotes(tried, open.length),
    ...unread,
    ...(steps.length > 0 ? run.fleet.unchecked : []),
  ];
  return { situation, plan, notes: [...plan.warnings, ...injectorNotes(run), ...unchecked], injectsNothing };
}

/** Plans, and leaves out what lacks a Secret or the like. `most` bounds the namespaces in which those are looked for. */
async function withReferences(
  { cluster }: ObservedRun,
  situation: Situation,
  most: number,
): Promise<Pick<CheckedPlan, "situation" | "plan" | "notes">> {
  const plan = makePlan(situation);
  const { missing, unchecked: notes } = await checkReferences(
    cluster,
    stepsOf(plan).map(({ workload }) => workload),
    most,
  );
  if (missing.size === 0) return { situation, plan, notes };
  const corrected = { ...situation, missing };
  return { situation: corrected, plan: makePlan(corrected), notes };
}

function injectorNotes({ injector, clock }: ObservedRun): string[] {
  return [...injector.assumptions, ...(injector.caveats?.(clock.now()) ?? [])];
}

function noteForeseen({ admissions }: Situation, foreseen: Map<Workload, Skip>, mayChange: Options["mayChange"]): void {
  for (const [workload, cause] of foreseen) {
    // A rollback's exemption stays even if this update changes the webhook.
    const stands = cause.reason === "rolled-back" || !mayChange?.(workload);
    if (stands) admissions?.set(workload.key, { verdict: "bare", cause });
  }
}

/** The workloads whose new pods are known not to be injected, and why. */
async function foresee(
  { injector, policy, name }: ObservedRun,
  steps: PlannedWorkload[],
): Promise<Map<Workload, Skip>> {
  const { exemption } = injector;
  const injects = policy.until !== undefined && policy.until.confined !== false;
  const asks = steps.length > 0 && exemption?.by === "webhook" && injects;
  // An exemption outlives the record of the run that made it.
  // If the exemptions may not be listed, the dry runs still show that those workloads are not injected.
  const exempt = new Set(asks ? await exemption.list().catch(onApiError([403], () => [])) : []);
  const causeFor = (workload: Workload): Skip | undefined => {
    const { key, pods } = workload;
    if (exempt.has(key)) return { reason: "rolled-back", detail: rolledBackDetail(name, key, "by an earlier run") };
    const stale = pods.values().filter((pod) => injector.concerns(pod) && injector.statusOf(pod) === "stale");
    return stale.map((pod) => injector.predictSkip?.(workload, pod)).find(Boolean);
  };
  return new Map(
    steps.flatMap(({ workload }) => {
      const cause = causeFor(workload);
      return cause ? [[workload, cause] as const] : [];
    }),
  );
}

interface DryRuns {
  workload: Workload;
  admission: Admission;
  stamp?: StampTrial;
}

async function tryStep(run: ObservedRun, { workload, method }: PlannedWorkload): Promise<DryRuns> {
  const admission = await tryWorkload(run, workload);
  return { workload, admission, stamp: method === "evict" ? undefined : await tryStamp(run.cluster, workload) };
}

/** Whether the webhook injects at all. If no planned workload shows that, one that is already current is tried. */
async function injectsAny(run: ObservedRun, { current }: Plan, tried: DryRuns[]): Promise<boolean> {
  if (tried.some(({ admission }) => admission.verdict === "injected")) return true;
  const control = current.find(({ template, pods }) => template && pods.length > 0);
  return control !== undefined && (await tryWorkload(run, control)).verdict === "injected";
}

/** Puts into the situation what could change the plan, and returns whether there was any. */
function noteFindings({ admissions, rewrites }: Situation, tried: Iterable<DryRuns>): boolean {
  for (const { workload, admission, stamp } of tried) {
    const changesPlan = admission.spec !== undefined || !["injected", "unknown"].includes(admission.verdict);
    if (changesPlan) admissions?.set(workload.key, admission);
    if (stamp?.verdict === "rewritten") rewrites?.set(workload.key, stamp.changed);
  }
  return Boolean(admissions?.size) || Boolean(rewrites?.size);
}

function addNote({ workloads }: Plan, { key }: Workload, note: string): void {
  const report = workloads.get(key);
  if (report?.outcome === "planned") report.notes = [...(report.notes ?? []), note];
}

function uncheckedNotes(tried: DryRuns[], planned: number): string[] {
  const pods = tried.filter(({ admission }) => admission.verdict === "unknown").length;
  const stamps = tried.filter(({ stamp }) => stamp?.verdict === "unknown").length;
  return [
    tried.length < planned &&
      `Only the first ${tried.length} workloads had a dry run; the run tries all ${planned} before it starts.`,
    pods > 0 &&
      `Admission is unchecked for ${plural(pods, "workload")}: that takes permission to create pods, and webhooks that allow a dry run.`,
    stamps > 0 &&
      `A dry run of the stamp was refused for ${plural(stamps, "workload")}, so what webhooks would add to it is unchecked.`,
  ].filter((note) => note !== false);
}
