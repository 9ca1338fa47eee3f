/** A whole restart: decide whether one is due, and run it on the engine. */
import { runChange } from "../engine/live/session.ts";
import { decide, isDue } from "../engine/record/decision.ts";
import { LEASE } from "../model/names.ts";
import type { Report } from "../model/report.ts";
import { readRestart, restartChange } from "./change.ts";
import type { Run } from "./context.ts";
import { forecast } from "./forecast.ts";
import { RestartWork } from "./restart-work.ts";

/** Resolves with a halted report when something fails in mid-run, and rejects only when it cannot start. */
export async function executeRun(run: Run): Promise<Report> {
  const { policy, injectorFor, denials } = run;
  const before = await readRestart(run);
  const onlyIfDrifted = !isDue(before, decide(before, restartChange(policy)));
  if (onlyIfDrifted) {
    const { report } = await forecast(run);
    if (report.idle) return report;
  }
  return runChange(run, {
    change: restartChange(policy, { drifted: onlyIfDrifted }),
    lease: LEASE,
    unstarted: async (stop) => ({ ...(await forecast(run)).report, ...stop }),
    work(session, earlier = session.record.view) {
      const { cluster, fleet, record } = session;
      const injector = injectorFor(policy, { cluster, fleet, since: record.view.since });
      const earlierInjector = injectorFor(earlier.policy, { cluster, fleet, since: earlier.since });
      return new RestartWork({ ...session, policy, denials, injector }, earlierInjector);
    },
  });
}
