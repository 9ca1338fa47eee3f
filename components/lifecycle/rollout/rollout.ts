import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { parseInput } from "../../../sdk/model/errors.ts";
import type { PolicyObject } from "../../../sdk/model/security-policy/flatten.ts";
import { type RolloutInput, rolloutSettings } from "../../../sdk/model/security-policy/rollout.ts";
import { rolloutId } from "../../../sdk/policies/rollout/change-id.ts";
import type { RolloutRequest } from "../../../sdk/policies/rollout/entry.ts";
import { isUnfinished } from "../../../sdk/policies/rollout/cleanup.ts";
import { refuseNarrowingRename } from "../../../sdk/policies/rollout/rename.ts";
import { printable } from "../../../sdk/model/wording.ts";
import { type Context, hasUnknowns, type Lifecycle, RENDER_ONLY, type Target } from "../host/lifecycle.ts";
import { SUPPOSING_COMPLETE, supposingComplete } from "../waves.ts";

export interface RolloutInputs {
  /** For its wave. It is the same for the life of a resource, so `diff` passes over it: release 0.2.0 stored none. */
  kind: "policy" | "baseline";
  /** The name of the run, and so of its record. */
  run: string;
  policies: PolicyObject[];
  /** As the user wrote it, without defaults. */
  rollout: RolloutInput;
  connection: Target;
}

export interface RolloutOutputs {
  /** When the rollout last passed. The cleanup takes it as an input, and so runs after each pass. */
  passedAt: string;
}

function requestOf({ kind, run, policies, rollout }: RolloutInputs): Omit<RolloutRequest, "say"> {
  return {
    name: run,
    id: rolloutId(kind, policies),
    policies,
    rollout: parseInput(rolloutSettings, rollout, "The rollout"),
  };
}

/**
 * A rollout that fails, pauses or waits throws, which keeps Pulumi from writing the policies. Pulumi stores nothing of a
 * plain error: what a trial heard stays out of the state, and the old inputs stay in it, so the next `up` comes here again.
 */
async function pass(inputs: RolloutInputs, { log, signal }: Context): Promise<RolloutOutputs> {
  const { connection } = inputs;
  if (connection !== RENDER_ONLY) {
    const { rollOutPolicies } = await import("../../../sdk/policies/rollout/entry.ts");
    const say = (message: string): void => log.info(printable(message));
    const outcome = await rollOutPolicies(connection, { ...requestOf(inputs), signal, say });
    if (outcome.state !== "complete") throw new Error(outcome.message);
  }
  return { passedAt: new Date().toISOString() };
}

export const rollout: Lifecycle<RolloutInputs, RolloutOutputs> = {
  argumentNames: () => ({ prefix: "rollout." }),

  check(inputs, previous) {
    if (previous && !hasUnknowns(inputs.policies)) refuseNarrowingRename(previous.policies, inputs.policies);
    return inputs;
  },

  async preview(given, { log }) {
    const inputs = { ...given, rollout: supposingComplete(given.rollout) };
    const { connection } = inputs;
    if (connection === RENDER_ONLY) return log.warn("There is no trial: the Kubernetes provider only renders YAML.");
    const unknown = "Whatever the update would newly block goes through a trial and stages first.";
    if (hasUnknowns(inputs)) return log.info(unknown);
    const { forecastRollout } = await import("../../../sdk/policies/rollout/forecast.ts");
    const { summary: forecast, refusal } = await withCluster(connection, (cluster) =>
      forecastRollout(cluster, requestOf(inputs)),
    ).catch(() => ({ summary: unknown, refusal: undefined }));
    if (refusal !== undefined) return log.warn(printable(`The update will fail. ${refusal}`));
    if (forecast === undefined) return;
    log.info(printable(hasUnknowns(given.rollout.after) ? `${forecast} ${SUPPOSING_COMPLETE}` : forecast));
  },

  async diff(state, inputs) {
    const { run, connection } = inputs;
    const keys = ["run", "policies", "rollout", "connection"] as const;
    if (keys.some((key) => !isDeepStrictEqual(state[key], inputs[key]))) return "update";
    if (connection === RENDER_ONLY) return "none";
    // A change may have been killed halfway, and then taken back in the program.
    const { recordNamespace } = requestOf(inputs).rollout;
    const unfinished = withCluster(connection, (cluster) => isUnfinished(cluster, run, recordNamespace));
    return (await unfinished.catch(() => false)) ? "update" : "none";
  },

  create: pass,
  update: (_, inputs, context) => pass(inputs, context),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};
