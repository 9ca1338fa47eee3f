import { isDeepStrictEqual } from "node:util";
import { withCluster } from "../../../sdk/cluster/index.ts";
import { isSwitchedOff, readRegistration } from "../../../sdk/injectors/registration.ts";
import { WEBHOOK_CONFIGURATION } from "../../../sdk/model/installation.ts";
import { findHazards } from "../../../sdk/install/hazards.ts";
import { awaitInjection, type Reach } from "../../../sdk/install/injection.ts";
import { hasUnknowns, RENDER_ONLY, type Context, type Lifecycle, type Target } from "../host/lifecycle.ts";

export interface CoverageInputs {
  connection: Target;
  reach: Reach;
  /** The UID of the webhook configuration that Pulumi made. */
  webhookUid?: string;
  /** A change of either is a reason to check again. */
  bindings: boolean;
  revision: string;
  readyTimeout: string;
}

/**
 * Holds the update until the webhook does what it was registered for. Pulumi waits for nothing here, and a webhook
 * that cannot be reached fails open without a sign.
 */
export const coverage: Lifecycle<CoverageInputs, object> = {
  check: (inputs) => inputs,

  async preview({ connection, reach }, { log }) {
    if (connection === RENDER_ONLY || hasUnknowns([connection, reach]) || !reach.enabled) return;
    // The agent's own preview says so when the cluster cannot be read.
    const hazards = await withCluster(connection, (cluster) => findHazards(cluster, reach)).catch(() => []);
    for (const hazard of hazards) log.warn(hazard);
  },

  async diff(state, inputs) {
    if (!isDeepStrictEqual(state, inputs)) return "update";
    if (inputs.connection === RENDER_ONLY) return "none";
    const registration = await withCluster(inputs.connection, (cluster) =>
      readRegistration(cluster, WEBHOOK_CONFIGURATION),
    ).catch(() => undefined);
    return registration && isSwitchedOff(registration) ? "update" : "none";
  },

  create: verify,
  update: (_state, inputs, context) => verify(inputs, context),
  read: () => Promise.resolve({}),
  delete: () => Promise.resolve(),
};

async function verify(
  { connection, reach, webhookUid, readyTimeout }: CoverageInputs,
  context: Context,
): Promise<object> {
  if (connection === RENDER_ONLY) return {};
  await withCluster(connection, async (cluster) => {
    const webhook = await readRegistration(cluster, WEBHOOK_CONFIGURATION);
    if (!webhook || webhook.metadata.uid !== webhookUid) {
      throw new Error(
        "The cluster that kubeconfig and context lead to does not hold the webhook that this stack registered, so " +
          "nothing is restarted. Leave both out, to use the Kubernetes provider's; or, if the webhook was deleted, " +
          "run pulumi up --refresh.",
      );
    }
    await awaitInjection(cluster, reach, readyTimeout, context);
  });
  return {};
}
