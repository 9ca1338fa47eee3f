import { injectorFor } from "../injectors/index.ts";
import { milliseconds, SECOND } from "../model/duration.ts";
import type { Report, RunView } from "../model/report.ts";
import { isOpen } from "../model/window.ts";
import { listSome, plural } from "../model/wording.ts";
import { stepsOf, type Plan } from "../plan/plan.ts";
import type { Run, Surveyed } from "./live/context.ts";
import { decide, nextRecord } from "./record/decision.ts";
import { readRun, recordRef } from "./record/store.ts";
import { buildReport, durationOf } from "./report.ts";
import { readFleet } from "./observe/snapshot.ts";
import { survey } from "./observe/survey.ts";

/** Each dry run is a request, and a look at a large fleet should stay quick. */
export const MOST_DRY_RUNS_IN_A_LOOK = 100;

/** What `carryOut` would do now. It changes nothing. */
export async function forecast(run: Run): Promise<RunView> {
  const { cluster, name, policy } = run;
  const [stored, fleet] = await Promise.all([
    readRun(cluster, recordRef(name, policy.recordNamespace)),
    readFleet(cluster),
  ]);
  const decision = decide(stored, policy);
  const record = nextRecord(stored, decision, { name, policy, startedAt: "" });
  const since = record.since || undefined;
  const surveyed = { ...run, fleet, injector: injectorFor(policy, { cluster, fleet, since, preview: true }) };
  // Before the install there is nothing that a dry run could show of injection, but it still shows a refusal.
  const { plan, notes, injectsNothing } = await survey(surveyed, record, { most: MOST_DRY_RUNS_IN_A_LOOK });

  const drifted = policy.onDrift === "restart" && stepsOf(plan).length > 0;
  const verdict = decide(stored, policy, { drifted });
  const estimatedSeconds = durationOf(plan.timeline);
  if (injectsNothing && surveyed.injector.assumptions.length === 0) {
    notes.push("No dry run was injected, so this supposes that the injector will be in place when the run starts.");
  }
  const head: Partial<Report> & Pick<Report, "state"> =
    typeof verdict === "object"
      ? { ...verdict, idle: true, notes }
      : {
          state: "planned",
          estimatedSeconds,
          notes: [...notes, ...caveats(surveyed, plan, Object.keys(record.inFlight))],
        };
  const failed = verdict === "begin" ? {} : record.failed;
  return { report: buildReport(head, policy, plan.workloads, failed), timeline: plan.timeline };
}

/** Why the run will do less, or more, than the plan lists. */
function caveats({ policy, clock, injector }: Surveyed, plan: Plan, inFlight: string[]): string[] {
  const { through, maxDuration, windows } = policy;
  const notes: string[] = [];
  if (inFlight.length > 0) notes.push(`An unfinished run has ${listSome(inFlight)} in flight, which is settled first.`);
  if (stepsOf(plan).length === 0) return notes;
  const later = plan.stages
    .slice(plan.stages.findIndex(({ name }) => name === through) + 1)
    .flatMap(({ steps }) => steps);
  if (through !== undefined && later.length > 0) {
    notes.push(
      `The run stops after stage ${through}, leaving ${plural(later.length, "workload")} until through changes.`,
    );
  }
  if (maxDuration !== undefined && durationOf(plan.timeline) * SECOND > milliseconds(maxDuration)) {
    notes.push(`The run is likely to pause at its maxDuration of ${maxDuration}; the next one goes on.`);
  }
  if (windows.length > 0 && !windows.some((window) => isOpen(window, clock.now()))) {
    notes.push("No window is open now, so a run would pause at once.");
  }
  const trouble = injector.assumptions.length === 0 ? injector.trouble() : undefined;
  if (trouble !== undefined) notes.push(`At present ${trouble}; the run does not begin while that lasts.`);
  return notes;
}
