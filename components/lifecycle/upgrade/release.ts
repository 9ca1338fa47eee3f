import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { forgetUpgrade } from "../../../sdk/kubearmor/install/upgrade-record.ts";
import { admitRelease, forecastUpgrade, haltedRelease, hasWorkLeft } from "../../../sdk/kubearmor/upgrade/entry.ts";
import { messageOf } from "../../../sdk/model/errors.ts";
import { type Context, hasUnknowns, type Lifecycle, RENDER_ONLY } from "../host/lifecycle.ts";
import { showProgress } from "../restart/progress.ts";
import { SUPPOSING_COMPLETE, supposingComplete } from "../waves.ts";
import { argumentNames, type ReleaseInputs, requestOf } from "./request.ts";

/**
 * Comes before the agents' DaemonSets. It shows the plan of an upgrade, and keeps Pulumi from writing a release that
 * was reverted.
 */
export const agentRelease: Lifecycle<ReleaseInputs> = {
  argumentNames,
  check: (inputs) => inputs,

  async preview(given, { log }) {
    const { connection, rollout } = given;
    if (connection === RENDER_ONLY || rollout === false) return;
    const inputs = { ...given, rollout: typeof rollout === "object" ? supposingComplete(rollout) : rollout };
    const request = hasUnknowns(inputs) ? undefined : requestOf(inputs);
    if (!request) return log.info("If the update changes running agents, it replaces them in stages.");
    await withCluster(connection, async (cluster) => {
      // A preview that failed would keep `pulumi up` from finishing a revert that was killed.
      const halt = await haltedRelease(cluster, request);
      if (halt !== undefined) return log.warn(`The update will stop here. ${halt}`);
      const forecast = await forecastUpgrade(cluster, request);
      if (forecast !== undefined) log.info(hasUnknowns(rollout) ? `${forecast}\n${SUPPOSING_COMPLETE}` : forecast);
    }).catch((error: unknown) =>
      log.warn(`The agents' stages cannot be planned until the update: ${messageOf(error)}`),
    );
  },

  async diff(state, inputs) {
    if (!isDeepStrictEqual(state, inputs)) return "update";
    const { connection } = inputs;
    const request = requestOf(inputs);
    if (connection === RENDER_ONLY || !request) return "none";
    const isDue = withCluster(
      connection,
      async (cluster) => (await haltedRelease(cluster, request)) !== undefined || hasWorkLeft(cluster, request),
    );
    // A record that cannot be read may hold a halt. The update reads it again, and gives the cause if that fails too.
    return (await isDue.catch(() => true)) ? "update" : "none";
  },

  create: admit,

  async update(state, inputs, context) {
    const { connection } = inputs;
    const [last, next] = [state, inputs].map((each) => requestOf(each)?.rollout);
    if (connection !== RENDER_ONLY && last && last.recordNamespace !== next?.recordNamespace) {
      // The record is about to be left behind, and moving it must not lift a halt.
      if (next) await admit({ ...inputs, rollout: state.rollout }, context);
      await withCluster(connection, forgetUpgrade);
    }
    return admit(inputs, context);
  },

  read: () => Promise.resolve({}),
  // The install's claim removes the record, once it has made sure of the cluster.
  delete: () => Promise.resolve(),
};

async function admit(inputs: ReleaseInputs, { log, signal }: Context): Promise<object> {
  const request = requestOf(inputs);
  if (inputs.connection === RENDER_ONLY || !request) return {};
  const { onProgress, stop } = showProgress(log);
  await admitRelease(inputs.connection, request, { signal, onProgress }).finally(stop);
  return {};
}
