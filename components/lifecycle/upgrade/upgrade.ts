import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { findAgents } from "../../../sdk/kubearmor/agents.ts";
import { awaitAgents } from "../../../sdk/kubearmor/install/agent-readiness.ts";
import {
  neededByOldAgents,
  poolsChangedUnseen,
  removeUnusedScripts,
} from "../../../sdk/kubearmor/install/old-agents.ts";
import { hasWorkLeft, upgradeAgents, upgradeMessage, upgradePassed } from "../../../sdk/kubearmor/upgrade/entry.ts";
import type { UpgradeRequest } from "../../../sdk/kubearmor/upgrade/request.ts";
import type { Cluster, Connection } from "../../../sdk/model/cluster.ts";
import type { Wave } from "../../../sdk/model/wave.ts";
import { listSome } from "../../../sdk/model/wording.ts";
import { type Context, type Lifecycle, RENDER_ONLY } from "../host/lifecycle.ts";
import { showProgress } from "../restart/progress.ts";
import { argumentNames, type ReleaseInputs, requestOf } from "./request.ts";

export interface UpgradeInputs extends ReleaseInputs {
  /** Those of the DaemonSets that Pulumi made. */
  uids: string[];
}

export interface UpgradeOutputs {
  standing: Pick<Wave, "state" | "reason">;
  /** The `uids` for which every agent was once ready. A node that breaks later holds up no upgrade. */
  readyUids: string[];
}

/** Comes after the agents' DaemonSets. It replaces old agents in stages, and waits for those of a new DaemonSet. */
export const agentUpgrade: Lifecycle<UpgradeInputs, UpgradeOutputs> = {
  argumentNames,
  check: (inputs) => inputs,

  async diff({ standing, readyUids, ...last }, inputs) {
    if (standing.state === "paused" || !isDeepStrictEqual(last, inputs)) return "update";
    const { connection } = inputs;
    const request = requestOf(inputs);
    if (connection === RENDER_ONLY || !request) return "none";
    // A change may have been killed halfway, and then taken back in the program.
    const isDue = await withCluster(connection, (cluster) => hasWorkLeft(cluster, request)).catch(() => true);
    return isDue ? "update" : "none";
  },

  create: (inputs, context) => upgrade(inputs, [], context),
  update: ({ readyUids }, inputs, context) => upgrade(inputs, readyUids, context),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};

async function upgrade(inputs: UpgradeInputs, readyUids: string[], context: Context): Promise<UpgradeOutputs> {
  const { connection, namespace, readyTimeout, pools, uids } = inputs;
  if (connection === RENDER_ONLY) return { standing: { state: "planned" }, readyUids: [] };
  return withCluster(connection, async (cluster) => {
    await refuseOthersAgents(cluster, uids);
    const request = requestOf(inputs);
    const { skipped, ...standing }: Ending = request
      ? await runStages(connection, request, context)
      : { state: "planned" };
    if (standing.state === "paused") return { standing, readyUids };
    const daemonSets = pools.filter((_, index) => !readyUids.includes(uids[index] ?? "")).map(({ name }) => name);
    if (daemonSets.length > 0) await awaitAgents(cluster, { namespace, readyTimeout, daemonSets, skipped }, context);
    const unseen = request ? await poolsChangedUnseen(cluster, namespace) : [];
    if (unseen.length > 0) context.log.warn(unseenWarning(unseen));
    await removeUnusedScripts(cluster, namespace);
    return { standing, readyUids: uids };
  });
}

const unseenWarning = (daemonSets: string[]): string =>
  `The template of ${listSome(daemonSets)} was changed by something other than the arguments, such as a ` +
  "transformation, so the running agents were not replaced. To stage that change, change podAnnotations too.";

/** A kubeconfig's path or context can come to mean another cluster without Pulumi noticing. */
async function refuseOthersAgents(cluster: Cluster, uids: string[]): Promise<void> {
  const found = (await findAgents(cluster)).map(({ metadata }) => metadata.uid);
  if (uids.every((uid) => found.includes(uid))) return;
  throw new Error(
    "The cluster does not hold the agents' DaemonSets that this stack made, so no agent was replaced. If the " +
      "kubeconfig now leads to another cluster, point it back; if they were deleted, run pulumi up --refresh.",
  );
}

/** `skipped` are the nodes that neither passed nor failed. */
type Ending = UpgradeOutputs["standing"] & { skipped?: string[] };

/** Pulumi stores nothing of a plain error, so after a halt the old inputs stay, and the next update comes here again. */
async function runStages(connection: Connection, request: UpgradeRequest, { log, signal }: Context): Promise<Ending> {
  const { onProgress, stop } = showProgress(log);
  const report = await upgradeAgents(connection, request, { signal, onProgress }).finally(stop);
  if (!report) return { state: "complete" };
  const { state, reason } = report;
  const message = upgradeMessage(request.name, report);
  if (state === "complete") {
    if (message === undefined) log.info(upgradePassed(request, report));
    else log.warn(message);
    return { state, skipped: report.workloads.flatMap(({ outcome, name }) => (outcome === "skipped" ? name : [])) };
  }
  if (state !== "paused") throw new Error(message);
  const needed = await withCluster(connection, (cluster) => neededByOldAgents(cluster, request));
  if (needed.length > 0) {
    throw new Error(
      `${message}\nThe update stops here, since Pulumi may go on to delete ${listSome(needed)}, without which the ` +
        "old agents could not start again.",
    );
  }
  if (message !== undefined) log.warn(message);
  return { state, reason };
}
