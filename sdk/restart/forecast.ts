import { isDeepStrictEqual } from "node:util";
import { decide, nextRecord } from "../engine/record/decision.ts";
import { buildReport } from "../engine/report.ts";
import { readFleet } from "../fleet/snapshot.ts";
import type { Workload } from "../fleet/workload.ts";
import { argument } from "../model/argument-names.ts";
import { milliseconds, SECOND } from "../model/duration.ts";
import { matchesWorkload } from "../model/glob.ts";
import type { Policy } from "../model/policy.ts";
import type { Report, RunView } from "../model/report.ts";
import { isOpen } from "../model/window.ts";
import { listSome, ownCommand, plural } from "../model/wording.ts";
import { readRestart, restartChange } from "./change.ts";
import type { Run, ObservedRun } from "./context.ts";
import { checkPlan } from "./observe/checked-plan.ts";
import { isInScope } from "./plan/assess.ts";
import { stepsOf, type Plan } from "./plan/plan.ts";
import { approvedStages } from "./plan/stages.ts";

/** Each dry run is a request, and a look at a large fleet should stay quick. */
export const MOST_DRY_RUNS_IN_A_LOOK = 100;

/** What a plan supposes of the time between itself and the run. */
export interface Outlook {
  /** The update that this plan previews sets the webhook too, and will have it reach all that is in scope. */
  setsWebhook?: boolean;
}

/** What a run would do now. It changes nothing. */
export async function forecast(run: Run & Outlook): Promise<RunView> {
  const { cluster, name, policy, injectorFor } = run;
  const [stored, fleet] = await Promise.all([readRestart(run), readFleet(cluster)]);
  const change = restartChange(policy);
  const record = nextRecord(stored, decide(stored, change), { name, change, now: "" });
  const since = record.since || undefined;
  const observed = { ...run, fleet, injector: injectorFor(policy, { cluster, fleet, since, preview: true }) };
  const mayChange = (workload: Workload): boolean =>
    run.setsWebhook === true || (stored !== undefined && isNewTo(stored.record.policy, observed, workload));
  // Before the install there is nothing that a dry run could show of injection, but it still shows a refusal.
  const { plan, notes, injectsNothing } = await checkPlan(observed, record, {
    most: MOST_DRY_RUNS_IN_A_LOOK,
    mayChange,
  });

  const drifted = policy.onDrift === "restart" && stepsOf(plan).length > 0;
  const verdict = decide(stored, restartChange(policy, { drifted }));
  if (injectsNothing && observed.injector.assumptions.length === 0) {
    notes.push("No dry run was injected, so this supposes that the injector will be in place when the run starts.");
  }
  if (typeof verdict === "object" && verdict.state === "complete" && stepsOf(plan).length > 0) {
    notes.push(`To restart what is not current, run ${ownCommand(name, "resume")}, and then \`pulumi up\`.`);
  }
  const head: Partial<Report> & Pick<Report, "state"> =
    typeof verdict === "object"
      ? { ...verdict, idle: true, notes }
      : {
          state: "planned",
          estimatedSeconds: plan.estimatedSeconds,
          notes: [...notes, ...caveats(observed, plan, Object.keys(record.inFlight))],
        };
  const failed = verdict === "begin" ? {} : record.failed;
  return { report: buildReport(head, change.stageNames, plan.workloads, failed), timeline: plan.timeline };
}

/** Whoever changes the goal or widens the scope is likely to change the webhook along with it. */
function isNewTo(recorded: Policy, { fleet, policy, injector }: ObservedRun, workload: Workload): boolean {
  return (
    !isDeepStrictEqual(recorded.until, policy.until) ||
    !isInScope({ fleet, policy: recorded, goal: injector }, workload) ||
    matchesWorkload(recorded.exclude, workload)
  );
}

/** Why the run will do less, or more, than the plan lists. */
function caveats(run: ObservedRun, plan: Plan, inFlight: string[]): string[] {
  const { policy, clock, injector } = run;
  const { maxDuration, windows } = policy;
  const unfinished =
    inFlight.length > 0 && `An unfinished run has ${listSome(inFlight)} in flight, which is settled first.`;
  if (stepsOf(plan).length === 0) return unfinished ? [unfinished] : [];
  const trouble = injector.assumptions.length === 0 ? injector.trouble() : undefined;
  return [
    unfinished,
    stopsEarly(policy, plan),
    maxDuration !== undefined &&
      plan.estimatedSeconds * SECOND > milliseconds(maxDuration) &&
      `The run is likely to pause at its ${argument("maxDuration")} of ${maxDuration}; the next one goes on.`,
    windows.length > 0 &&
      !windows.some((window) => isOpen(window, clock.now())) &&
      "No window is open now, so a run would pause at once.",
    trouble !== undefined && `At present ${trouble}; the run does not begin while that lasts.`,
  ].filter((note) => note !== false);
}

function stopsEarly(policy: Policy, { stages }: Plan): string | false {
  const later = stages.slice(approvedStages(policy, stages).length).flatMap(({ steps }) => steps);
  return (
    later.length > 0 &&
    `The run stops after stage ${policy.through}, leaving ${plural(later.length, "workload")} until ${argument("through")} changes.`
  );
}
