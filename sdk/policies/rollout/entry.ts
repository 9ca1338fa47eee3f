import { networkHttp } from "../../cluster/http.ts";
import { withCluster } from "../../cluster/index.ts";
import type { Run } from "../../engine/live/context.ts";
import { COMMON_FORMAT } from "../../engine/record/record.ts";
import { readRun, recordRef } from "../../engine/record/store.ts";
import { runSteps } from "../../engine/steps.ts";
import { feedsOf } from "../../kubearmor/feeds/listener.ts";
import { systemClock } from "../../model/clock.ts";
import type { Connection } from "../../model/cluster.ts";
import { paceSchema } from "../../model/pace.ts";
import type { Report } from "../../model/report.ts";
import { stagesOf } from "../../model/security-policy/rollout.ts";
import { changesOf, mayRestrict } from "./change.ts";
import { cleanUpRollout } from "./cleanup.ts";
import { heldForm } from "./held.ts";
import { trialNotesIn } from "./notes.ts";
import { readPolicies } from "./objects.ts";
import { unfinishedMessage } from "./outcome.ts";
import type { RolloutOutcome, RolloutRequest } from "./request.ts";
import { planRollout, TrialFailure, type RolloutSubject } from "./rollout.ts";

export type { Held, RolloutOutcome, RolloutRequest } from "./request.ts";

/**
 * It never writes the policies' own rules. It rejects on a hit, harm, a halt or bad input, with all that a person needs
 * to go on.
 */
export function rollOutPolicies(connection: Connection, request: RolloutRequest): Promise<RolloutOutcome> {
  const { name, signal, say } = request;
  return withCluster(connection, async (cluster) => {
    const onProgress = ({ message }: { message?: string }): void => void (message !== undefined && say(message));
    const run = { cluster, clock: systemClock, http: networkHttp(), name, signal, onProgress };
    const report = await runRollout(run, { ...request, openFeeds: feedsOf(cluster, connection) });
    if (!report || report.state === "complete") return { state: "complete", report };
    const message = unfinishedMessage(name, report);
    if (report.state !== "paused") throw new Error(message);
    const held = heldForm(request, await readPolicies(cluster));
    return { state: report.reason === "after" ? "waiting" : "paused", report, message, held };
  });
}

/** The same on any cluster and clock. It gives no report if nothing needs a rollout, and rejects if the trial fails. */
export async function runRollout(
  run: Run,
  request: Omit<RolloutRequest, "name" | "say"> & Pick<RolloutSubject, "openFeeds">,
): Promise<Report | undefined> {
  const { cluster, name } = run;
  const { id, policies, rollout } = request;
  const { trial, accept, stages, bake, recordNamespace } = rollout;
  await forgetIfResumed(run, recordNamespace);
  const stored = await readPolicies(cluster);
  const changes = changesOf(policies, stored);
  if (!changes.some(mayRestrict)) return undefined;
  // Which namespaces each stage has is decided after the trial. Every stage bakes.
  const baking = stagesOf(rollout).map((stage) => ({ name: stage.name, bake: stage.bake ?? bake }));
  try {
    return await runSteps(run, {
      kind: "tasks",
      triggers: [{ policies, trial, accept, stages }],
      id,
      pace: paceSchema.parse({ ...rollout, stages: baking, soak: "0s" }),
      lastingNotes: trialNotesIn,
      plan: (session) => planRollout(session, { ...request, changes, stored }),
    });
  } catch (error) {
    throw error instanceof TrialFailure ? new Error(error.account, { cause: error }) : error;
  }
}

/** A revert has undone every stage, so to resume is to start again. A resume that came before the halt was for a pause. */
async function forgetIfResumed({ cluster, name }: Run, recordNamespace: string): Promise<void> {
  const { record, requests } = (await readRun(cluster, recordRef(name, recordNamespace), COMMON_FORMAT)) ?? {};
  if (record?.state === "halted" && requests?.resume && Object.keys(record.failed).length > 0) {
    await cleanUpRollout(cluster, name, recordNamespace);
  }
}
