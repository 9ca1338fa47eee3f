import { isDeepStrictEqual } from "node:util";
import { sharingCluster } from "../../../sdk/cluster/shared.ts";
import { messageOf, onApiError } from "../../../sdk/model/errors.ts";
import { restartFields } from "../../../sdk/model/policy.ts";
import { command } from "../../../sdk/model/wording.ts";
import { cleanUpRollout, isUnfinished } from "../../../sdk/policies/rollout/cleanup.ts";
import { type Lifecycle, RENDER_ONLY, type Target } from "../host/lifecycle.ts";

export interface CleanupInputs {
  run: string;
  recordNamespace?: string;
  connection: Target;
  /** When the rollout passed. With it, the resource cleans up whenever that changes; without it, when it is deleted. */
  after?: string;
}

async function cleanUp({ run, recordNamespace, connection }: CleanupInputs): Promise<void> {
  if (connection === RENDER_ONLY) return;
  const namespace = restartFields.recordNamespace.parse(recordNamespace);
  await sharingCluster(connection, async (cluster) => {
    // Most changes need no run. A caller who may not read a record has made none, and must still be able to opt out.
    const hasRun = await isUnfinished(cluster, run, namespace).catch(onApiError([403], () => false));
    if (hasRun) await cleanUpRollout(cluster, run, namespace);
  });
}

/** Removes what a rollout has put into the cluster. It touches nothing else, so it is harmless on any other cluster. */
export const rolloutCleanup: Lifecycle<CleanupInputs> = {
  check: (inputs) => inputs,

  diff(state, inputs) {
    const keys = ["run", "recordNamespace", "connection", "after"] as const;
    return Promise.resolve(keys.every((key) => isDeepStrictEqual(state[key], inputs[key])) ? "none" : "update");
  },

  async create(inputs) {
    if (inputs.after !== undefined) await cleanUp(inputs);
    return {};
  },

  async update(state, inputs) {
    if (inputs.after !== undefined) await cleanUp(inputs);
    else if (state.run !== inputs.run || state.recordNamespace !== inputs.recordNamespace) {
      await cleanUp({ ...state, connection: inputs.connection });
    }
    return {};
  },

  read: () => Promise.resolve({}),

  async delete(state, { urn }) {
    if (state.after !== undefined) return;
    await cleanUp(state).catch((error: unknown) => {
      const wayOut = `If the cluster is gone for good, run ${command("pulumi", "state", "delete", urn)}.`;
      throw new Error(`What the rollout left could not be removed: ${messageOf(error)}\n${wayOut}`, { cause: error });
    });
  },
};
