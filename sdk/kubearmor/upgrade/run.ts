/** An upgrade on any cluster and clock. */
import type { Run } from "../../engine/live/context.ts";
import type { StoredRun } from "../../engine/record/record.ts";
import { runSteps, type StepChange } from "../../engine/steps.ts";
import { releaseOf } from "../../model/agent-rollout.ts";
import { type Cluster, RESOURCES } from "../../model/cluster.ts";
import type { Pod } from "../../model/kubernetes.ts";
import type { Pace } from "../../model/pace.ts";
import type { Report } from "../../model/report.ts";
import { AGENTS } from "../agents.ts";
import { isOld, poolOf } from "./agents.ts";
import { upgradeMessage } from "./outcome.ts";
import { paceOf } from "./plan.ts";
import type { Prover } from "./proof.ts";
import {
  haltedRelease,
  hasFailed,
  isOfRequest,
  isReverting,
  isUnfinished,
  readTargets,
  readUpgrade,
  triggersOf,
} from "./record.ts";
import { UPGRADE_KIND, type UpgradeRequest } from "./request.ts";
import { historyOf, isGoodAlready, lastGood, readPool, restoreTemplate, updateHistory } from "./templates.ts";
import { planRevert, planUpgrade } from "./upgrade.ts";

/** For a run that starts no step, and so need wait for nothing. */
function unhindered(request: UpgradeRequest): Pace {
  return { ...paceOf(request), gates: [], windows: [], after: undefined, maxDuration: undefined };
}

/** Finishes a revert that was killed, whichever release the program has by now. Gives its report, if there was one. */
async function finishRevert(run: Run, request: UpgradeRequest): Promise<Report | undefined> {
  const stored = await readUpgrade(run.cluster, request);
  if (!stored || !isReverting(stored)) return undefined;
  return runSteps(run, {
    kind: UPGRADE_KIND,
    triggers: stored.record.policy.triggers,
    pace: unhindered(request),
    plan: (session) => Promise.resolve(planRevert(session, request)),
  });
}

/** Rejects if the program's templates must not be written. */
export async function admit(run: Run, request: UpgradeRequest): Promise<void> {
  const report = await finishRevert(run, request);
  if (report && isReverting(await readUpgrade(run.cluster, request))) throw new Error(upgradeMessage(run.name, report));
  const objection = await haltedRelease(run.cluster, request);
  if (objection !== undefined) throw new Error(objection);
}

/** It gives no report if no agent is old and no run is unfinished. */
export async function runUpgrade(run: Run, request: UpgradeRequest, prover: Prover): Promise<Report | undefined> {
  const { cluster } = run;
  const reverted = await finishRevert(run, request);
  const stored = await forgetIfResumed(cluster, request);
  const isHalted = stored !== undefined && hasFailed(stored) && isOfRequest(stored, request);
  if (isHalted && reverted) return reverted;
  if (!isHalted) await admit(run, request);
  const hasMore = (await readTargets(cluster, request)).length > 0;
  const plan: StepChange["plan"] = (session) => planUpgrade(session, request, prover);
  const change = { kind: UPGRADE_KIND, id: request.id, triggers: triggersOf(request), hasMore, plan };
  const report =
    hasMore || isUnfinished(stored, request) ? await runSteps(run, { ...change, pace: paceOf(request) }) : undefined;
  // A run with nothing to do closes the record of a release that the program has given up.
  if (!report && stored && stored.record.state !== "complete")
    await runSteps(run, { ...change, pace: unhindered(request) });
  await leaveTemplates(cluster, request, report);
  return report;
}

/** A revert has undone every stage, so to resume is to begin again. Without a record, nothing is halted. */
async function forgetIfResumed(cluster: Cluster, request: UpgradeRequest): Promise<StoredRun | undefined> {
  const stored = await readUpgrade(cluster, request);
  if (stored && !stored.requests.resume) return stored;
  for (const { name } of request.pools)
    await updateHistory(cluster, { namespace: request.namespace, name }, () => ({ halted: [] }));
  if (stored?.record.state !== "halted" || !hasFailed(stored)) return stored;
  await cluster.delete(RESOURCES.ConfigMap, stored.ref);
  return undefined;
}

/**
 * Once an upgrade is complete, its release is the good one. While one waits with no node begun, as for a window or
 * another wave, the nodes that join must not be the first to get it, so the last good templates go back.
 */
async function leaveTemplates(cluster: Cluster, { namespace, pools }: UpgradeRequest, report?: Report): Promise<void> {
  const isComplete = !report || report.state === "complete";
  const isBegun = report?.workloads.some(
    ({ outcome, phase }) => phase ?? (outcome === "restarted" || outcome === "failed"),
  );
  if (!isComplete && (isBegun || report.reason === "cluster-error" || report.reason === "lease-lost")) return;
  const agents = isComplete ? [] : await cluster.list<Pod>(RESOURCES.Pod, { ...AGENTS, namespace });
  for (const pool of pools) {
    const ref = { namespace, name: pool.name };
    if (isComplete) {
      await updateHistory(cluster, ref, () => ({ good: undefined, tried: [] }));
      continue;
    }
    const own = agents.filter((agent) => poolOf(agent) === pool.name);
    const old = own.filter((agent) => isOld(agent, pool));
    const history = historyOf(await readPool(cluster, ref));
    const good = lastGood(history, releaseOf(pool.template), old);
    if (good && !isGoodAlready(history, releaseOf(pool.template), old.length / own.length))
      await restoreTemplate(cluster, ref, good);
  }
}
