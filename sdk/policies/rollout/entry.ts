import { networkHttp } from "../../cluster/http.ts";
import { withCluster } from "../../cluster/index.ts";
import { systemClock } from "../../model/clock.ts";
import type { Cluster, Connection } from "../../model/cluster.ts";
import { type Policy, restartPolicy } from "../../model/policy.ts";
import type { Report } from "../../model/report.ts";
import type { PolicyObject } from "../../model/security-policy/flatten.ts";
import type { Rollout } from "../../model/security-policy/rollout.ts";
import { ownCommand } from "../../model/wording.ts";
import { readRun, recordRef } from "../../engine/record/store.ts";
import { runTasks } from "../../engine/tasks.ts";
import { denialsIn } from "../../kubearmor/feeds/denials.ts";
import { feedsOf } from "../../kubearmor/feeds/listener.ts";
import { trialMessage } from "../trial/messages.ts";
import { changesOf, mayRestrict } from "./change.ts";
import { cleanUpRollout } from "./cleanup.ts";
import { readPolicies } from "./objects.ts";
import { planRollout, TrialFailure } from "./rollout.ts";
import { allStages } from "./stages.ts";

export interface RolloutRequest {
  name: string;
  policies: PolicyObject[];
  rollout: Rollout;
  signal?: AbortSignal;
  say: (message: string) => void;
}

/**
 * Resolves once the policies may be written, after which `cleanUpRollout` must follow. Otherwise it rejects, with all
 * that a person needs to go on. It never writes the policies' own rules.
 */
export function rollOutPolicies(connection: Connection, request: RolloutRequest): Promise<void> {
  const { name, policies, rollout, say } = request;
  const reverted = new AbortController();
  const signal = AbortSignal.any([reverted.signal, ...(request.signal ? [request.signal] : [])]);
  return withCluster(connection, async (cluster) => {
    await forgetIfResumed(cluster, request);
    const stored = await readPolicies(cluster);
    const changes = changesOf(policies, stored);
    if (!changes.some(mayRestrict)) return;

    const openFeeds = feedsOf(cluster, connection);
    const denials = denialsIn(cluster, connection);
    const onProgress = ({ message }: { message?: string }): void => void (message !== undefined && say(message));
    const run = { cluster, clock: systemClock, http: networkHttp(), name, policy: paceOf(request), signal, onProgress };
    try {
      const subject = { changes, stored, rollout, openFeeds, denials, onReverted: () => reverted.abort() };
      const report = await runTasks(run, (session) => planRollout(session, subject));
      if (report.state !== "complete") throw new Error(unfinishedMessage(name, report));
    } catch (error) {
      if (!(error instanceof TrialFailure)) throw error;
      await cleanUpRollout(cluster, name, rollout.recordNamespace);
      throw new Error(trialMessage(error.findings), { cause: error });
    } finally {
      await denials.close();
    }
  });
}

/** A revert has undone every stage, so to resume is to start again. */
async function forgetIfResumed(cluster: Cluster, { name, rollout }: RolloutRequest): Promise<void> {
  const { record, requests } = (await readRun(cluster, recordRef(name, rollout.recordNamespace))) ?? {};
  if (record && requests?.resume && Object.keys(record.failed).length > 0) {
    await cleanUpRollout(cluster, name, rollout.recordNamespace);
  }
}

/** The engine gets its stages' names and bakes. Which namespaces each has is decided after the trial. */
function paceOf({ policies, rollout }: RolloutRequest): Policy {
  const { trial, accept, stages, gates, recordNamespace } = rollout;
  return restartPolicy.parse({
    triggers: [JSON.parse(JSON.stringify({ policies, trial, accept, stages }))],
    stages: allStages(stages).map(({ name, bake = rollout.bake }) => ({ name, bake, percent: 100 })),
    ...{ soak: "0s", bake: rollout.bake, gates, recordNamespace },
  });
}

function unfinishedMessage(name: string, { state, detail, workloads }: Report): string {
  const failures = workloads.filter(({ outcome }) => outcome === "failed");
  if (failures.length === 0) {
    return `The rollout is ${state}. ${detail}\nThe stages that it has done stay in force, and the next \`pulumi up\` goes on.`;
  }
  return [
    ...failures.map((failure) => `The rollout failed in stage ${failure.stage}. ${failure.detail}`),
    `\`pulumi up\` fails until the policy is changed or taken back. To try it again as it is, run ${ownCommand(name, "resume")}.`,
  ].join("\n");
}
