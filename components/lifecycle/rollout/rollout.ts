import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { parseInput } from "../../../sdk/model/errors.ts";
import type { PolicyObject } from "../../../sdk/model/security-policy/flatten.ts";
import { type RolloutInput, rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { isUnfinished } from "../../../sdk/policies/rollout/cleanup.ts";
import { refuseNarrowingRename } from "../../../sdk/policies/rollout/rename.ts";
import { printable } from "../../../sdk/model/wording.ts";
import { type Context, hasUnknowns, type Lifecycle, RENDER_ONLY, type Target } from "../host/lifecycle.ts";

export interface RolloutInputs {
  /** The name of the run, and so of its record. */
  run: string;
  policies: PolicyObject[];
  /** As the user wrote it, without defaults. */
  rollout: RolloutInput;
  connection: Target;
}

export interface RolloutOutputs {
  /** It changes with each passage, which is what makes the cleanup follow. */
  passedAt: string;
}

const settingsOf = ({ rollout }: RolloutInputs): ReturnType<typeof rolloutSettings.parse> =>
  parseInput(rolloutSettings, rollout, "The rollout");

/**
 * A failure is a plain error, which Pulumi does not store: what a trial heard stays out of the state, and the old inputs
 * stay in it, so the next `up` comes here again.
 */
async function pass(inputs: RolloutInputs, { log, signal }: Context): Promise<RolloutOutputs> {
  const { run, policies, connection } = inputs;
  if (connection !== RENDER_ONLY) {
    const { rollOutPolicies } = await import("../../../sdk/policies/rollout/entry.ts");
    const say = (message: string): void => log.info(printable(message));
    await rollOutPolicies(connection, { name: run, policies, rollout: settingsOf(inputs), signal, say });
  }
  return { passedAt: new Date().toISOString() };
}

export const rollout: Lifecycle<RolloutInputs, RolloutOutputs> = {
  check(inputs, previous) {
    if (previous && !hasUnknowns(inputs.policies)) refuseNarrowingRename(previous.policies, inputs.policies);
    return inputs;
  },

  async preview(inputs, { log }) {
    const { policies, connection } = inputs;
    if (connection === RENDER_ONLY) return log.warn("There is no trial: the Kubernetes provider only renders YAML.");
    const unknown = "Whatever the update would newly block goes through a trial and stages first.";
    if (hasUnknowns(inputs)) return log.info(unknown);
    const { forecastRollout } = await import("../../../sdk/policies/rollout/forecast.ts");
    const forecast = await withCluster(connection, (cluster) =>
      forecastRollout(cluster, policies, settingsOf(inputs)),
    ).catch(() => unknown);
    if (forecast !== undefined) log.info(printable(forecast));
  },

  async diff(state, inputs) {
    const { run, connection } = inputs;
    const keys = ["run", "policies", "rollout", "connection"] as const;
    if (keys.some((key) => !isDeepStrictEqual(state[key], inputs[key]))) return "update";
    if (connection === RENDER_ONLY) return "none";
    // A change may have been killed halfway, and then taken back in the program.
    const { recordNamespace } = settingsOf(inputs);
    const unfinished = withCluster(connection, (cluster) => isUnfinished(cluster, run, recordNamespace));
    return (await unfinished.catch(() => false)) ? "update" : "none";
  },

  create: pass,
  update: (_, inputs, context) => pass(inputs, context),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};
