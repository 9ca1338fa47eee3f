/** A whole run that replaces pods: decide whether one is due, take the lease, and run its stages. */
import { injectorFor } from "../kubearmor/injection/injector-for.ts";
import { LEASE } from "../model/names.ts";
import type { Report } from "../model/report.ts";
import { forecast } from "./forecast.ts";
import type { Run } from "../engine/live/context.ts";
import { withSession } from "../engine/live/session.ts";
import { decide, isDue } from "../engine/record/decision.ts";
import { readRun, recordRef } from "../engine/record/store.ts";
import { RestartWork } from "./restart-work.ts";
import { runStages } from "../engine/stages.ts";

/** Resolves with a halted report when something fails in mid-run, and rejects only when it cannot start. */
export async function executeRun(run: Run): Promise<Report> {
  const { name, policy } = run;
  const before = await readRun(run.cluster, recordRef(name, policy.recordNamespace));
  const onlyIfDrifted = !isDue(before, decide(before, policy));
  if (onlyIfDrifted) {
    const { report } = await forecast(run);
    if (report.idle) return report;
  }
  return withSession(run, {
    lease: LEASE,
    drifted: onlyIfDrifted,
    unstarted: async (stop) => ({ ...(await forecast(run)).report, ...stop }),
    execute(session, decision, earlier = session.record.view) {
      const { cluster, fleet, record } = session;
      const injector = injectorFor(policy, { cluster, fleet, since: record.view.since });
      const earlierInjector = injectorFor(earlier.policy, { cluster, fleet, since: earlier.since });
      return runStages(session, new RestartWork({ ...session, injector }, earlierInjector), decision);
    },
  });
}
